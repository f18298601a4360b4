package glibcheap

import (
	"encoding/binary"
	"io"
	"slices"
)

const smallestWindow, largestWindow = 4 << 10, 256 << 10

// words reads a process's memory through a window, which widens while the reads go steadily upwards.
type words struct {
	memory io.ReaderAt
	word   uint64 // its size
	base   uint64
	window []byte
}

func newWords(memory io.ReaderAt, wordSize int) words {
	return words{memory: memory, word: uint64(wordSize)}
}

// at returns the word that holds an address, or 0 if it cannot be read.
func (w *words) at(address uint64) uint64 {
	address &^= w.word - 1
	if address-w.base >= uint64(len(w.window)) {
		w.moveTo(address)
	}
	if w.word == 4 {
		return uint64(binary.LittleEndian.Uint32(w.window[address-w.base:]))
	}
	return binary.LittleEndian.Uint64(w.window[address-w.base:])
}

// bytesAt returns the value of so many bytes within one word.
func (w *words) bytesAt(address, count uint64) uint64 {
	return w.at(address) >> (8 * (address % w.word)) & (1<<(8*count) - 1)
}

func (w *words) moveTo(address uint64) {
	size := smallestWindow
	if address-w.base < uint64(len(w.window))+smallestWindow {
		size = min(2*max(len(w.window), smallestWindow), largestWindow)
	}
	w.base = address &^ (smallestWindow - 1)
	w.window = slices.Grow(w.window[:0], size)[:size]
	got, _ := w.memory.ReadAt(w.window, int64(w.base))
	if got < smallestWindow {
		clear(w.window[got:smallestWindow])
	}
	w.window = w.window[:max(got&^(smallestWindow-1), smallestWindow)]
}

// alignUp rounds to a power of two.
func alignUp(n, alignment uint64) uint64 { return (n + alignment - 1) &^ (alignment - 1) }
