package reach

import (
	"os"

	"golang.org/x/sys/unix"
)

// A shared page keeps its contents when it leaves the page table: after MADV_DONTNEED or a
// fork, or under memory pressure. So a shared mapping is read from its file, where that can be opened.

const (
	// mostFromDisk bounds the pause for a process that maps a large database.
	mostFromDisk = 256 << 20
	// mostFaultedIn bounds what is read through the process, where each empty page takes memory.
	mostFaultedIn = 64 << 20
)

// sweepShared reads all of a shared mapping. It returns false if that would cost too much.
func (s *scan) sweepShared(r *region) bool {
	file, err := s.OpenMapped(r.Mapping)
	if err != nil {
		if s.faultedIn+r.End-r.Start > mostFaultedIn {
			return false
		}
		s.faultedIn += r.End - r.Start
		s.read(r, s.memory, 0, span{r.Start, r.End})
		return true
	}
	defer file.Close()

	runs, bytes := dataRuns(file, r)
	if !isInMemory(file) {
		if s.fromDisk+bytes > mostFromDisk {
			return false
		}
		s.fromDisk += bytes
	}
	for _, run := range runs {
		s.read(r, file, r.Start-r.Offset, run)
	}
	return true
}

// dataRuns returns the addresses in a mapping where its file has no hole, and their sum.
func dataRuns(file *os.File, r *region) (runs []span, bytes uint64) {
	base := r.Start - r.Offset
	end := int64(r.End - base)
	for at := int64(r.Offset); at < end; {
		data, err := file.Seek(at, unix.SEEK_DATA)
		if err != nil || data >= end {
			break
		}
		hole, err := file.Seek(data, unix.SEEK_HOLE)
		if err != nil || hole <= data {
			break
		}
		at = min(hole, end)
		runs = append(runs, span{base + uint64(data), base + uint64(at)})
		bytes += uint64(at - data)
	}
	return runs, bytes
}

func isInMemory(file *os.File) bool {
	var system unix.Statfs_t
	return unix.Fstatfs(int(file.Fd()), &system) == nil && system.Type == unix.TMPFS_MAGIC
}
