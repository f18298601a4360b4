package trace

import (
	"maps"
	"math"
	"slices"

	"nativehook/internal/formats/fields"
	"nativehook/internal/formats/pb"
	"nativehook/internal/formats/pb/field"
	"nativehook/internal/profile"
)

// A preview has running totals like any interval, so it is read as one, at its time among the file's own.

type previewing struct {
	startedNs uint64        // as the file gives it
	previews  []*pb.Preview // still to be read, in order
	inPreview bool
	shown     [profile.Ledgers]int64 // the highest that previews have shown since the last real interval
}

func (f *ownFile) givePreviews(process *ownProcess) {
	process.previews = nil
	for _, preview := range f.Previews {
		inFile := preview.StartNs == f.recording.StartNs && preview.Part == f.recording.Part
		if inFile && preview.Pid == process.PID && preview.StartedNs == process.startedNs {
			process.previews = append(process.previews, preview)
		}
	}
}

// readPreviewsBefore reads the previews that precede an interval of their process.
func (f *ownFile) readPreviewsBefore(interval []byte) error {
	if len(f.Previews) == 0 {
		return nil
	}
	var process *ownProcess
	var elapsed uint64
	for m := (fields.Message{Rest: interval}); m.Next(); {
		switch m.Number {
		case field.IntervalProcess:
			process = f.processes[uint32(m.Value)]
		case field.IntervalElapsedNs:
			elapsed = m.Value
		}
	}
	if process == nil { // readInterval will say so
		return nil
	}
	return f.readPreviews(process, elapsed)
}

func (f *ownFile) readLastPreviews() error {
	for _, id := range slices.Sorted(maps.Keys(f.processes)) {
		if err := f.readPreviews(f.processes[id], math.MaxUint64); err != nil {
			return err
		}
	}
	return nil
}

func (f *ownFile) readPreviews(process *ownProcess, before uint64) error {
	process.inPreview = true
	defer func() { process.inPreview = false }()
	for ; len(process.previews) > 0 && process.previews[0].ElapsedNs < before; process.previews = process.previews[1:] {
		if err := f.readInterval(process.previews[0].Interval); err != nil {
			return err
		}
	}
	return nil
}

// newHighest returns the highest of an interval, or 0 if an earlier preview of that interval has shown it.
func (p *previewing) newHighest(ledger int, highest int64) int64 {
	shown := p.shown[ledger]
	p.shown[ledger] = 0
	if p.inPreview {
		p.shown[ledger] = max(shown, highest)
	}
	if highest <= shown {
		return 0
	}
	return highest
}
