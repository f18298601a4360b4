package main

import (
	"flag"
	"fmt"
	"os"
	"path/filepath"
)

func events(argv ...string) []string {
	return append([]string{"./nativehook", "record", "--quiet", "-o", "events.htrace", "--events", "--"}, argv...)
}

func compressed(argv ...string) []string {
	return append([]string{"./nativehook", "record", "--quiet", "-o", "zlib.htrace", "--format", "htrace-zlib", "--"}, argv...)
}

// A grid is a table that is filled a column at a time.
type grid struct {
	labels []string
	cells  map[string][]string
}

func (g *grid) add(label, format string, values ...any) {
	if g.cells == nil {
		g.cells = map[string][]string{}
	}
	if g.cells[label] == nil {
		g.labels = append(g.labels, label)
	}
	g.cells[label] = append(g.cells[label], fmt.Sprintf(format, values...))
}

// beside adds heaptrack's figure, and ours by default, with events, and compressed.
func (g *grid) beside(measure, format string, their float64, our ...float64) {
	g.add(measure+": heaptrack", format, their)
	for i, mode := range []string{"", " `--events`", " `htrace-zlib`"}[:len(our)] {
		g.add(measure+": nativehook"+mode, "%s", against(format, our[i], their))
	}
}

func (g *grid) print(title, corner string, all []workload) {
	columns := []string{corner}
	for _, w := range all {
		columns = append(columns, w.name)
	}
	table(title, columns...)
	for _, label := range g.labels {
		row(append([]string{label}, g.cells[label]...)...)
	}
}

func overhead(all []workload) {
	peers := heaptracks()
	var g grid
	for _, w := range all {
		g.addBesideHeaptrack(w, peers)
	}
	g.print("Beside heaptrack", "Measure (in brackets: the share of heaptrack's)", all)
	c := inRounds(4**runs, peers[0].record("/bin/true"), ours("/bin/true"))
	fmt.Printf("\nRecording `true` takes %.0f ms of wall time; with heaptrack %s, %.0f ms.\n", 1000*c[1].wall(), peers[0].version, 1000*c[0].wall())
}

// addBesideHeaptrack compares with the heaptrack that costs least on this workload.
func (g *grid) addBesideHeaptrack(w workload, peers []heaptrack) {
	// The machine's speed drifts, so the runs that differ least from the bare one are next to it.
	commands := [][]string{compressed(w.argv...), ours(w.argv...), w.argv, events(w.argv...)}
	for _, peer := range peers {
		commands = append(commands, peer.record(w.argv...))
	}
	c := inRounds(*runs, commands...)
	packed, our := c[0], c[1]
	bare, every := c[2], c[3]
	ofPeers := c[4:]
	best := cheapest(ofPeers, bare)
	peer, their := peers[best], ofPeers[best]

	g.add("The faster heaptrack", "%s", peer.version)
	g.add("Allocations: heaptrack", "%.0f", numberAfter("calls to allocation functions:", output(peer.print("-p0", "-a0", "-T0")...)))
	g.add("Allocations: nativehook", "%.0f", recorded("ours.htrace").Allocations)
	g.add("Allocations: nativehook `--events`", "%.0f", recorded("events.htrace").Allocations)
	g.add("Bare: CPU and wall, s", "%.2f, %.2f", bare.cpu(), bare.wall())
	g.beside("Added CPU, s", "%.2f", their.addedCPU(bare), our.addedCPU(bare), every.addedCPU(bare), packed.addedCPU(bare))
	g.beside("Wall, s", "%.2f", their.wall(), our.wall(), every.wall())

	_, theirSize := peer.file()
	_, ourSize := onlyFile("ours.htrace")
	_, eventsSize := onlyFile("events.htrace")
	_, compressedSize := onlyFile("zlib.htrace")
	g.beside("File, MiB", "%.2f", theirSize/mib, ourSize/mib, eventsSize/mib, compressedSize/mib)

	reports := inRounds(*runs, peer.print(), []string{"./nativehook", "report", "ours.htrace"}, []string{"./nativehook", "report", "events.htrace"})
	g.beside("Report, wall s", "%.2f", reports[0].wall(), reports[1].wall(), reports[2].wall())
	theirPeak := peakMemory(peer.record(w.argv...), "heaptrack_interpret")
	ourPeak := peakMemory(ours(w.argv...), "nativehook")
	g.beside("Daemon peak memory, MiB", "%.0f", theirPeak/mib, ourPeak/mib)
	program := filepath.Base(w.argv[0])
	barePeak := peakMemory(w.argv, program)
	theirPeak += peakMemory(peer.record(w.argv...), program) - barePeak
	ourPeak += peakMemory(ours(w.argv...), program) - barePeak
	g.beside("With what the program gains, MiB", "%.0f", theirPeak/mib, ourPeak/mib)
	check(os.Remove("events.htrace"))
}

var earlierBuild = flag.String("earlier", "", "for the section earlier: the absolute path of another build, named nativehook")

// earlier compares this build with another, as before and after a change.
func earlier(all []workload) {
	var g grid
	for _, w := range all {
		before := append([]string{*earlierBuild}, ours(w.argv...)[1:]...)
		output(before...) // compiles its client, once
		c := inRounds(3**runs, before, w.argv, ours(w.argv...))
		g.add("Added CPU, s: earlier", "%.2f", c[0].addedCPU(c[1]))
		g.add("Added CPU, s: this build", "%s", against("%.2f", c[2].addedCPU(c[1]), c[0].addedCPU(c[1])))
		peakBefore := peakMemory(before, "nativehook") / mib
		g.add("Daemon peak memory, MiB: earlier", "%.1f", peakBefore)
		g.add("Daemon peak memory, MiB: this build", "%s", against("%.1f", peakMemory(ours(w.argv...), "nativehook")/mib, peakBefore))
	}
	g.print("Beside an earlier build", "Measure (in brackets: times the earlier build's)", all)
}
