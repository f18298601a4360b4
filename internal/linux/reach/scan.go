package reach

import (
	"encoding/binary"
	"errors"
	"io"
	"os"
	"strings"

	"nativehook/internal/linux/procfs"
	"nativehook/unwind"
)

// A region is a mapping and what the process may do with it.
type region struct {
	unwind.Mapping
	readable, writable bool
	guarded            bool // memory that cannot be touched lies just below, as below a thread's stack
}

// A pointer is a word outside every block that points into one.
type pointer struct {
	at    uint64
	block uint32
}

type scan struct {
	Process
	graph
	memory, pages *os.File
	regions       []region
	window        []byte
	next          int // the first block that ends above what has been read
	outside       []pointer
	marks         []mark
}

const windowBytes = 1 << 20

func (s *scan) run() (err error) {
	if s.regions, err = readRegions(s.PID); err != nil {
		return err
	}
	if s.memory, err = os.Open(procfs.Path(s.PID, "mem")); err != nil {
		return err
	}
	defer s.memory.Close()
	if s.pages, err = os.Open(procfs.Path(s.PID, "pagemap")); err != nil {
		return err
	}
	defer s.pages.Close()
	s.window = make([]byte, windowBytes)
	for i := range s.regions {
		if r := &s.regions[i]; r.mayHoldPointers() {
			if err := s.sweep(r); err != nil {
				return err
			}
		}
	}
	s.outside = s.withoutUnused(s.outside)
	// The memory of a process that was killed meanwhile reads as empty.
	if _, err := s.memory.ReadAt(s.window[:1], int64(s.regions[0].Start)); errors.Is(err, io.EOF) {
		return errors.New("it was killed")
	}
	return nil
}

func readRegions(pid int) ([]region, error) {
	text, err := os.ReadFile(procfs.Path(pid, "maps"))
	if err != nil {
		return nil, err
	}
	var regions []region
	var guardEnd uint64
	for line := range strings.Lines(string(text)) {
		parsed, err := unwind.ParseMaps([]byte(line))
		if err != nil || len(parsed) != 1 {
			return nil, errors.Join(errors.New("its maps cannot be parsed"), err)
		}
		rights := strings.Fields(line)[1]
		r := region{parsed[0], strings.Contains(rights, "r"), strings.Contains(rights, "w"), parsed[0].Start == guardEnd}
		if regions = append(regions, r); !r.readable {
			guardEnd = r.End
		}
	}
	if len(regions) == 0 {
		return nil, errors.New("it was killed")
	}
	return regions, nil
}

func (r *region) isAnonymous() bool { return r.Path == "" || strings.HasPrefix(r.Path, "[anon:") }

// mayHoldPointers leaves out code, devices, where reading can have effects, and our ring.
func (r *region) mayHoldPointers() bool {
	isDevice := strings.HasPrefix(r.Path, "/dev/") && r.Path != "/dev/zero" && !strings.HasPrefix(r.Path, "/dev/shm/")
	return r.readable && (r.writable || r.isAnonymous()) && !isDevice && r.Path != "/memfd:nativehook"
}

// sweep reads the pages of a region that the process has touched. The others hold zeros
// or a file's bytes, and may be terabytes.
func (s *scan) sweep(r *region) error {
	const presentOrSwapped, pagesAtOnce = 3 << 6, 1 << 15
	page := uint64(os.Getpagesize())
	entries := make([]byte, 8*min((r.End-r.Start)/page, pagesAtOnce))
	for base := r.Start; base < r.End; base += pagesAtOnce * page {
		count := min((r.End-base)/page, pagesAtOnce)
		if _, err := s.pages.ReadAt(entries[:8*count], int64(base/page*8)); err != nil {
			return err
		}
		for i := uint64(0); i < count; {
			run := uint64(0)
			for i+run < count && run*page < windowBytes && entries[8*(i+run)+7]&presentOrSwapped != 0 {
				run++
			}
			// A page that cannot be read, such as a guard inside a mapping, is passed over.
			got, _ := s.memory.ReadAt(s.window[:run*page], int64(base+i*page))
			s.inspect(r, base+i*page, s.window[:got])
			i += max(uint64(got)/page, 1)
		}
	}
	return nil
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
	size, magic := uint64(s.WordSize), uint64(markMagic)&(1<<(8*s.WordSize)-1)
	inAllocator := r.HasFile() && s.IsAllocator(r.Path)
	for ; len(bytes) >= s.WordSize; bytes, address = bytes[size:], address+size {
		value := s.word(bytes)
		if value^address == magic {
			s.marks = append(s.marks, mark{r, address, s.wordAt(address, 1), s.wordAt(address, 2)})
		}
		target, found := s.find(value)
		if !found {
			continue
		}
		for s.next < len(s.blocks) && s.blocks[s.next].end() <= address {
			s.next++
		}
		switch {
		case s.next < len(s.blocks) && s.blocks[s.next].Addr <= address:
			if address+size <= s.blocks[s.next].end() {
				s.link(s.next, target)
			}
		case !inAllocator && !s.Incomplete || !s.isNextChunk(value, &s.blocks[target]):
			s.outside = append(s.outside, pointer{address, target})
		}
	}
}
