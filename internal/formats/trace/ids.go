package trace

import (
	"slices"
	"sort"
)

// An idTable holds what a file defines under ids that count from 1. It can forget the entries of
// processes that have ended, so that a follower does not grow with their number.
type idTable[T any] struct {
	stretches []stretch[T] // ascending; forgotten ones leave gaps
	before    uint64       // how many ids precede latest
	latest    []T          // nobody owns these yet
}

// A stretch is entries in a row that only one process refers to. Without an owner it stays for good.
type stretch[T any] struct {
	before  uint64
	entries []T
	owner   *book
}

func (s *stretch[T]) lastID() uint64 { return s.before + uint64(len(s.entries)) }

// nextID returns the id that the next entry gets.
func (n *idTable[T]) nextID() uint64 { return n.before + uint64(len(n.latest)) + 1 }

func (n *idTable[T]) add(entry T) { n.latest = append(n.latest, entry) }

// find returns nil for an id that is not defined, or no longer.
func (n *idTable[T]) find(id uint64) *T {
	if i := id - n.before - 1; i < uint64(len(n.latest)) {
		return &n.latest[i]
	}
	i := sort.Search(len(n.stretches), func(i int) bool { return n.stretches[i].lastID() >= id })
	if i == len(n.stretches) || id <= n.stretches[i].before {
		return nil
	}
	return &n.stretches[i].entries[id-n.stretches[i].before-1]
}

// giveLatestTo takes the owner of the entries that were added since the last call, or nil.
func (n *idTable[T]) giveLatestTo(owner *book) {
	if len(n.latest) == 0 {
		return
	}
	last := len(n.stretches) - 1
	if last < 0 || n.stretches[last].owner != owner || n.stretches[last].lastID() != n.before {
		n.stretches = append(n.stretches, stretch[T]{before: n.before, owner: owner})
		last++
	}
	n.stretches[last].entries = append(n.stretches[last].entries, n.latest...)
	n.before += uint64(len(n.latest))
	n.latest = n.latest[:0]
}

func (n *idTable[T]) forget(isClosed func(*book) bool) {
	n.stretches = slices.DeleteFunc(n.stretches, func(s stretch[T]) bool { return s.owner != nil && isClosed(s.owner) })
}

// idTables are those that grow with the processes of a file.
type idTables struct {
	frames idTable[uint32]
	nodes  idTable[ownNode]
	sites  idTable[ownSite]
}

type ownNode struct{ node, depth uint32 }

type ownSite struct{ book, account uint32 } // the book's serial number

// endBatch takes the process that the batch's latest site was for, or nil. It is only for a follower, which
// can rely on this build's writer: no batch mixes the definitions of two processes, and no process uses another's.
func (d *idTables) endBatch(owner *book) {
	d.frames.giveLatestTo(owner)
	d.nodes.giveLatestTo(owner)
	d.sites.giveLatestTo(owner)
}

func (d *idTables) forget(isClosed func(*book) bool) {
	d.frames.forget(isClosed)
	d.nodes.forget(isClosed)
	d.sites.forget(isClosed)
}
