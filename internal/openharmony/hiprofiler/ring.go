package hiprofiler

import (
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"os"
	"sync/atomic"
	"time"
	"unsafe"

	"github.com/edsrzf/mmap-go"
	"golang.org/x/sys/unix"
	"google.golang.org/protobuf/encoding/protowire"

	"nativehook/writer"
)

const (
	wrapMarker = 0xFFFFFFFF
	// slack is a record's length, and room for a marker after it.
	slack = 8
	// prefixRoom is more than a ProfilerPluginData needs around its data.
	prefixRoom = 64
	stallLimit = 10 * time.Second
)

// A Ring is a writer.Sink into the shared memory that hiprofilerd copies to its trace.
type Ring struct {
	mapping     mmap.MMap
	data        []byte
	write, read *atomic.Uint32
	next        uint32 // our own copy of write
	wake        int
}

// ReceiveRing takes the two descriptors that follow a create command with this buffer size.
func (l *Link) ReceiveRing(size uint32) (*Ring, error) {
	memory, err := l.receiveDescriptor()
	if err != nil {
		return nil, err
	}
	file := os.NewFile(uintptr(memory), "ring")
	defer file.Close()
	r := new(Ring)
	r.wake, err = l.receiveDescriptor()
	if err != nil {
		return nil, err
	}
	if err := r.open(file, size); err != nil {
		_ = r.Close()
		return nil, fmt.Errorf("hiprofilerd's ring of %d bytes: %w", size, err)
	}
	return r, nil
}

func (r *Ring) open(memory *os.File, size uint32) error {
	// A device's policy refuses stat of a memfd. Ashmem may refuse the seek, but a mapping beyond its end fails by itself.
	length, err := memory.Seek(0, io.SeekEnd)
	isShort := err == nil && length < int64(size)
	if size < 4096 || isShort {
		return errors.New("its memory is too small")
	}
	r.mapping, err = mmap.MapRegion(memory, int(size), mmap.RDWR, 0, 0)
	if err != nil {
		return err
	}
	// The header holds a mutex, so its length follows hiprofilerd's word size.
	header := size - binary.LittleEndian.Uint32(r.mapping[8:])
	if header != 44 && header != 64 {
		return fmt.Errorf("a header of %d bytes is unknown", header)
	}
	r.data = r.mapping[header:]
	r.write = (*atomic.Uint32)(unsafe.Pointer(&r.mapping[0]))
	r.read = (*atomic.Uint32)(unsafe.Pointer(&r.mapping[4]))
	r.next = r.write.Load()
	if r.next > uint32(len(r.data))-4 {
		return errors.New("its write offset is outside it")
	}
	return nil
}

// WriteRecord implements writer.Sink. hiprofilerd writes the config record itself. A batch
// is cut between its fields, into records that always fit an empty ring.
func (r *Ring) WriteRecord(name string, batch []byte) error {
	most := len(r.data)/2 - slack - prefixRoom
	for name != writer.ConfigRecord && len(batch) > 0 {
		length := len(batch)
		if length > most {
			length = wholeFields(batch, most)
		}
		if length == 0 {
			return errors.New("a message is larger than half of hiprofilerd's ring; give the request's buffers more pages")
		}
		if err := r.put(writer.AppendRecordPrefix(make([]byte, 0, prefixRoom), name, length), batch[:length]); err != nil {
			return err
		}
		batch = batch[length:]
	}
	return nil
}

// wholeFields returns the length of the leading fields that fit in a limit.
func wholeFields(message []byte, limit int) (length int) {
	for {
		_, _, n := protowire.ConsumeField(message[length:])
		if n < 0 || length+n > limit {
			return length
		}
		length += n
	}
}

func (r *Ring) put(prefix, data []byte) error {
	length := uint32(len(prefix) + len(data))
	at, err := r.reserve(length + slack)
	if err != nil {
		return err
	}
	binary.LittleEndian.PutUint32(r.data[at:], length)
	copy(r.data[at+4:], prefix)
	copy(r.data[at+4+uint32(len(prefix)):], data)
	r.next = at + 4 + length
	r.write.Store(r.next)
	r.wakeReader()
	return nil
}

// reserve waits for room. The reader takes only so much for each wake-up, so it is woken again and again.
func (r *Ring) reserve(room uint32) (uint32, error) {
	for last, moved := r.read.Load(), time.Now(); time.Since(moved) < stallLimit; time.Sleep(time.Millisecond) {
		switch read, end := r.read.Load(), r.next+room; {
		case read > uint32(len(r.data)):
			return 0, errors.New("hiprofilerd's read offset is outside its ring")
		case read > r.next && end <= read, read <= r.next && end <= uint32(len(r.data)):
			return r.next, nil
		case read <= r.next && room <= read:
			binary.LittleEndian.PutUint32(r.data[r.next:], wrapMarker)
			return 0, nil
		case read != last:
			last, moved = read, time.Now()
		}
		r.wakeReader()
	}
	return 0, fmt.Errorf("hiprofilerd has not read its ring for %v", stallLimit)
}

func (r *Ring) wakeReader() {
	_, _ = unix.Write(r.wake, binary.NativeEndian.AppendUint64(nil, 1)) // it fails only with wake-ups pending
}

// Close implements writer.Sink.
func (r *Ring) Close() (err error) {
	if r.mapping != nil {
		err = r.mapping.Unmap()
	}
	return errors.Join(err, unix.Close(r.wake))
}
