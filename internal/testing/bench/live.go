package main

import (
	"context"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"os/exec"
	"strings"
	"syscall"
	"time"

	"nativehook/internal/linux/procfs"
)

// live measures a listener with no reader, its answers, and its memory under scraping.
func live() {
	check(os.Setenv("NATIVEHOOK_TOKEN", "bench"))
	table("Live, with no reader", "Added CPU, s", "With `--listen`")
	argv := []string{"./churn", "1", "3000000"}
	c := inRounds(3**runs, argv, ours(argv...), oursWith(argv, "--listen", "unix:live"))
	row(fmt.Sprintf("%.2f", c[1].addedCPU(c[0])), fmt.Sprintf("%.2f", c[2].addedCPU(c[0])))

	table("Live answers: 131,072 stacks of 21 frames, all live and all changing", "Route", "Seconds")
	watching([]string{"./scale", "1000000000000", "131072", "17", "1", "8"}, func(int) {
		time.Sleep(10 * time.Second)
		for _, route := range []string{"report", "report?format=json&top=20", "debug/pprof/heap", "page.json", "top.json"} {
			var seconds []float64
			for range *runs {
				took, _ := fetch(route)
				seconds = append(seconds, took.Seconds())
			}
			row("`/"+route+"`", fmt.Sprintf("%.2f", median(seconds)))
		}
	})

	table("Scraping `churn` without a pause", "Scrapes", "Daemon resident, MiB")
	watching([]string{"./churn", "1", "1000000000000"}, func(pid int) {
		time.Sleep(time.Second)
		for scrapes := 1; scrapes <= 3600; scrapes++ {
			fetch("debug/pprof/allocs")
			if scrapes == 100 || scrapes%900 == 0 {
				row(fmt.Sprint(scrapes), fmt.Sprintf("%.0f", float64(procfs.Resident(pid))/mib))
			}
		}
	})
}

// forks measures a recorder, and its page, under a server whose children each serve one request.
func forks() {
	const batch, batches = 10_000, 10
	check(os.Setenv("NATIVEHOOK_TOKEN", "bench"))
	table("A forking server under `--sample 512K --listen`", "Children", "Daemon resident, MiB", "`/page.json`, KiB", "Its seconds")
	watching([]string{"./forks", fmt.Sprint(batch)}, func(pid int) {
		for served := batch; served <= batch*batches; served += batch {
			for _, err := os.Stat("served"); err != nil; _, err = os.Stat("served") {
				time.Sleep(time.Second)
				fetch("page.json") // as an open page does
			}
			took, size := fetch("page.json")
			row(fmt.Sprint(served), fmt.Sprintf("%.0f", float64(procfs.Resident(pid))/mib), fmt.Sprint(size>>10), fmt.Sprintf("%.2f", took.Seconds()))
			check(os.Remove("served"))
		}
	}, "--sample", "512K")
}

func watching(program []string, use func(recorder int), options ...string) {
	argv := oursWith(program, append(options, "--listen", "unix:live")...)
	cmd := exec.Command(argv[0], argv[1:]...)
	check(cmd.Start())
	defer func() {
		check(cmd.Process.Signal(syscall.SIGTERM))
		_ = cmd.Wait() // it ends as the program does, by that signal
	}()
	use(cmd.Process.Pid)
}

func fetch(route string) (took time.Duration, size int) {
	client := http.Client{Transport: &http.Transport{
		DisableKeepAlives: true,
		DialContext:       func(context.Context, string, string) (net.Conn, error) { return net.Dial("unix", "live") },
	}}
	request := must(http.NewRequest(http.MethodGet, "http://localhost/"+route, nil))
	request.Header.Set("Authorization", "Bearer bench")
	start := time.Now()
	response := must(client.Do(request))
	defer response.Body.Close()
	body := must(io.ReadAll(response.Body))
	if response.StatusCode != http.StatusOK {
		check(fmt.Errorf("%s: %s", route, strings.TrimSpace(string(body))))
	}
	return time.Since(start), len(body)
}
