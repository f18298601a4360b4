package hook

import (
	"runtime"
	"slices"
	"sync"
	"sync/atomic"
	"time"
)

// A bell is the word in a ring by which a client wakes the daemon. It is 1 while the daemon
// sleeps; the client clears it and wakes its futex.
//
// To wait on a futex takes an operating system thread, which counts against the same limit on
// processes as the program's own. So a loop sleeps on a channel, and one watcher waits for many bells.
type bell struct {
	word    *atomic.Uint32
	rung    chan struct{}
	timer   *time.Timer
	watcher *watcher // nil while none has the bell; guarded by watchers.Mutex
}

func newBell(word *atomic.Uint32) *bell {
	return &bell{word: word, rung: make(chan struct{}, 1), timer: time.NewTimer(0)}
}

const (
	// Where the kernel cannot wait for many futexes, a few bells get a thread each, and the others are polled.
	mostOwnThreads = 4
	pollInterval   = 5 * time.Millisecond
)

var ownThreads = make(chan struct{}, mostOwnThreads)

// wait sleeps until the bell is rung, or at most for the timeout. It may end early.
func (b *bell) wait(timeout time.Duration) {
	if !canWaitForAny() {
		b.waitWithoutWatcher(timeout)
		return
	}
	b.watch()
	b.sleep(timeout)
}

func (b *bell) waitWithoutWatcher(timeout time.Duration) {
	select {
	case ownThreads <- struct{}{}:
		futexWait(b.word, timeout)
		<-ownThreads
	default:
		for ; timeout > 0 && b.word.Load() == 1; timeout -= pollInterval {
			b.sleep(min(timeout, pollInterval))
		}
	}
}

func (b *bell) sleep(timeout time.Duration) {
	if b.word.Load() != 1 {
		return
	}
	b.timer.Reset(timeout)
	select {
	case <-b.rung:
		b.timer.Stop()
	case <-b.timer.C:
	}
}

// ring ends a wait from within the daemon.
func (b *bell) ring() {
	b.notify()
	if b.word.Swap(0) == 1 {
		futexWake(b.word, 2) // the loop itself, and perhaps a watcher
	}
}

func (b *bell) notify() {
	select {
	case b.rung <- struct{}{}:
	default:
	}
}

// A watcher is a goroutine that waits for the futexes of many bells. It keeps a bell until that is
// rung, so a loop that wakes only by its timer costs it nothing. It ends when it has no bell left.
type watcher struct {
	bells     []*bell
	unchanged atomic.Uint32 // a futex that is cleared when bells changes
}

var watchers struct {
	sync.Mutex
	all []*watcher
}

func (b *bell) watch() {
	watchers.Lock()
	defer watchers.Unlock()
	if b.watcher != nil {
		return
	}
	hasRoom := func(w *watcher) bool { return len(w.bells) < mostFutexWaiters-1 }
	if i := slices.IndexFunc(watchers.all, hasRoom); i >= 0 {
		b.watcher = watchers.all[i]
	} else {
		b.watcher = new(watcher)
		watchers.all = append(watchers.all, b.watcher)
		go b.watcher.run()
	}
	b.watcher.bells = append(b.watcher.bells, b)
	b.watcher.interrupt()
}

// unwatch has to be called before the bell's memory is unmapped.
func (b *bell) unwatch() {
	watchers.Lock()
	defer watchers.Unlock()
	if w := b.watcher; w != nil {
		w.bells = slices.DeleteFunc(w.bells, func(other *bell) bool { return other == b })
		b.watcher = nil
		w.interrupt()
	}
}

func (w *watcher) interrupt() {
	if w.unchanged.Swap(0) == 1 {
		futexWake(&w.unchanged, 1)
	}
}

func (w *watcher) run() {
	var waiters []futexWaiter
	var watched []*bell
	var woken *bell
	for {
		watched = w.update(woken, watched[:0])
		if len(watched) == 0 {
			return
		}
		waiters = waiters[:0]
		for _, b := range watched {
			waiters = append(waiters, waiterFor(b.word))
		}
		waiters = append(waiters, waiterFor(&w.unchanged))
		runtime.Gosched() // a loop that was just notified runs on this thread, and need not wait for another

		woken = nil
		if i := futexWaitAny(waiters); i >= 0 && i < len(watched) {
			woken = watched[i]
		}
	}
}

// update notifies and drops the bells that have been rung, and appends the others to a list. One that
// was woken is dropped whatever its word says, so that no client can keep the watcher spinning.
func (w *watcher) update(woken *bell, list []*bell) []*bell {
	watchers.Lock()
	defer watchers.Unlock()
	for _, b := range w.bells {
		if b != woken && b.word.Load() == 1 {
			list = append(list, b)
			continue
		}
		b.watcher = nil
		b.notify()
	}
	w.bells = append(w.bells[:0], list...)
	w.unchanged.Store(1)
	if len(list) == 0 {
		watchers.all = slices.DeleteFunc(watchers.all, func(other *watcher) bool { return other == w })
	}
	return list
}
