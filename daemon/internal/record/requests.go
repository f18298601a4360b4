package record

import (
	"context"
	"sync"
)

// requests let other goroutines have work done by the loop, which owns the heap.
type requests struct {
	mutex   sync.Mutex
	waiting []request
	ended   bool

	taken []request // the loop's own
}

type request struct {
	work func()
	done chan struct{}
}

// ask runs work on the loop, once that has read every event which was logged before now. If the
// recording ends first, work does not run. After an error it may still run, later.
func (l *Loop) ask(ctx context.Context, work func()) error {
	r, done := &l.live.requests, make(chan struct{})
	r.mutex.Lock()
	if r.ended {
		close(done)
	} else {
		r.waiting = append(r.waiting, request{work, done})
		l.client.Wake() // under the mutex, since the client is closed after the end
	}
	r.mutex.Unlock()
	select {
	case <-done:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

// takeRequests is called before a drain, and answerRequests after it.
func (r *requests) takeRequests() {
	r.mutex.Lock()
	defer r.mutex.Unlock()
	r.taken = append(r.taken, r.waiting...)
	r.waiting = nil
}

func (r *requests) answerRequests() {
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
