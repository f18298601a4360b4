package hook

import (
	"bytes"
	"slices"
	"testing"

	"pgregory.net/rapid"

	"nativehook/configs"
	"nativehook/internal/event"
	"nativehook/internal/formats/pb"
)

// A faultyWriter fills a 64-bit block as the clients before 6.0 do.
type faultyWriter []byte

func newFaultyWriter(size int) faultyWriter {
	block := make([]byte, size)
	le.PutUint32(block[8:], uint32(size-64))
	return block
}

func (w faultyWriter) put(record []byte) bool {
	at, read, need, data := le.Uint32(w), le.Uint32(w[4:]), uint32(len(record)+8), w[64:]
	if at+need > uint32(len(data)) {
		if read == 0 {
			return false
		}
		le.PutUint32(data[at:], wrapMark)
		at = 0
	}
	if at < read && at+need > read {
		return false
	}
	le.PutUint32(data[at:], uint32(copy(data[at+4:], record)))
	le.PutUint32(w, at+need-4)
	word(w, 56).Add(1)
	return true
}

func TestRingLosesNothingWhenTheReaderLags(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		w := newFaultyWriter(1024)
		ring, sent, received := newStockRing(w, 0), uint32(0), uint32(0)
		drain := func() {
			err := ring.drain(true, func(record []byte) error {
				if le.Uint32(record) != received {
					t.Fatalf("record %d came in place of %d", le.Uint32(record), received)
				}
				received++
				return nil
			})
			if err != nil || received != sent || ring.missing != 0 {
				t.Fatalf("%d of %d records came, %d are counted as missing; %v", received, sent, ring.missing, err)
			}
		}
		for _, size := range rapid.SliceOfN(rapid.IntRange(4, 232), 200, 400).Draw(t, "sizes") {
			record := le.AppendUint32(make([]byte, 0, size), sent)[:size]
			if !w.put(record) {
				if drain(); !w.put(record) {
					t.Fatal("an empty ring has no room")
				}
			}
			sent++
		}
		drain()
	})
}

func TestALostLapIsCounted(t *testing.T) {
	w := newFaultyWriter(1024)
	ring, ignore := newStockRing(w, 0), func([]byte) error { return nil }
	w.put(make([]byte, 800))
	_ = ring.drain(false, ignore)
	for _, size := range []int{200, 200, 200, 400, 396} { // the last two are over a quarter, and wrap again
		if !w.put(make([]byte, size)) {
			break
		}
	}
	if err := ring.drain(true, ignore); err != nil || ring.records+ring.missing != le.Uint32(w[56:]) || ring.missing == 0 {
		t.Errorf("%d read and %d missing, of %d; %v", ring.records, ring.missing, le.Uint32(w[56:]), err)
	}
}

// record41 is a 64-bit record of 4.1, from thread 7.
func record41(kind recordType, time, addr, size uint64, body ...byte) []byte {
	b := make([]byte, 48)
	for offset, value := range map[int]uint64{8: time, 16: addr, 24: size, 32: 7 << 32, 40: uint64(kind)} {
		le.PutUint64(b[offset:], value)
	}
	return append(b, body...)
}

func TestAFailedReallocFreesNothing(t *testing.T) {
	w := newFaultyWriter(1024)
	for _, record := range [][]byte{
		record41(freeRecord, 1, 0x10, 0), record41(mallocRecord, 1, 0, 1<<40), // failed
		record41(freeRecord, 2, 0x20, 0), record41(mallocRecord, 2, 0, 0), // to size 0
		record41(freeRecord, 3, 0x30, 0), record41(mallocRecord, 4, 0, 1<<40), // a free, then a failed malloc
	} {
		w.put(record)
	}
	var freed []uint64
	d := newStockDecoder(dialects[configs.Release41], &pb.NativeHookConfig{}, w, 0)
	d.handle = func(ev *event.Event) { freed = append(freed, ev.Addr) }
	if err := d.ring.drain(true, d.decode); err != nil || !slices.Equal(freed, []uint64{0x20, 0x30}) {
		t.Errorf("freed %#x; %v", freed, err)
	}
}

func TestDecodingAllocatesNothing(t *testing.T) {
	for _, fp := range []bool{false, true} {
		w, record, events := newFaultyWriter(4096), record41(mallocRecord, 1, 0x10, 8, bytes.Repeat([]byte{1}, 400)...), 0
		d := newStockDecoder(dialects[configs.Release41], &pb.NativeHookConfig{FpUnwind: fp}, w, 0)
		d.handle = func(*event.Event) { events++ }
		if allocations := testing.AllocsPerRun(99, func() { _, _ = w.put(record), d.ring.drain(false, d.decode) }); allocations != 0 || events != 100 {
			t.Errorf("fp %v: %v allocations for each of %d events", fp, allocations, events)
		}
	}
}

func FuzzStockRing(f *testing.F) {
	w := newFaultyWriter(1024)
	w.put(record41(mallocRecord, 1, 0x10, 8, bytes.Repeat([]byte{1}, 300)...))
	w.put(record41(tagRecord, 0, 0, 0, 'a', 0))
	w.put(make([]byte, 8))
	for mode := range uint8(24) {
		f.Add([]byte(w), mode)
	}
	f.Fuzz(func(t *testing.T, image []byte, mode uint8) {
		block, narrow := newFaultyWriter(1024), int(mode&1)
		d := newStockDecoder(dialects[configs.Release(mode/4%6+1)], &pb.NativeHookConfig{FpUnwind: mode&2 != 0, MaxStackDepth: 30}, block, narrow)
		d.handle = func(ev *event.Event) {
			if ev.Kind == 0 || len(ev.PCs) > maxAddresses || ev.Stack == event.Copy && len(ev.Regs) != []int{33, 16}[narrow] {
				t.Fatalf("a malformed event: %+v", ev)
			}
		}
		copy(block, image) // as a client can, header and all
		for range 2 {
			if _ = d.ring.drain(false, d.decode); d.ring.position != le.Uint32(block) {
				t.Fatalf("the reader is at %d, and the writer at %d", d.ring.position, le.Uint32(block))
			}
			le.PutUint32(block, le.Uint32(block[12:]))
		}
		_, _ = readGreeting(bytes.NewReader(image))
	})
}
