// Package family finds the processes of a tree that run unrecorded.
//
// A client announces each exec and spawn on a hook.Board, and a program that does not then connect
// is listed. That catches even the shortest process. One that was started by a raw system call, or by a
// program that has no client, is found by looking through /proc, if it lives long enough.
package family

import (
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"time"

	"golang.org/x/sys/unix"

	"nativehook/hook"
	"nativehook/internal/linux/procfs"
)

const (
	boardPeriod = 50 * time.Millisecond
	scanPeriod  = 250 * time.Millisecond
	// execLimit is how long an exec may take to fail, and a program that is well to start.
	execLimit = time.Second
	// patience is how long a program gets to connect, if nothing says that it cannot.
	patience = time.Minute

	// These keep a program that lies from filling the memory or the trace.
	mostExpected = 1 << 16
	mostListed   = 10000
)

// Options say whose descendants a Watcher follows.
type Options struct {
	// IsAttached says that the roots were attached, so that no program which they run gets the client.
	IsAttached bool
	// List hears of each process that ran unrecorded. pid is 0 if it is not known.
	List func(pid int, command [][]byte, reason string)
	// Killed hears of each process whose parent has found that a signal ended it.
	Killed func(pid int, status unix.WaitStatus, highestRSS uint64)
}

// A Watcher follows one session's tree. Any goroutine may use it.
type Watcher struct {
	options Options
	stop    chan struct{}
	running sync.WaitGroup

	mutex    sync.Mutex
	boards   []*hook.Board
	expected map[int]*expectation // by the pid that was announced
	early    map[int]time.Time    // programs that connected before their parent announced them
	listedAt map[int]time.Time
	listed   int
	scanner  scanner
}

// An expectation is a program that has been announced, and has not connected.
type expectation struct {
	hook.Notice
	since time.Time
	dir   string // where a relative path starts

	isExamined bool
	reason     string // see evidentReason
}

// Watch starts a Watcher, which must be closed.
func Watch(options Options) *Watcher {
	w := &Watcher{
		options:  options,
		stop:     make(chan struct{}),
		expected: map[int]*expectation{},
		early:    map[int]time.Time{},
		listedAt: map[int]time.Time{},
	}
	w.running.Go(w.poll)
	return w
}

// AddRoot follows the descendants that a process gets from now on. It owns the board, which may be nil.
func (w *Watcher) AddRoot(pid int, board *hook.Board) {
	w.mutex.Lock()
	defer w.mutex.Unlock()
	w.scanner.addRoot(pid)
	if board != nil {
		w.boards = append(w.boards, board)
	}
}

// Expect announces a program that we have started ourselves.
func (w *Watcher) Expect(pid int, command [][]byte) {
	w.mutex.Lock()
	defer w.mutex.Unlock()
	w.take(hook.Notice{Kind: hook.NoticeSpawn, PID: pid, Poster: os.Getpid(), Command: command})
}

// An arrival is a process that has connected.
type arrival struct {
	pid   int
	known []int // its numbers in each pid namespace
	ppid  int
}

func lookAt(pid int) arrival {
	status := procfs.ReadStatus(pid)
	a := arrival{pid: pid, known: append(status.Numbers("NStgid"), pid)}
	if parent := status.Numbers("PPid"); len(parent) > 0 {
		a.ppid = parent[0]
	}
	return a
}

// Arrived says that a new program has connected. Call it while that waits for its answer, and cannot announce another.
func (w *Watcher) Arrived(pid int) {
	a, name := lookAt(pid), procfs.Comm(pid)
	w.mutex.Lock()
	defer w.mutex.Unlock()
	w.readBoards()
	e := w.expectationOf(a)
	if e == nil {
		for _, pid := range a.known {
			w.early[pid] = time.Now()
		}
		return
	}
	delete(w.expected, e.PID)
	// The program that was announced may have run unseen, and then have become this one.
	if e.WithoutClient || !e.isCalled(name) {
		if reason := w.evidentReason(e); reason != "" {
			w.list(a.pid, e.Command, reason)
		}
	}
}

// Refused lists a process that connected and could not be given a ring.
func (w *Watcher) Refused(pid int, command [][]byte, reason string) {
	w.mutex.Lock()
	defer w.mutex.Unlock()
	if w.listedAt[pid].IsZero() { // or it has said so itself
		w.list(pid, command, reason)
	}
}

func (w *Watcher) expectationOf(a arrival) *expectation {
	for _, pid := range a.known {
		if e := w.expected[pid]; e != nil {
			return e
		}
	}
	if e := w.expected[a.ppid]; e != nil && e.MayBeParent {
		return e
	}
	return nil
}

// isCalled compares with the kernel's name for a process, which is the start of its file's.
func (e *expectation) isCalled(name string) bool {
	const longestName = 15
	if len(e.Command) == 0 {
		return false
	}
	file := filepath.Base(string(e.Command[0]))
	return file[:min(len(file), longestName)] == name
}

