package trace

import (
	"slices"
	"time"

	"nativehook/internal/coverage"
	"nativehook/internal/formats/pb"
	"nativehook/internal/profile"
)

func endingOf(m *pb.Ending) profile.Ending {
	const longestSignal = 16
	ending := profile.Ending{How: "unknown", Status: m.Status, Signal: m.Signal[:min(len(m.Signal), longestSignal)], OutOfMemory: m.OutOfMemory}
	if slices.Contains([]string{"exit", "signal", "exec", "stop"}, m.How) {
		ending.How = m.How
	}
	return ending
}

// addReaped keeps what a parent has reported, since the process may be in a file that is read later.
func (f *ownFile) addReaped(m *pb.Reaped) error {
	f.reaped[processID{f.recording.StartNs, m.Pid, time.Duration(m.StartedNs)}] = m
	return f.allowance.spend(1, recordCost)
}

// applyReaped runs once every file has been read.
func (r *ownReader) applyReaped() {
	for _, process := range r.profile.Processes {
		m := r.reaped[idOf(process)]
		if m.GetEnding() == nil || !process.Ended || process.Ending.How == "stop" || process.Ending.How == "exec" {
			continue
		}
		process.Ending = endingOf(m.Ending)
		switch {
		case r.windowed():
		case m.HighestIsExact:
			process.HighestRSS = max(process.HighestRSS, size(m.HighestRssBytes))
			process.Coverage = process.Coverage.Without(coverage.HighestRSS)
		case process.Coverage.Has(coverage.HighestRSS):
			process.HighestRSSAtMost = size(m.HighestRssBytes)
		}
	}
}
