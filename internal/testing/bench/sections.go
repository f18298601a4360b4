package main

import (
	"fmt"
	"math"
	"os"
	"slices"
	"strings"
)

func threads() {
	const allocations = 3200000
	var commands [][]string
	counts := []int{1, 4, 64}
	for _, count := range counts {
		churn := []string{"./churn", fmt.Sprint(count), fmt.Sprint(allocations / count)}
		commands = append(commands, churn, ours(churn...))
	}
	c := inRounds(3**runs, commands...)
	added := func(i int) float64 { return c[2*i+1].addedCPU(c[2*i]) / allocations * 1e9 }
	table("Threads", "`churn` threads", "Added CPU for each allocation, ns (times that of one thread)")
	for i, count := range counts {
		row(fmt.Sprint(count), against("%.0f", added(i), added(0)))
	}
}

// turns shows how long a thread can wait for room in the ring, when the daemon cannot keep up.
func turns() {
	table("Turns at a full ring", "Threads", "Longest sleep, ms", "The same, bare")
	for _, count := range []string{"2", "8", "64"} {
		argv := []string{"./turns", count, "10000000"}
		var recorded, bare []float64
		for range *runs {
			recorded = append(recorded, numberAfter("", output(ours(argv...)...)))
			bare = append(bare, numberAfter("", output(argv...)))
		}
		row(count, fmt.Sprintf("%.1f", median(recorded)), fmt.Sprintf("%.1f", median(bare)))
	}
}

// perfScript unwinds about 400 MB of DWARF samples.
func perfScript() {
	output("perf", "record", "-q", "-e", "cpu-clock", "-F", "10000", "--call-graph", "dwarf", "-m", "16M",
		"-o", "perf.data", "--", "sh", "-c", "timeout 4.8 ./churn 1 1000000000; true")
	_, size := onlyFile("perf.data")
	folded := []string{"./nativehook", "perf", "--format", "folded"}
	c := inRounds(*runs, append(folded, "perf.data"), []string{"perf", "script"},
		append(folded, "--no-lines", "perf.data"), []string{"perf", "script", "--no-inline"})
	table(fmt.Sprintf("`perf` on %.0f MB of samples", size/1e6), "Inlined calls", "`perf script`, wall s", "nativehook, wall s (the share of perf's)", "nativehook, CPU s")
	for i, label := range []string{"with", "without"} {
		our, their := c[2*i], c[2*i+1]
		row(label, fmt.Sprintf("%.2f", their.wall()), against("%.2f", our.wall(), their.wall()), fmt.Sprintf("%.2f", our.cpu()))
	}
	check(os.Remove("perf.data"))
}

// census shows what the censuses of resident memory add to a recording.
func census(all []workload) {
	table("The census", "Workload", "Added CPU without, s", "With (times that without)")
	for _, w := range all {
		c := inRounds(3**runs, oursWith(w.argv, "--set", "census=false"), w.argv, ours(w.argv...))
		without := c[0].addedCPU(c[1])
		row(w.name, fmt.Sprintf("%.2f", without), against("%.2f", c[2].addedCPU(c[1]), without))
	}
}

func sampling(all []workload) {
	jemalloc := []string{"env", "LD_PRELOAD=" + strings.TrimSpace(output("cc", "-print-file-name=libjemalloc.so.2"))}
	sampled := func(argv ...string) []string { return oursWith(argv, "--sample", "512K") }
	table("Sampling at 512 KiB", "Workload", "nativehook: added wall time", "Added CPU, with the daemon", "jemalloc's profiler: added wall time over jemalloc")
	for _, w := range all {
		argv := w.argv
		if strings.HasPrefix(argv[0], "./") { // these are over so soon that the start would be most of what is measured
			argv = []string{argv[0], argv[1], fmt.Sprintf("%.0f", 5*numberAfter("", argv[2]))}
		}
		c := inRounds(5**runs, argv, sampled(argv...), slices.Concat(jemalloc, argv), slices.Concat(jemalloc, []string{"MALLOC_CONF=prof:true,lg_prof_sample:19"}, argv))
		row(w.name, c[1].over(c[0], wallOf), c[1].over(c[0], cpuOf), c[3].over(c[2], wallOf))
	}
	var worst float64
	for range 4 * *runs {
		truth := numberAfter("bytes", output(sampled("./scale", "4250000", "100", "0", "1000", "8")...))
		worst = max(worst, math.Abs(recorded("ours.htrace").Bytes/truth-1))
	}
	fmt.Printf("\nA stack that allocates 2 GiB in mixed sizes was estimated within %.1f%% in each of %d runs.\n", 100*worst, 4**runs)
}

