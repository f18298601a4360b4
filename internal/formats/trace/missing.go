package trace

import (
	"fmt"
	"regexp"
	"slices"
	"strconv"

	"nativehook/internal/formats/pb"
	"nativehook/internal/profile"
)

// This file finds the processes that a recording had and the given files lack: those that the
// recorder could not see, those in rotated parts that are gone, and those in files of their own.

// A series is the rotated parts of one output. Where events are written, each process has its own.
type series struct {
	start   uint64
	pid     int32
	started uint64
}

// seriesRead is what the parts of a series that were read so far have shown.
type seriesRead struct {
	nextPart  uint32
	processes uint32 // that ended or were listed as unrecorded
}

// elsewhere is a process that was written to another file.
type elsewhere struct {
	start uint64
	pid   int32
	name  string
	file  string
}

var elsewhereNote = regexp.MustCompile(`(?s)^process (\d+) \((.*)\) is in a file of its own, (.*)$`)

func (f *ownFile) addNote(note []byte) {
	parts := elsewhereNote.FindSubmatch(note[:min(len(note), profile.LongestNote)])
	if parts == nil {
		f.profile.Notef("%s", note)
		return
	}
	pid, _ := strconv.ParseInt(string(parts[1]), 10, 32) // one that is too large matches no process
	f.announces = true
	f.elsewhere = append(f.elsewhere, elsewhere{f.recording.StartNs, int32(pid), string(parts[2]), string(parts[3])})
}

func (f *ownFile) addUnrecorded(m *pb.Unrecorded) error {
	f.departed++
	var command []string
	for _, word := range m.Command {
		command = append(command, string(word))
	}
	f.profile.AddUnrecorded(m.Pid, command, m.Reason)
	return nil
}

// countProcesses runs once for each file, when it has been read.
func (f *ownFile) countProcesses() {
	f.checkEarlierParts()
	if first := f.processes[1]; first != nil && !f.announces {
		key := processKey{f.recording.StartNs, first.PID}
		if f.recording.Part == 0 || f.inOwnFiles[key] == 0 {
			f.inOwnFiles[key]++
		}
	}
}

// checkEarlierParts lists the processes that were in the parts before this one and have not been read.
func (f *ownFile) checkEarlierParts() {
	key := series{start: f.recording.StartNs}
	if first := f.processes[1]; first != nil && f.config != nil && f.config.StatisticsInterval == 0 {
		key.pid, key.started = first.PID, first.startedNs
	}
	read, part := f.series[key], f.recording.Part
	stated := f.recording.EarlierProcesses
	if part > read.nextPart {
		gap := describeParts(read.nextPart, part-1)
		switch {
		case stated == nil:
			f.profile.AddUnrecorded(0, nil, "any process that ended in "+gap+", which rotation removed or which was not given")
		case *stated > read.processes:
			reason := fmt.Sprintf("%d that ended in %s, which rotation removed or which was not given", *stated-read.processes, gap)
			f.profile.AddUnrecorded(0, nil, reason)
			read.processes = *stated
		}
	}
	f.series[key] = seriesRead{nextPart: part + 1, processes: read.processes + f.departed}
}

// describeParts takes numbers from 0, and gives them from 1, as the files' names do.
func describeParts(first, last uint32) string {
	if first == last {
		return fmt.Sprintf("part %d", first+1)
	}
	return fmt.Sprintf("parts %d to %d", first+1, last+1)
}

// listMissing runs once every file has been read.
func (r *ownReader) listMissing() {
	var unfinished []*ownProcess
	for _, process := range r.processes {
		if !process.Ended && !r.profile.Incomplete && !r.Running {
			unfinished = append(unfinished, process)
		}
	}
	slices.SortFunc(unfinished, func(a, b *ownProcess) int { return int(a.index) - int(b.index) })
	for _, process := range unfinished {
		r.profile.Notef("the recording goes on in a later part, so blocks live at the end of this one count as leaked")
		r.profile.AddUnrecorded(process.PID, process.Command, "goes on in a part that was not given")
	}
	// A pid has a process for each program that it ran, and all but the first file's are announced.
	announced := map[processKey]int{}
	for _, other := range r.elsewhere {
		key := processKey{other.start, other.pid}
		announced[key]++
		if announced[key] > r.inOwnFiles[key] {
			r.profile.AddUnrecorded(other.pid, []string{other.name}, "recorded in "+other.file+", which was not given")
		}
	}
}
