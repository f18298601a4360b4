package hiprofiler

import (
	"bytes"
	"encoding/binary"
	"os"
	"runtime"
	"testing"

	"golang.org/x/sys/unix"
	"google.golang.org/protobuf/encoding/protowire"
	"pgregory.net/rapid"

	"nativehook/writer"
)

func smallRing(t rapid.TB, header uint32) *Ring {
	const size = 4096
	memory, _ := unix.MemfdCreate("ring", unix.MFD_CLOEXEC)
	file := os.NewFile(uintptr(memory), "ring")
	defer file.Close()
	_ = unix.Ftruncate(memory, size)
	_, _ = unix.Pwrite(memory, binary.LittleEndian.AppendUint32(nil, size-header), 8)
	r := new(Ring)
	r.wake, _ = unix.Eventfd(0, unix.EFD_CLOEXEC|unix.EFD_NONBLOCK)
	if err := r.open(file, size); err != nil {
		t.Fatal(err)
	}
	return r
}

func field(length int, fill byte) []byte {
	return protowire.AppendBytes([]byte{1<<3 | 2}, bytes.Repeat([]byte{fill}, length))
}

// dataOf returns a record's last field.
func dataOf(record []byte) []byte {
	for {
		number, _, n := protowire.ConsumeField(record)
		if number == 3 || n < 0 {
			data, _ := protowire.ConsumeBytes(record[1:])
			return data
		}
		record = record[n:]
	}
}

func TestABatchOfAnySizeArrivesWhole(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		r := smallRing(t, rapid.SampledFrom([]uint32{44, 64}).Draw(t, "header"))
		defer r.Close()
		var sent, received []byte
		for i, length := range rapid.SliceOfN(rapid.IntRange(0, 1900), 10, 30).Draw(t, "lengths") {
			sent = append(sent, field(length, byte(i))...)
		}
		done := make(chan error, 1)
		go func() { done <- r.WriteRecord(writer.DataRecord, sent) }()
		for ; len(done) == 0 || r.read.Load() != r.write.Load(); runtime.Gosched() {
			if at := r.read.Load(); at != r.write.Load() {
				if binary.LittleEndian.Uint32(r.data[at:]) == wrapMarker {
					at = 0
				}
				end := at + 4 + binary.LittleEndian.Uint32(r.data[at:])
				received = append(received, dataOf(r.data[at+4:end])...)
				r.read.Store(end)
			}
		}
		if err := <-done; err != nil || !bytes.Equal(sent, received) {
			t.Fatalf("%v: sent %d bytes, and received %d or other ones", err, len(sent), len(received))
		}
	})
}

func TestWhatCannotBeWrittenIsAnError(t *testing.T) {
	r := smallRing(t, 64)
	defer r.Close()
	if r.WriteRecord(writer.DataRecord, field(2100, 0)) == nil {
		t.Error("a message of more than half the ring was taken")
	}
	if r.read.Store(5000); r.WriteRecord(writer.DataRecord, field(1, 0)) == nil {
		t.Error("a read offset outside the ring was trusted")
	}
}
