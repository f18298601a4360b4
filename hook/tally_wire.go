package hook

import (
	"sync/atomic"
	"unsafe"

	"nativehook/internal/event"
)

// This file mirrors client/src/tally.h, which explains the layouts.

const (
	gateOpen      = 1 << 63
	gateSideShift = 62
	gateDepth     = 1<<38 - 1

	tallyBooks  = 256
	tallyLeaves = 4096
	leafBits    = 9
	tallyBytes  = 0x1950000
)

type sharedAccount struct {
	allocated, live, liveAtHigh event.Amount
	moment, temporaries         uint64
}

type sharedBook struct {
	updates                                   atomic.Uint64
	tid, lastBlock, resizedBlock, resizedWord uint64
	sides                                     [2]bookSide
	_                                         [640 - 584]byte
}

type bookSide struct {
	sizes        [33]uint64
	unknownFrees uint64
}

type sharedTally struct {
	gate                         atomic.Uint64
	_                            [128 - 8]byte
	grain, lastBook, lastAccount atomic.Uint32
	_                            [largestPage - 140]byte

	spans   [tallyLeaves]atomic.Uint64
	changed [2][event.MaxAccounts / 64]uint64
	books   [tallyBooks]sharedBook
	_       [0xc000]byte

	_        [1 << 17]uint64 // the index
	accounts [2][event.MaxAccounts]sharedAccount
	leaves   [tallyLeaves][1 << leafBits]uint64
}

var _ [tallyBytes]byte = [unsafe.Sizeof(sharedTally{})]byte{}

// blockOf takes a block's word, and its address but for the bits that the word has.
func blockOf(word, near uint64) event.CountedBlock {
	return event.CountedBlock{Addr: near&^0xff | word>>24&0xff, Size: uint32(word >> 32), Account: uint32(uint16(word))}
}
