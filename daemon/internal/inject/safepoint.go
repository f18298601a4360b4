package inject

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"time"

	"nativehook/internal/linux/deputy"
	"nativehook/internal/linux/libraries"
	"nativehook/internal/linux/procfs"
	"nativehook/internal/linux/ptrace"
	"nativehook/unwind"
)

const (
	safePointLimit = 10 * time.Second
	// preferWaiting is how long only threads that wait in a known call are tried.
	preferWaiting = 20 * time.Millisecond
	// stackRoom is for a signal frame and dlopen.
	stackRoom = 48 << 10
)

var (
	errNotNow       = errors.New("try again")
	errInTheWay     = fmt.Errorf("%w", errNotNow) // for as long as the thread stays where it is
	errOwnAllocator = errors.New("its allocator is linked into the executable, where calls to it cannot be redirected")
)

// lockingFunction matches the functions of libc that may hold the allocator's, the loader's or exit's locks.
var lockingFunction = regexp.MustCompile(`alloc|free|memalign|mall(info|opt)|tcache|arena|fork|exit|^_*(libc_)?dl|^_*clone3?$|posix_spawn|setxid`)

// atSafePoint stops one thread after another until one can run the action. The others
// run on, so any lock that they hold will be released.
func (in *injection) atSafePoint(action func(*injection) error) (err error) {
	program, _ := os.Readlink(procfs.Path(liveThread(in.PID), "exe"))
	if in.isAllocator(unwind.Mapping{Path: program}) {
		return errOwnAllocator
	}
	in.loaderLock, err = in.findLoaderLock()
	if err != nil {
		return err
	}
	leftAt := map[int]int{}
	for began := time.Now(); time.Since(began) < safePointLimit; time.Sleep(time.Since(began) / 64) {
		if in.daemon.HasHungUp() {
			return deputy.ErrHungUp
		}
		for _, tid := range threadsOf(in.PID) {
			// Each stop may restart a wait's timeout, so a thread that has not run since is left alone.
			if switches, known := leftAt[tid]; known && switches == contextSwitches(tid) && ptrace.CurrentCall(tid).Waits {
				continue
			}
			err = in.worthStopping(tid, time.Since(began))
			if err == nil {
				before := contextSwitches(tid)
				err = in.tryThread(tid, action)
				if errors.Is(err, errInTheWay) {
					leftAt[tid] = before + 2 // for our stop, and for its wait again
				}
			}
			if !errors.Is(err, errNotNow) {
				return err
			}
		}
		if err := in.readMaps(); err != nil {
			return err
		}
	}
	return fmt.Errorf("in %v no thread came to a point where it can safely load a library: %w", safePointLimit, err)
}

func contextSwitches(tid int) int {
	counts := procfs.Numbers(tid, "voluntary_ctxt_switches")
	if len(counts) == 0 {
		return 0
	}
	return counts[0]
}

// worthStopping looks at a thread first, since a stop alone can change the result of its system call.
func (in *injection) worthStopping(tid int, searched time.Duration) error {
	call := ptrace.CurrentCall(tid)
	switch {
	case in.loaderIsBusy():
		return errLoaderBusy
	case call.Waits && !call.IsRestartable():
		return fmt.Errorf("thread %d is in system call %d, which a stop would cut short; %w", tid, call.Number, errNotNow)
	case !call.Waits && searched < preferWaiting: // it may enter any call before it stops
		return fmt.Errorf("thread %d is running; %w", tid, errNotNow)
	}
	return nil
}

func (in *injection) tryThread(tid int, action func(*injection) error) error {
	thread, err := ptrace.Stop(tid)
	if errors.Is(err, ptrace.ErrGone) {
		return errNotNow
	}
	if err != nil {
		return err
	}
	defer ptrace.Resume(thread)
	if thread.Suspended {
		return errors.New("it is stopped; continue it with `kill -CONT`")
	}
	// An exec since we looked would have moved everything, and leaves our view of memory empty.
	if _, err := in.memory.ReadAt(make([]byte, 1), int64(in.loaderLock)); err != nil {
		return ptrace.ErrGone
	}
	if obstacle := in.obstacle(thread); obstacle != "" {
		return fmt.Errorf("thread %d is %s; %w", tid, obstacle, errInTheWay)
	}
	if err := checkSandbox(thread); err != nil {
		return err
	}
	return in.withLoaderLock(thread, action)
}

// obstacle says why a thread cannot call malloc and dlopen now, or "".
func (in *injection) obstacle(thread *ptrace.Thread) string {
	if thread.FinishesTransfer {
		return "in a blocking transfer"
	}
	regs := thread.Registers()
	if !in.hasStackRoom(regs[in.space.Arch().SP], thread.Pointer()) {
		return "on a small stack, or one that is not its own"
	}
	frames, result := ptrace.Unwind(in.space, in.memory, regs, false)
	if result.End == unwind.InvalidMap && len(frames) <= 1 || len(frames) == 0 {
		return "in unknown code"
	}
	for i, frame := range frames {
		at, _ := in.space.Locate(frame.Site())
		name, function := filepath.Base(at.Path), ""
		if at.File != nil {
			symbol, _ := at.File.Symbol(at.Address)
			function = symbol.Name
		}
		outermost := i == len(frames)-1 && result.End == unwind.Complete
		switch {
		case frame.Signal:
			return "in a signal handler"
		case at.Path == "[vdso]", strings.Contains(name, "libnativehook"), libraries.IsLoader(name):
			return "in " + name
		case libraries.IsLibc(name):
			// Its inner functions have no names, so only a wait in the kernel is trusted, and only with its callers known.
			isAtWork := i == 0 && !thread.InSystemCall()
			mayHoldLock := !outermost && (i == len(frames)-1 || lockingFunction.MatchString(function))
			if isAtWork || mayHoldLock {
				return "in " + name + " " + function
			}
		case in.isAllocator(at.Mapping):
			return "in the allocator " + name
		}
	}
	return ""
}

func (in *injection) hasStackRoom(sp, threadPointer uint64) bool {
	i := slices.IndexFunc(in.maps, func(m unwind.Mapping) bool { return m.Start <= sp && sp < m.End })
	if i < 0 {
		return false
	}
	if m := in.maps[i]; m.Path != "[stack]" {
		return sp < threadPointer && threadPointer < m.End && sp-m.Start >= stackRoom && in.hasNoGuard(sp-stackRoom, sp)
	}
	return sp-in.maps[i].Start >= stackRoom/3 // for what we write; it grows for the rest
}

// hasNoGuard looks for a marked page, which no list of mappings shows and which cannot be read.
func (in *injection) hasNoGuard(start, end uint64) bool {
	_, err := in.memory.ReadAt(make([]byte, end-start), int64(start))
	return err == nil
}

// isAllocator reports whether a mapped file defines malloc.
func (in *injection) isAllocator(at unwind.Mapping) bool {
	defines, known := in.allocators[at.Path]
	if !known && at.HasFile() {
		if library, err := in.readExports(at); err == nil {
			_, missing := library.address("malloc")
			defines = missing == nil
		}
		in.allocators[at.Path] = defines
	}
	return defines
}
