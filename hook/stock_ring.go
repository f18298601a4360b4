package hook

import (
	"errors"
	"fmt"
	"sync/atomic"
	"unsafe"
)

// ringLayouts has the offsets in the shared block's header, for 64-bit and 32-bit clients.
var ringLayouts = [2]struct{ mutex, written, data int }{{16, 56, 64}, {12, 36, 44}}

const (
	capacityAt = 8 // in the header
	wrapMark   = 0xffffffff
)

// A stockRing reads a queue of pieces, each a length and a record, with nothing aligned.
type stockRing struct {
	write, read, written *atomic.Uint32
	data                 []byte
	position, end        uint32 // end is the write offset that this drain stops at
	records              uint32
	missing              uint32
}

func word(block []byte, offset int) *atomic.Uint32 {
	return (*atomic.Uint32)(unsafe.Pointer(&block[offset]))
}

func newStockRing(block []byte, narrow int) stockRing {
	at := ringLayouts[narrow]
	return stockRing{
		write: word(block, 0), read: word(block, 4), written: word(block, at.written),
		data: block[at.data:][:le.Uint32(block[capacityAt:])], position: word(block, 4).Load(),
	}
}

// piece returns the record at a position, and the position after it.
func (r *stockRing) piece(position uint32) (record []byte, next uint32, ok bool) {
	capacity := uint32(len(r.data))
	if position > capacity-4 {
		return nil, 0, false
	}
	length := le.Uint32(r.data[position:])
	if length == wrapMark {
		position, length = 0, le.Uint32(r.data)
	}
	position += 4
	if length > capacity-position {
		return nil, 0, false
	}
	return r.data[position : position+length], position + length, true
}

// peek returns the record after the one that is being decoded, if it is there.
func (r *stockRing) peek() []byte {
	if r.position == r.end && r.position == r.write.Load() {
		return nil
	}
	record, _, _ := r.piece(r.position)
	return record
}

// release gives the client the room before our position. Before 6.0 the client wraps a
// second time, over a whole unread lap, if the read offset is within a record of the
// end. So it is never shown more than three quarters.
func (r *stockRing) release() { r.read.Store(min(r.position, uint32(len(r.data))/4*3)) }

// drain decodes what has been written so far. With last, the client writes no more.
func (r *stockRing) drain(last bool, decode func(record []byte) error) error {
	written := r.written.Load()
	r.end = r.write.Load()
	defer r.release()
	if err := r.readPieces(decode); err != nil {
		r.position = r.end // a blocked client must not wait for ever
		return err
	}
	behind := int32(written - r.records)
	if !last {
		behind-- // one may be counted and not yet published
	}
	r.missing = max(r.missing, uint32(max(behind, 0)))
	return nil
}

func (r *stockRing) readPieces(decode func(record []byte) error) error {
	for taken, released := 0, 0; r.position != r.end; {
		at := r.position
		record, next, ok := r.piece(at)
		if !ok {
			return fmt.Errorf("the piece at offset %d does not fit in a ring of %d bytes", at, len(r.data))
		}
		taken += 4 + len(record)
		if taken > len(r.data) {
			return errors.New("the ring's pieces never reach its write offset")
		}
		r.position = next
		r.records++
		if err := decode(record); err != nil {
			return fmt.Errorf("at offset %d of the ring: %w", at, err)
		}
		if taken-released > len(r.data)/32 { // not after each, since the client reads this cache line
			released = taken
			r.release()
		}
	}
	return nil
}