func (w *Watcher) poll() {
	ticker := time.NewTicker(boardPeriod)
	defer ticker.Stop()
	for scanned := time.Now(); ; {
		select {
		case <-w.stop:
			return
		case <-ticker.C:
		}
		w.mutex.Lock()
		w.readBoards()
		if time.Since(scanned) >= scanPeriod {
			scanned = time.Now()
			w.listOverdue()
			w.listFound()
		}
		w.mutex.Unlock()
	}
}

// ReadBoards takes the notices that have been posted so far.
func (w *Watcher) ReadBoards() {
	w.mutex.Lock()
	defer w.mutex.Unlock()
	w.readBoards()
}

func (w *Watcher) readBoards() {
	for _, board := range w.boards {
		notices, overflowed := board.Take()
		for _, notice := range notices {
			w.take(notice)
		}
		if overflowed > 0 {
			w.list(0, nil, fmt.Sprintf("%d announcements of programs were lost while nativehook did not keep up", overflowed))
		}
	}
}

func (w *Watcher) take(notice hook.Notice) {
	switch notice.Kind {
	case hook.NoticeExecFailed:
		delete(w.expected, notice.PID)
	case hook.NoticeUnconnected:
		if w.listedAt[notice.PID].IsZero() { // or we have refused it, and said why
			w.list(notice.PID, commandOfFork(notice), "a forked child that could not connect: it met a limit, or nativehook did not answer")
		}
	case hook.NoticeSpawn:
		if _, hasConnected := w.early[notice.PID]; hasConnected {
			delete(w.early, notice.PID)
		} else {
			w.expect(notice)
		}
	case hook.NoticeKilled:
		w.options.Killed(notice.PID, unix.WaitStatus(notice.Signal), notice.HighestRSS)
	case hook.NoticeExec:
		w.expect(notice)
	}
}

func (w *Watcher) expect(notice hook.Notice) {
	if onlyAsksLoader(notice.Command) {
		return
	}
	e := &expectation{Notice: notice, since: time.Now(), dir: workingDirOf(notice)}
	if earlier := w.expected[notice.PID]; earlier != nil && !earlier.MayBeParent { // its pid has been used again
		w.giveUpOn(earlier)
	}
	if notice.PID == 0 || len(w.expected) >= mostExpected {
		w.giveUpOn(e)
		return
	}
	w.expected[notice.PID] = e
}

func (w *Watcher) listOverdue() {
	for _, e := range w.expectedInOrder() {
		waited := time.Since(e.since)
		if waited > patience || waited > execLimit && w.evidentReason(e) != "" {
			w.giveUpOn(e)
		}
	}
	for _, times := range []map[int]time.Time{w.early, w.listedAt} {
		maps.DeleteFunc(times, func(_ int, at time.Time) bool { return time.Since(at) > patience })
	}
}

func (w *Watcher) expectedInOrder() []*expectation {
	return slices.SortedFunc(maps.Values(w.expected), func(a, b *expectation) int { return a.since.Compare(b.since) })
}

func (w *Watcher) giveUpOn(e *expectation) {
	delete(w.expected, e.PID)
	reason := w.evidentReason(e)
	if reason == "" {
		reason = "it never connected: it ended as it started, met a limit, is in another namespace, or nativehook did not answer"
	}
	w.list(e.PID, e.Command, reason)
}

func (w *Watcher) list(pid int, command [][]byte, reason string) {
	w.listed++
	if w.listed > mostListed {
		return
	}
	w.listedAt[pid] = time.Now()
	w.options.List(pid, command, reason)
}

// Stop says that the recording is ending, so that a process which starts from now on is not missed.
func (w *Watcher) Stop() {
	w.mutex.Lock()
	defer w.mutex.Unlock()
	w.scanner = scanner{}
	for _, board := range w.boards {
		board.Stop()
	}
}

// Close lists those that are still expected. Call it when no client is admitted any more. If the
// tree runs on, a program that was just starting is no more missed than one that starts later.
func (w *Watcher) Close(treeRunsOn bool) {
	close(w.stop)
	w.running.Wait()
	w.mutex.Lock()
	defer w.mutex.Unlock()
	w.readBoards()
	for _, e := range w.expectedInOrder() {
		isStarting := time.Since(e.since) < execLimit && w.evidentReason(e) == ""
		if !isStarting || !treeRunsOn {
			w.giveUpOn(e)
		}
	}
	if w.listed > mostListed {
		w.options.List(0, nil, fmt.Sprintf("%d more processes are not listed", w.listed-mostListed))
	}
	for _, board := range w.boards {
		_ = board.Close() // unmapping cannot fail
	}
	w.boards = nil
}
