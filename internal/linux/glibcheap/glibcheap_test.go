package glibcheap

import (
	"bufio"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"
	"testing"

	"nativehook/internal/linux/pages"
	"nativehook/internal/linux/procfs"
	"nativehook/internal/testing/testkit"
)

func TestMain(m *testing.M) { testkit.Main(m) }

// A program is testdata/churn.c, waiting with a heap that it has described.
type program struct {
	Process
	live  []pages.Span
	freed []uint64
}

func start(t testing.TB, seed int, flags ...string) *program {
	t.Helper()
	cmd := testkit.Command(t, testkit.Compile(t, "cc", "churn", append([]string{"-O1", "-Wall", "-Wextra", "-Werror", "-pthread", "testdata/churn.c"}, flags...)...), fmt.Sprint(seed))
	input, _ := cmd.StdinPipe()
	output, _ := cmd.StdoutPipe()
	if err := cmd.Start(); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _, _ = input.Close(), cmd.Wait() })
	p := new(program)
	for lines := bufio.NewScanner(output); lines.Scan() && lines.Text() != "end"; {
		var address, size uint64
		if _, _ = fmt.Sscanf(lines.Text(), "%v %v", &address, &size); size == 0 {
			p.freed = append(p.freed, address)
		} else {
			p.live = append(p.live, pages.Span{Start: address, End: address + size})
		}
	}
	memory, err := os.Open(procfs.Path(cmd.Process.Pid, "mem"))
	if err != nil {
		testkit.Skip(t, testkit.NoPrivilege, "read a child's memory:", err)
	}
	t.Cleanup(func() { memory.Close() })
	regions, err := pages.Regions(cmd.Process.Pid)
	if err != nil || len(p.live) == 0 {
		t.Fatalf("the program has %d blocks: %v", len(p.live), err)
	}
	whole := func(r *pages.Region) ([]pages.Span, error) { return []pages.Span{{Start: r.Start, End: r.End}}, nil }
	p.Process = Process{Memory: memory, WordSize: 8, PageSize: uint64(os.Getpagesize()), Regions: regions, Written: whole}
	return p
}

func TestEveryBlockAndNoFreeOneIsFound(t *testing.T) {
	for seed, flags := range [][]string{nil, nil, nil, {"-static"}} {
		p := start(t, seed, flags...)
		heap, err := Read(p.Process)
		if err != nil {
			t.Fatalf("seed %d: %v", seed, err)
		}
		found := map[pages.Span]bool{}
		for _, b := range heap.Blocks {
			found[b] = true
		}
		for _, b := range p.live {
			if !found[b] {
				t.Fatalf("seed %d: the block %#x was not found", seed, b)
			}
			delete(found, b)
		}
		const ofTheLibrary = 12 // for its threads and its streams
		for b := range found {
			if len(found) > ofTheLibrary {
				t.Fatalf("seed %d: %d blocks were found that the program does not have, such as %#x; it was freed: %v", seed, len(found), b, slices.Contains(p.freed, b.Start))
			}
		}
		heap.Close()
	}
}

// damaged is memory with one word changed.
type damaged struct {
	io.ReaderAt
	address, value uint64
}

func (d damaged) ReadAt(into []byte, address int64) (int, error) {
	n, err := d.ReaderAt.ReadAt(into, address)
	if at := d.address - uint64(address); at < uint64(n) {
		for i := range uint64(8) {
			into[at+i] = byte(d.value >> (8 * i))
		}
	}
	return n, err
}

func TestAHeapThatDoesNotAddUpIsRefused(t *testing.T) {
	p := start(t, 1)
	small := p.live[slices.IndexFunc(p.live, func(b pages.Span) bool { return b.End-b.Start < 1000 })]
	large := p.live[slices.IndexFunc(p.live, func(b pages.Span) bool { return b.End-b.Start > 1<<20 && b.Start%4096 == 16 })]
	r := &reading{Process: p.Process, words: newWords(p.Memory, 8)}
	arenas, err := r.findArenas()
	if err != nil || len(arenas) < 2 {
		t.Fatalf("%d arenas: %v", len(arenas), err)
	}
	for want, damage := range map[string]damaged{
		"has no valid size":    {address: small.Start - 8, value: 1 << 40},
		"for large blocks":     {address: large.Start - 8},
		"inside the allocator": {address: arenas[1].start, value: 1},
		"no arena":             {address: r.fieldOf(arenas[1], nextField), value: arenas[1].start},
		"its sizes contradict": {address: r.fieldOf(arenas[0], systemBytesField), value: 1 << 40},
		"its heap at 0x":       {address: arenas[1].start&^(r.heapAlignment()-1) + 16, value: 1 << 40},
	} {
		process := p.Process
		damage.ReaderAt = p.Memory
		process.Memory = damage
		if _, err := Read(process); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want an error with %q", err, want)
		}
	}
}

// A Java heap has such words at the start of a page.
func TestASizeNearTheEndOfTheAddressSpaceEndsTheSearch(t *testing.T) {
	p := start(t, 1)
	large := p.live[slices.IndexFunc(p.live, func(b pages.Span) bool { return b.End-b.Start > 1<<20 && b.Start%4096 == 16 })]
	p.Memory = damaged{p.Memory, large.Start - 8, 3<<62 | isMapped}
	if _, err := Read(p.Process); err == nil || !strings.Contains(err.Error(), "for large blocks") {
		t.Errorf("got %v", err)
	}
}

// FuzzDamage changes a word near a block or an arena. Whatever is accepted has to be blocks in order.
func FuzzDamage(f *testing.F) {
	p := start(f, 2)
	arenas, _ := (&reading{Process: p.Process, words: newWords(p.Memory, 8)}).findArenas()
	places := slices.Clone(p.freed)
	for _, a := range arenas {
		places = append([]uint64{a.start, a.top + 256*8}, places...)
	}
	for i := range 40 {
		f.Add(uint16(i), int8(i%16-4), uint64(i*i*i), i%2 == 0)
	}
	f.Fuzz(func(t *testing.T, place uint16, words int8, value uint64, isRelative bool) {
		process, near := p.Process, places[int(place)%len(places)]
		if isRelative {
			value += near
		}
		process.Memory = damaged{p.Memory, near + uint64(8*int64(words)), value}
		heap, err := Read(process)
		if err != nil {
			return
		}
		defer heap.Close()
		for i, b := range heap.Blocks {
			if b.End <= b.Start || i > 0 && b.Start < heap.Blocks[i-1].End {
				t.Fatalf("block %d is %#x", i, b)
			}
		}
	})
}
