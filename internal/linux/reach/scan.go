package reach

import (
	"encoding/binary"
	"errors"
	"io"
	"os"

	"nativehook/internal/heapgraph"
	"nativehook/internal/linux/pages"
	"nativehook/internal/linux/procfs"
)

// The memory of a process that was killed meanwhile reads as empty.

type scan struct {
	Process
	index
	graph     *heapgraph.Graph
	classes   classes
	memory    *os.File
	pages     *pages.Table
	regions   []region
	window    []byte
	next      int // the first block that ends above what has been read
	outside   []heapgraph.Root
	doubtful  []heapgraph.Root
	signposts []signpost
	heaps     []span // of glibc's arenas

	fromDisk, faultedIn uint64 // bytes; see shared.go
	partlyRead          []string
}

const windowBytes = 1 << 20

func (s *scan) run() (err error) {
	s.memory, err = os.Open(procfs.Path(s.PID, "mem"))
	if err != nil {
		return err
	}
	defer s.memory.Close()
	s.pages, err = pages.OpenTable(s.PID)
	if err != nil {
		return err
	}
	defer s.pages.Close()

	s.regions, err = readRegions(s.PID, s.pages)
	if err != nil {
		return err
	}
	s.window = make([]byte, windowBytes)
	for i := range s.regions {
		if err := s.sweep(&s.regions[i]); err != nil {
			return err
		}
	}
	if s.graph.LinkCount() >= heapgraph.MostLinks {
		return errTooMany
	}
	s.sortOutside()
	if _, err := s.memory.ReadAt(s.window[:1], int64(s.regions[0].Start)); errors.Is(err, io.EOF) {
		return pages.ErrGone
	}
	return nil
}

// sweep reads what the process may have written in a region.
func (s *scan) sweep(r *region) error {
	if !r.mayHoldPointers() {
		return nil
	}
	if r.Shared {
		if s.sweepShared(r) {
			return nil
		}
		s.partlyRead = append(s.partlyRead, r.Path)
	}
	if !r.isTouched() {
		return nil
	}
	runs, err := r.written(s.pages)
	for _, run := range runs {
		s.read(r, s.memory, 0, run)
		s.findHeaps(r, run)
	}
	return err
}

// read inspects a run of addresses, from a file whose start stands for the address base.
// The process's mem file also gives the pages that the process itself may not read.
func (s *scan) read(r *region, file *os.File, base uint64, run span) {
	page := uint64(os.Getpagesize())
	for at := run.start; at < run.end; {
		got, _ := file.ReadAt(s.window[:min(run.end-at, windowBytes)], int64(at-base))
		s.inspect(r, at, s.window[:got])
		s.nameClasses(at, s.window[:got])
		// A page that cannot be read, such as a guard inside a mapping, is passed over.
		at += max(uint64(got), page)
	}
}

func (s *scan) word(bytes []byte) uint64 {
	if s.WordSize == 4 {
		return uint64(binary.LittleEndian.Uint32(bytes))
	}
	return binary.LittleEndian.Uint64(bytes)
}

// wordAt returns 0 for a word that cannot be read.
func (s *scan) wordAt(address uint64, index int) uint64 {
	var bytes [8]byte
	_, _ = s.memory.ReadAt(bytes[:s.WordSize], int64(address)+int64(index*s.WordSize))
	return s.word(bytes[:])
}

func (s *scan) inspect(r *region, address uint64, bytes []byte) {
	size := uint64(s.WordSize)
	magic := uint64(signpostMagic) & (1<<(8*s.WordSize) - 1)
	mayLinkChunks := s.UnknownBlocks || s.HasFoundBlocks || r.HasFile() && s.IsAllocator(r.Path)
	for ; len(bytes) >= s.WordSize; bytes, address = bytes[size:], address+size {
		value := s.word(bytes)
		if value^address == magic {
			s.signposts = append(s.signposts, signpost{r, address, s.wordAt(address, 1), s.wordAt(address, 2), s.wordAt(address, 3)})
		}
		target, found := s.find(value)
		if !found {
			continue
		}
		for s.next < len(s.blocks) && s.blocks[s.next].End() <= address {
			s.next++
		}
		isInBlock := s.next < len(s.blocks) && s.blocks[s.next].Addr <= address
		switch {
		case s.isChunkLink(value, target, mayLinkChunks && !isInBlock):
		case !isInBlock:
			s.outside = append(s.outside, heapgraph.Root{At: address, To: target})
		case address+size <= s.blocks[s.next].End() && s.graph.LinkCount() < heapgraph.MostLinks:
			s.graph.Add(uint32(s.next), target)
		}
	}
}
