package daemon

import (
	"context"
	"encoding/binary"
	"runtime"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"
	"time"
	"unsafe"

	"nativehook/internal/testing/testkit"
)

// A fakeTally writes the tally by hand, as the thread with book 1. It lies at the end of the shared file.
type fakeTally struct {
	*fakeNative
	tally []byte
}

const (
	wireAccount, wireMark = 31, 21

	tallyBytes, tallyGrain, tallyLastAccount   = 0x1950000, 128, 136
	tallySpans, tallyChanged, tallyFirstBook   = 0x10000, 0x18000, 0x1c000 + 640
	tallyAccounts, tallySideBytes, tallyLeaves = 0x150000, 0x400000, 0x950000
)

func (rig *nativeRig) connectWithTally(t testing.TB) fakeTally {
	if strconv.IntSize == 32 {
		testkit.Skip(t, testkit.OtherMachine, "a 32-bit build keeps no tally")
	}
	c := rig.connect(t)
	fake := fakeTally{c, c.memory[len(c.memory)-tallyBytes:]}
	fake.at(tallyGrain).Store(3 | 1<<32) // and one book
	fake.at(tallyLastAccount).Store(63)
	fake.at(tallyFirstBook + 8).Store(7)
	return fake
}

func (c fakeTally) at(offset uint64) *atomic.Uint64 {
	return (*atomic.Uint64)(unsafe.Pointer(&c.tally[offset]))
}

// beginUpdate returns the side that it is to count on.
func (c fakeTally) beginUpdate() uint64 {
	c.at(tallyFirstBook).Add(1)
	return c.at(0).Load() >> 62 & 1
}

// endUpdate counts a block, whose address is below 4096.
func (c fakeTally) endUpdate(side, account, addr, size uint64) {
	for i, value := range []uint64{1, size, 1, size} {
		c.at(tallyAccounts + side*tallySideBytes + 64*account + 8*uint64(i)).Add(value)
	}
	c.at(tallyChanged + side*0x2000).Or(1 << account)
	c.at(tallySpans).Store(1)
	c.at(tallyLeaves + addr).Store(size<<32 | addr%256<<24 | 1<<16 | account)
	c.at(tallyFirstBook).Add(1)
}

func (c fakeTally) open(account uint64) { c.write(wireAccount, 4, account, 0) }

func (c fakeTally) close() { c.at(0).And(1<<63 - 1) }

// awaitRoundAfter returns once the daemon has turned the client to the other side.
func (c fakeTally) awaitRoundAfter(rig *nativeRig, side uint64) {
	for c.at(0).Load()>>62&1 == side {
		rig.wake()
		time.Sleep(time.Millisecond)
	}
}

func TestARoundWaitsForAnUpdateThatIsUnderWay(t *testing.T) {
	rig := newNativeRig(t)
	c := rig.connectWithTally(t)
	c.open(1)
	side := c.beginUpdate()
	c.awaitRoundAfter(rig, side)
	c.close()
	c.write(wireFree, 16) // as another thread can, once this one has returned the block
	c.write(wireMalloc, 4, 32, 5)
	rig.wake()
	time.Sleep(20 * time.Millisecond) // in which a daemon that did not wait would read on
	c.endUpdate(side, 1, 16, 100)
	c.exit()
	if got := rig.finish(t)[0]; got.Lost != 0 || got.Heap.Allocations != 2 || got.Heap.LiveBytes != 5 || got.Heap.PeakBytes != 100 {
		t.Errorf("got %+v, want 2 allocations, a peak of 100 and 5 bytes live", got)
	}
}

func TestAThreadThatNeverEndsItsUpdate(t *testing.T) {
	for ending, wantLost := range map[string]uint64{"dies": 0, "is stopped": 1} {
		rig := newNativeRig(t)
		c := rig.connectWithTally(t)
		c.open(1)
		c.endUpdate(c.beginUpdate(), 1, 16, 100)
		c.beginUpdate()
		if ending == "dies" {
			c.exit()
		} else {
			defer c.exit()
			if _, err := rig.mark(context.Background(), 0, "now"); err == nil || !strings.Contains(err.Error(), "stands still inside an allocation") {
				t.Errorf("a mark gave %v", err)
			}
		}
		if got := rig.finish(t)[0]; got.Lost != wantLost || got.Heap.LiveBytes != 100 {
			t.Errorf("it %s: got %+v, want %d lost and 100 bytes live", ending, got, wantLost)
		}
	}
}

func TestCountsOfAnUnopenedAccountEndOnlyThatProcess(t *testing.T) {
	rig := newNativeRig(t)
	liar, honest := rig.connectWithTally(t), rig.connectWithTally(t)
	liar.open(1)
	honest.open(2)
	for _, c := range []fakeTally{liar, honest} {
		c.endUpdate(c.beginUpdate(), 2, 16, 100)
		c.exit()
	}
	got := rig.finish(t)
	if got[0].Lost == 0 || got[0].Heap.LiveBytes != 0 || got[1].Lost != 0 || got[1].Heap.LiveBytes != 100 || !strings.Contains(rig.warnings, "account 2 was never opened") {
		t.Errorf("%+v, with warnings %q", got, rig.warnings)
	}
}

func TestATallyTakesNoneOfOurHeap(t *testing.T) {
	rig := newNativeRig(t)
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	rig.connectWithTally(t).exit()
	runtime.ReadMemStats(&after)
	rig.finish(t)
	if bytes := after.TotalAlloc - before.TotalAlloc; bytes > tallyBytes/4 {
		t.Errorf("a handshake allocates %d bytes", bytes)
	}
}

// FuzzTally takes its input as words to write over a sound tally: a part, a place in it, and a value.
func FuzzTally(f *testing.F) {
	parts := []uint64{0, tallyGrain, tallySpans, tallyChanged, tallyFirstBook, tallyAccounts, tallyAccounts + tallySideBytes, tallyLeaves}
	for part := range parts {
		f.Add(binary.LittleEndian.AppendUint64([]byte{byte(part), 0}, 1<<64-1))
		f.Add(binary.LittleEndian.AppendUint64([]byte{byte(part), 3}, 1<<32|16<<24|1))
		f.Add(binary.LittleEndian.AppendUint64([]byte{byte(part), 11}, 1<<63))
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		rig := newNativeRig(t)
		c := rig.connectWithTally(t)
		c.open(1)
		c.endUpdate(c.beginUpdate(), 1, 16, 100)
		for ; len(data) >= 10; data = data[10:] {
			c.at(parts[int(data[0])%len(parts)] + 8*uint64(data[1])).Store(binary.LittleEndian.Uint64(data[2:]))
		}
		c.write(wireMark, 4, 0, 0)
		c.write(wireFree, 16)
		c.exit()
		got := rig.finish(t)
		if heap := got[0].Heap; !got[0].Ended || heap.LiveBytes > heap.PeakBytes || heap.PeakBytes > heap.AllocatedBytes || strings.Contains(rig.warnings, "nativehook failed") {
			t.Errorf("%+v, with warnings %q", got, rig.warnings)
		}
	})
}
