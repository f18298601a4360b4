package main

import (
	"fmt"
	"math"
	"os"
	"slices"
	"strings"
)

func events(argv ...string) []string {
	return append([]string{"./nativehook", "record", "--quiet", "-o", "events.htrace", "--events", "--"}, argv...)
}

func compressed(argv ...string) []string {
	return append([]string{"./nativehook", "record", "--quiet", "-o", "zlib.htrace", "--format", "htrace-zlib", "--"}, argv...)
}

func overhead(all []workload) {
	columns := []string{"Measure (in brackets: the share of heaptrack's)"}
	var labels []string
	cells := map[string][]string{}
	add := func(label, format string, values ...any) {
		if cells[label] == nil {
			labels = append(labels, label)
		}
		cells[label] = append(cells[label], fmt.Sprintf(format, values...))
	}
	beside := func(measure, format string, their float64, our ...float64) {
		add(measure+": heaptrack", format, their)
		for i, mode := range []string{"", " `--events`", " `htrace-zlib`"}[:len(our)] {
			add(measure+": nativehook"+mode, "%s", against(format, our[i], their))
		}
	}
	for _, w := range all {
		columns = append(columns, w.name)
		// The machine's speed drifts, so the runs that differ least from the bare one are next to it.
		c := inRounds(*runs, compressed(w.argv...), ours(w.argv...), w.argv, events(w.argv...), heaptrack(w.argv...))
		packed, our, bare, every, their := c[0], c[1], c[2], c[3], c[4]
		theirFile, theirSize := onlyFile("theirs.*")
		_, ourSize := onlyFile("ours.htrace")
		_, eventsSize := onlyFile("events.htrace")
		_, compressedSize := onlyFile("zlib.htrace")
		add("Allocations: heaptrack", "%.0f", numberAfter("calls to allocation functions:", output("heaptrack_print", "-p0", "-a0", "-T0", theirFile)))
		add("Allocations: nativehook", "%.0f", recorded("ours.htrace").Allocations)
		add("Allocations: nativehook `--events`", "%.0f", recorded("events.htrace").Allocations)
		add("Bare: CPU and wall, s", "%.2f, %.2f", bare.cpu(), bare.wall())
		beside("Added CPU, s", "%.2f", their.addedCPU(bare), our.addedCPU(bare), every.addedCPU(bare), packed.addedCPU(bare))
		beside("Wall, s", "%.2f", their.wall(), our.wall(), every.wall())
		beside("File, MiB", "%.2f", theirSize/mib, ourSize/mib, eventsSize/mib, compressedSize/mib)
		r := inRounds(*runs, []string{"heaptrack_print", theirFile}, []string{"./nativehook", "report", "ours.htrace"}, []string{"./nativehook", "report", "events.htrace"})
		beside("Report, wall s", "%.2f", r[0].wall(), r[1].wall(), r[2].wall())
		beside("Daemon peak memory, MiB", "%.0f", peakMemory(heaptrack(w.argv...), "heaptrack_interpret")/mib, peakMemory(ours(w.argv...), "nativehook")/mib)
		check(os.Remove("events.htrace"))
	}
	table("Beside heaptrack", columns...)
	for _, label := range labels {
		row(append([]string{label}, cells[label]...)...)
	}
	c := inRounds(4**runs, heaptrack("/bin/true"), ours("/bin/true"))
	fmt.Printf("\nRecording `true` takes %.0f ms of wall time; with heaptrack, %.0f ms.\n", 1000*c[1].wall(), 1000*c[0].wall())
}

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

func sampling(all []workload) {
	jemalloc := []string{"env", "LD_PRELOAD=" + strings.TrimSpace(output("cc", "-print-file-name=libjemalloc.so.2"))}
	sampled := func(argv ...string) []string { return ours(append([]string{"--sample", "512K", "--"}, argv...)...) }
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
	output("cc", "-O2", "-o", "unwind_loop", "unwind_loop.c", "-lunwind")
	output("go", "-C", checkout, "test", "-c", "-o", must(os.Getwd())+"/daemon.test", "./daemon/internal/record")
	names := []string{"StockDWARF", "StockFP"}
	var loop []float64
	times, allocations := make([][]float64, len(names)), make([]string, len(names))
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
	for i, label := range []string{"DWARF snapshot, through the whole loop", "fp record, through the whole loop"} {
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