// stock runs the daemon's own benchmarks, which report ns for each record of 22 frames.
func stock(checkout string) {
	output("cc", "-O2", "-o", "unwind_loop", "unwind_loop.c", "-l:libunwind.so.8") // not LLVM's library of that name
	output("go", "-C", checkout, "test", "-c", "-o", must(os.Getwd())+"/daemon.test", "./daemon/internal/record")
	names := []string{"StockDWARF", "StockUnseenDWARF", "StockFP"}
	var loop []float64
	times := make([][]float64, len(names))
	allocations := make([]string, len(names))
	for range *runs {
		loop = append(loop, numberAfter("", output("./unwind_loop")))
		for i, name := range names {
			out := output("env", "-C", checkout+"/daemon", must(os.Getwd())+"/daemon.test", "-test.run=^$", "-test.cpu=1", "-test.benchmem", "-test.bench=^Benchmark"+name+"$")
			_, result, _ := strings.Cut(out, "Benchmark"+name)
			fields := strings.Fields(result)
			times[i] = append(times[i], numberAfter("", fields[slices.Index(fields, "ns/op")-1]))
			allocations[i] = fields[slices.Index(fields, "allocs/op")-1]
		}
	}
	table("The stock wire, 22 frames, one core", "Path", "ns for each stack", "Times libunwind's rate", "Go allocations")
	row("libunwind's `unw_step` loop", fmt.Sprintf("%.0f", median(loop)), "1", "")
	for i, label := range []string{"DWARF snapshot of a stack in steady use", "DWARF snapshot that has to be unwound", "fp record"} {
		row(label, fmt.Sprintf("%.0f", median(times[i])), fmt.Sprintf("%.0f", median(loop)/median(times[i])), allocations[i])
	}
}

func scale() {
	table("Scale", "Allocations", "Live blocks", "Stacks", "Sizes", "Smallest", "Added CPU, s", "ns each", "Daemon peak, MiB", "File, MiB", "Report, s")
	for _, shape := range [][5]int{
		{1500000, 1000, 10, 1, 8}, {15000000, 1000, 10, 1, 8},
		{15000000, 1000, 10, 1, 2508}, {15000000, 1000, 10, 5000, 8}, // the same bytes in all
		{1500000, 1000000, 10, 1, 8}, {15000000, 10000000, 10, 1, 8},
		{1500000, 1000, 17, 1, 8}, {15000000, 1000, 20, 1, 8},
	} {
		argv := append([]string{"./scale"}, strings.Fields(strings.Trim(fmt.Sprint(shape), "[]"))...)
		c := inRounds((*runs+1)/2, argv, ours(argv...), []string{"./nativehook", "report", "ours.htrace"})
		if got := recorded("ours.htrace").Allocations; got != float64(shape[0]+2) { // with its table and stdout's buffer
			check(fmt.Errorf("%v: %.0f allocations were recorded", argv, got))
		}
		_, size := onlyFile("ours.htrace")
		added := c[1].addedCPU(c[0])
		row(argv[1], argv[2], fmt.Sprint(1<<shape[2]), argv[4], argv[5], fmt.Sprintf("%.2f", added), fmt.Sprintf("%.0f", added/float64(shape[0])*1e9),
			fmt.Sprintf("%.0f", peakMemory(ours(argv...), "nativehook")/mib), fmt.Sprintf("%.2f", size/mib), fmt.Sprintf("%.2f", c[2].wall()))
	}
}

// library records the same 200 functions in a library that has no others, and in one that has 400,000.
func library() {
	table("A large library", "Library, MB", "Functions", "Added CPU, ms", "Daemon peak, MiB", "File, KiB", "Report, ms")
	for _, fillers := range []int{0, 2000} {
		output("cc", "-O2", "-fno-toplevel-reorder", "-shared", "-fPIC", fmt.Sprint("-DFILLERS=", fillers), "-o", "library.so", "library.c")
		output("cc", "-O2", "-DMAIN", "-o", "library", "library.c", "./library.so")
		c := inRounds(3**runs, []string{"./library"}, ours("./library"), []string{"./nativehook", "report", "ours.htrace"})
		if got := recorded("ours.htrace").Allocations; got != 200000 {
			check(fmt.Errorf("library: %.0f allocations were recorded", got))
		}
		_, librarySize := onlyFile("library.so")
		_, size := onlyFile("ours.htrace")
		row(fmt.Sprintf("%.1f", librarySize/1e6), fmt.Sprint(200*(1+fillers)), fmt.Sprintf("%.0f", 1000*c[1].addedCPU(c[0])),
			fmt.Sprintf("%.0f", peakMemory(ours("./library"), "nativehook")/mib), fmt.Sprintf("%.0f", size/1024), fmt.Sprintf("%.0f", 1000*c[2].wall()))
	}
}
