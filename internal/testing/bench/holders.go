package main

import (
	"bufio"
	"fmt"
	"log"
	"strconv"
	"strings"
	"syscall"
	"time"

	"nativehook/internal/linux/procfs"
)

const cacheEntries = 5_000_000 // of two blocks each

// A look is one leak check of the cache.
type look struct{ pause, whole, memory, file float64 }

// holders measures a leak check of 10 million blocks in 1 GiB, beside the build that -earlier names.
func holders() {
	output("cc", "-O2", "-g", "-o", "cache", "cache.c")
	table("Holders", "Check", "Pause, s", "Whole answer, s", "Our memory for a block, B", "File, KiB")
	ways := map[string]func() look{
		"`record --leak-check`": func() look { return checkAtStop("./nativehook") },
		"`inspect`":             inspectCache,
	}
	names := []string{"`record --leak-check`", "`inspect`"}
	if *earlierBuild != "" {
		names = append(names, "the earlier build's leak check")
		ways[names[2]] = func() look { return checkAtStop(*earlierBuild) }
	}
	columns := map[string][4][]float64{}
	for range *runs {
		for _, name := range names {
			l, c := ways[name](), columns[name]
			columns[name] = [4][]float64{append(c[0], l.pause), append(c[1], l.whole), append(c[2], l.memory), append(c[3], l.file)}
		}
	}
	for _, name := range names {
		c := columns[name]
		row(name, fmt.Sprintf("%.2f", median(c[0])), fmt.Sprintf("%.2f", median(c[1])), fmt.Sprintf("%.0f", median(c[2])/(2*cacheEntries)), fmt.Sprintf("%.0f", median(c[3])/1024))
	}
}

// startCache returns once the cache is full. Its end gives the longest pause.
func startCache(argv ...string) (starter, pid int, end func() float64) {
	cmd, cancel := limited(argv)
	lines := bufio.NewScanner(must(cmd.StdoutPipe()))
	check(cmd.Start())
	lines.Scan()
	pid = must(strconv.Atoi(lines.Text()))
	return cmd.Process.Pid, pid, func() float64 {
		defer cancel()
		check(syscall.Kill(pid, syscall.SIGUSR1))
		lines.Scan()
		check(cmd.Wait())
		return must(strconv.ParseFloat(lines.Text(), 64))
	}
}

// checkAtStop counts the memory that the check adds to the recording's.
func checkAtStop(binary string) (l look) {
	const duration = 8 * time.Second // enough to fill the cache
	argv := []string{binary, "record", "--quiet", "--leak-check", "--duration", duration.String(), "-o", "ours.htrace", "--", "./cache", fmt.Sprint(cacheEntries)}
	removeOutput([]string{"nativehook", "-o", "ours.htrace"})
	began := time.Now()
	recorder, _, end := startCache(argv...)
	time.Sleep(duration - time.Since(began) - 200*time.Millisecond)
	before := procfs.Resident(recorder)
	for !strings.Contains(output("./nativehook", "report", "--no-lines", "ours.htrace"), "still reachable") {
		time.Sleep(100 * time.Millisecond)
	}
	l.whole = (time.Since(began) - duration).Seconds()
	l.memory = float64(procfs.ReadStatus(recorder).Bytes("VmHWM") - before)
	l.pause = end()
	_, l.file = onlyFile("ours.htrace")
	if binary == "./nativehook" {
		expectCacheFirst()
	}
	return l
}

func inspectCache() (l look) {
	_, pid, end := startCache("./cache", fmt.Sprint(cacheEntries))
	cmd, cancel := limited([]string{"./nativehook", "inspect", "--quiet", "-p", fmt.Sprint(pid), "-o", "ours.htrace"})
	defer cancel()
	began := time.Now()
	check(cmd.Run())
	l.whole = time.Since(began).Seconds()
	l.memory = float64(cmd.ProcessState.SysUsage().(*syscall.Rusage).Maxrss) * 1024
	l.pause = end()
	_, l.file = onlyFile("ours.htrace")
	expectCacheFirst()
	return l
}

func expectCacheFirst() {
	if text := output("./nativehook", "report", "--by", "retained", "--top", "1", "ours.htrace"); !strings.Contains(text, "the global g_cache (") {
		log.Panicf("the holder is not the cache:\n%s", text)
	}
}
