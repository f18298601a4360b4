package record

import (
	"sync"
	"time"
)

// requests let other goroutines have work done by the loop, which owns the heap.
type requests struct {
	mutex   sync.Mutex
	waiting []request
	ended   bool

	taken []request // the loop's own
}

type request struct {
	work   func()
	done   chan struct{}
	madeAt time.Time
}

// add returns a channel that is closed when the work is done, or never will be.
func (r *requests) add(work, wake func()) <-chan struct{} {
	done := make(chan struct{})
	r.mutex.Lock()
	defer r.mutex.Unlock()
	if r.ended {
		close(done)
		return done
	}
	r.waiting = append(r.waiting, request{work, done, time.Now()})
	wake() // under the mutex, since the client is closed after the end
	return done
}

// take is called before a drain, and answer after it.
func (r *requests) take() {
	r.mutex.Lock()
	defer r.mutex.Unlock()
	r.taken = append(r.taken, r.waiting...)
	r.waiting = nil
}

// areOverdue reports that a request has waited long enough for a thread that holds the drain up.
func (r *requests) areOverdue() bool {
	const patience = 500 * time.Millisecond
	return len(r.taken) > 0 && time.Since(r.taken[0].madeAt) > patience
}

func (r *requests) answer() {
	for ; len(r.taken) > 0; r.taken = r.taken[1:] {
		r.taken[0].work()
		close(r.taken[0].done)
	}
}

// end lets go of all who wait, and of all who ask later.
func (r *requests) end() {
	r.mutex.Lock()
	defer r.mutex.Unlock()
	for _, unanswered := range append(r.taken, r.waiting...) {
		close(unanswered.done)
	}
	r.taken = nil
	r.waiting = nil
	r.ended = true
}
