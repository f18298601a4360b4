package trace

import (
	"fmt"
	"time"

	"nativehook/internal/formats/pb"
	"nativehook/internal/profile"
)

// addCensuses keeps those of an interval's censuses that lie in the window.
func (f *ownFile) addCensuses(process *ownProcess, m *pb.Interval) error {
	if process.stage == inside {
		process.HighestRSS = max(process.HighestRSS, size(m.RssBytes))
	}
	if highest := size(m.HighestRssBytes); process.stage == inside && highest > process.highestBefore { // so it was reached in the window
		process.HighestRSS = max(process.HighestRSS, highest)
	} else if process.stage == before {
		process.highestBefore = highest
	}
	for _, message := range m.Censuses {
		census := censusOf(message)
		if process.isClipped && !process.window.holds(census.Time) {
			continue
		}
		if err := f.readShares(process, message.Sites, census); err != nil {
			return fmt.Errorf("census: %w", err)
		}
		process.AddCensus(census)
	}
	return nil
}

// residentAtEnd turns to the census of the exit or the stop, after which the recorder cannot read the size.
func residentAtEnd(m *pb.Interval) int64 {
	for _, census := range m.Censuses {
		if m.RssBytes == 0 && (census.Occasion == "exit" || census.Occasion == "stop") {
			return size(census.TotalBytes)
		}
	}
	return size(m.RssBytes)
}

func (w window) holds(at time.Duration) bool { return at > w.from && (w.to == 0 || at <= w.to) }

// size keeps a sum of the classes from overflowing.
func size(bytes uint64) int64 { return int64(min(bytes, 1<<58)) }

func censusOf(m *pb.Census) *profile.Census {
	return &profile.Census{
		Time: time.Duration(min(m.ElapsedNs, longestTime)), Occasion: m.Occasion,
		Total: size(m.TotalBytes), PSS: size(m.PssBytes), Swap: size(m.SwapBytes),
		Bytes: [profile.Classes]int64{
			profile.LiveBlocks:    size(m.HeapBytes),
			profile.Pinned:        size(m.PinnedBytes),
			profile.AllocatorFree: size(m.AllocatorFreeBytes),
			profile.EarlierHeap:   size(m.EarlierHeapBytes),
			profile.OwnMappings:   size(m.MappingBytes),
			profile.Stacks:        size(m.StackBytes),
			profile.Data:          size(m.DataBytes),
			profile.MappedFiles:   size(m.FileBytes),
			profile.Profiler:      size(m.ProfilerBytes),
			profile.Other:         size(m.OtherBytes),
		},
		LazyFree: size(m.LazyFreeBytes), HugeTLB: size(m.HugeTlbBytes), Drift: size(m.DriftBytes), LiveHeap: size(m.LiveHeapBytes),
		Limited: string(m.Limited[:min(len(m.Limited), profile.LongestNote)]),
	}
}

func (f *ownFile) readShares(process *ownProcess, m *pb.CensusSites, census *profile.Census) error {
	distances := m.GetSiteDistance()
	if len(m.GetResidentBytes()) != len(distances) || len(m.GetPinnedBytes()) != len(distances) {
		return errUnequalLists
	}
	if len(distances) > len(process.accounts) {
		return fmt.Errorf("it has %d shares, and its process has %d sites", len(distances), len(process.accounts))
	}
	census.Shares = make([]profile.Share, len(distances))
	site := uint64(0)
	for i, distance := range distances {
		site += uint64(distance)
		account, err := f.account(process, site)
		if err != nil {
			return err
		}
		census.Shares[i] = profile.Share{Site: process.accounts[account].site, Resident: size(m.ResidentBytes[i]), Pinned: size(m.PinnedBytes[i])}
	}
	return nil
}
