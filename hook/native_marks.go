package hook

import (
	"sync"

	"nativehook/internal/event"
)

// borrowedMarks are those that other processes have set, each with where this ring stood then.
type borrowedMarks struct {
	mutex   sync.Mutex
	waiting []borrowedMark
}

type borrowedMark struct {
	position uint32
	name     string
}

// InsertMark makes a BorrowedMark event follow all that has been logged so far. Any goroutine may call it.
func (n *Native) InsertMark(name string) {
	n.EndTally() // which cannot tell when a block was made
	n.borrowed.mutex.Lock()
	n.borrowed.waiting = append(n.borrowed.waiting, borrowedMark{n.header.head.Load(), name})
	n.borrowed.mutex.Unlock()
	n.Wake()
}

func (b *borrowedMarks) first() (borrowedMark, bool) {
	b.mutex.Lock()
	defer b.mutex.Unlock()
	if len(b.waiting) == 0 {
		return borrowedMark{}, false
	}
	return b.waiting[0], true
}

func (b *borrowedMarks) dropFirst() {
	b.mutex.Lock()
	defer b.mutex.Unlock()
	b.waiting = b.waiting[1:]
}

// drainWithMarks takes a head that was read before the marks are looked at. So it passes no
// mark that was inserted before that, and any later one lies at or beyond it.
func (n *Native) drainWithMarks(head uint32, handle func(*event.Event)) error {
	for mark, isWaiting := n.borrowed.first(); isWaiting; mark, isWaiting = n.borrowed.first() {
		if isBefore(n.tail, mark.position) {
			if err := n.drainTo(mark.position, handle); err != nil || n.tail != mark.position {
				return err
			}
		}
		if !n.takeOverTally(n.header.head.Load(), handle) {
			return nil
		}
		n.borrowed.dropFirst()
		handle(&event.Event{Kind: event.BorrowedMark, Text: []byte(mark.name)})
		if isBefore(head, n.tail) {
			head = n.tail
		}
	}
	return n.drainTo(head, handle)
}
