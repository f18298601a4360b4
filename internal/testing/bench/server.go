package main

import (
	"encoding/csv"
	"fmt"
	"os"
	"strings"
	"time"
)

// A service is what redis-benchmark saw of one run of the server.
type service struct{ requestsPerSecond, p99Milliseconds float64 }

// server runs Redis under redis-benchmark, which takes one of the CPUs.
func server() {
	redis := []string{"redis-server", "--port", "0", "--unixsocket", "redis.sock", "--save", ""}
	modes := []struct {
		name string
		argv []string
	}{
		{"bare", redis},
		{"nativehook", ours(redis...)},
		{"nativehook `--sample 512K`", oursWith(redis, "--sample", "512K")},
	}
	throughput := make([][]float64, len(modes))
	share := make([][]float64, len(modes))
	latency := make([][]float64, len(modes))
	for round := range 3 * *runs {
		progress("  round %d of %d: redis-server", round+1, 3**runs)
		for i, mode := range modes {
			seen := serve(mode.argv)
			if i > 0 {
				recorded("ours.htrace") // fails if an event was lost
			}
			throughput[i] = append(throughput[i], seen.requestsPerSecond)
			share[i] = append(share[i], seen.requestsPerSecond/throughput[0][round])
			latency[i] = append(latency[i], seen.p99Milliseconds)
		}
	}
	table("Redis", "Mode", "Requests a second", "Share of bare", "99th percentile, ms")
	for i, mode := range modes {
		row(mode.name, fmt.Sprintf("%.0f", median(throughput[i])), fmt.Sprintf("%.0f%%", 100*median(share[i])), fmt.Sprintf("%.2f", median(latency[i])))
	}
}

// serve starts the server, and returns the mean throughput and the worst latency of four kinds of request.
func serve(argv []string) (seen service) {
	cmd, cancel := limited(argv)
	defer cancel()
	check(cmd.Start())
	for range 1000 {
		if _, err := os.Stat("redis.sock"); err == nil {
			break
		}
		time.Sleep(10 * time.Millisecond)
	}
	text := output("redis-benchmark", "-s", "redis.sock", "--csv", "-n", "100000", "-r", "100000", "-t", "set,get,lpush,hset")
	output("redis-cli", "-s", "redis.sock", "shutdown")
	check(cmd.Wait())

	const rateColumn, p99Column = 1, 6
	tests := must(csv.NewReader(strings.NewReader(text)).ReadAll())[1:]
	var secondsEach float64
	for _, test := range tests {
		secondsEach += 1 / numberAfter("", test[rateColumn])
		seen.p99Milliseconds = max(seen.p99Milliseconds, numberAfter("", test[p99Column]))
	}
	seen.requestsPerSecond = float64(len(tests)) / secondsEach
	return seen
}
