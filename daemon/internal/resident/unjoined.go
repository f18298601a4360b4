package resident

import (
	"cmp"
	"encoding/binary"
	"maps"
	"os"
	"slices"
	"strings"

	"nativehook/daemon/internal/feature"
	"nativehook/internal/event"
	"nativehook/internal/linux/procfs"
	"nativehook/internal/stacks"
	"nativehook/internal/text/names"
)

// Unjoined is a feature that names the threads which have ended and were never joined. Each keeps its stack.
type Unjoined struct {
	feature.Idle
	feature.Parts
	threads map[uint64]joinable // by descriptor
	memory  *os.File            // opened on first use
}

type joinable struct {
	// balance is how often a descriptor has been given out, less how often it came back. A thread
	// can detach itself before its maker has said that it is there.
	balance int
	madeBy  stacks.ID
}

const mostJoinable = 1 << 16

// NewUnjoined returns the feature.
func NewUnjoined(parts feature.Parts) *Unjoined {
	return &Unjoined{Parts: parts, threads: map[uint64]joinable{}}
}

// Observe implements feature.Feature.
func (u *Unjoined) Observe(ev *event.Event) {
	switch ev.Kind {
	case event.Joinable:
		descriptor := ev.Addr
		if ev.Size != 0 {
			descriptor = u.wordAt(ev.Addr)
		}
		u.set(descriptor, joinable{u.threads[descriptor].balance + 1, stacks.ID(ev.StackID)})
	case event.Joined:
		u.set(ev.Addr, joinable{u.threads[ev.Addr].balance - 1, u.threads[ev.Addr].madeBy})
	case event.Exiting:
		u.Stop()
	}
}

// read leaves zeros where the memory cannot be read.
func (u *Unjoined) read(address uint64, into []byte) {
	if u.memory == nil {
		u.memory, _ = u.Subject.OpenMemory()
	}
	got, _ := u.memory.ReadAt(into, int64(address)) // a nil file is fine
	clear(into[got:])
}

func (u *Unjoined) wordAt(address uint64) uint64 {
	var word [8]byte
	u.read(address, word[:u.Subject.Arch.WordSize])
	return binary.LittleEndian.Uint64(word[:])
}

// Finish implements feature.Feature.
func (u *Unjoined) Finish() { _ = u.memory.Close() }

func (u *Unjoined) set(descriptor uint64, thread joinable) {
	delete(u.threads, descriptor)
	if thread.balance != 0 && len(u.threads) < mostJoinable {
		u.threads[descriptor] = thread
	}
}

// Stop notes the stacks that have made most of them. A few are no leak worth a word: a program may be about to join those.
func (u *Unjoined) Stop() {
	const fewest, mostNotes = 4, 3
	counts, unmatched := u.countEnded()
	clear(u.threads)
	makers := slices.SortedFunc(maps.Keys(counts), func(a, b stacks.ID) int { return cmp.Or(counts[b]-counts[a], cmp.Compare(a, b)) })
	for _, stack := range makers[:min(len(makers), mostNotes)] {
		if count := counts[stack] - unmatched; count >= fewest {
			u.Subject.Notef("%s has %d threads that ended and were never joined, and so keep their stacks; join or detach them. They were made by %s",
				u.Subject, count, u.describe(stack))
		}
	}
}

// countEnded goes by the C library's descriptor of each thread, which holds its number until it ends. It also
// counts the joins that match no thread: a descriptor that was read too late has left another with a false balance.
func (u *Unjoined) countEnded() (counts map[stacks.ID]int, unmatched int) {
	if len(u.threads) == 0 {
		return nil, 0
	}
	running := map[uint32]bool{}
	for _, tid := range procfs.IDs(procfs.Path(u.Subject.PID, "task")) {
		running[procfs.InnerTID(tid)] = true
	}
	delete(running, 0)
	counts, descriptor := map[stacks.ID]int{}, make([]byte, 1024)
	for address, thread := range u.threads {
		if thread.balance < 0 {
			unmatched -= thread.balance
			continue
		}
		u.read(address, descriptor)
		isRunning := !slices.ContainsFunc(descriptor, func(b byte) bool { return b != 0 }) // nothing is known of it
		for word := range slices.Chunk(descriptor, 4) {
			isRunning = isRunning || running[binary.LittleEndian.Uint32(word)]
		}
		if !isRunning {
			counts[thread.madeBy] += thread.balance
		}
	}
	return counts, unmatched
}

func (u *Unjoined) describe(stack stacks.ID) string {
	const mostFrames = 4
	code := u.Frames.Table()
	ids, _ := code.Stacks.Frames(stack, nil)
	var calls []string
	for _, id := range ids[:min(len(ids), mostFrames)] {
		name := code.Frames[id].Name()
		calls = append(calls, names.Short(name.Function()))
		if name.Symbol == "main" {
			break
		}
	}
	return strings.Join(calls, " < ")
}
