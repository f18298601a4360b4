package inject

import (
	"encoding/binary"
	"errors"
	"fmt"
	"runtime"

	"nativehook/internal/linux/ptrace"
)

// A thread inside dlopen holds the loader's lock, and its constructors may wait for the very thread
// that we borrow. So that thread only tries the lock, and keeps it until we are done.

var errLoaderBusy = fmt.Errorf("a thread is inside the loader, as in dlopen; %w", errNotNow)

// Offsets in glibc's pthread_mutex_t.
const (
	mutexKind = 16
	recursive = 1
)

func mutexBytes() int {
	if runtime.GOARCH == "arm64" {
		return 48
	}
	return 40
}

// findLoaderLock returns the address of _dl_load_lock. Its offset in _rtld_global varies, but it always
// follows the number of namespaces, and it and _dl_load_write_lock are the first two recursive mutexes in a row.
func (in *injection) findLoaderLock() (uint64, error) {
	const mostNamespaces = 16
	symbol, found := in.loader.symbol("_rtld_global")
	if !found {
		return 0, errors.New("its loader is not glibc's")
	}
	start := in.loader.bias + symbol.Value
	global := make([]byte, min(symbol.Size, 1<<16))
	if _, err := in.memory.ReadAt(global, int64(start)); err != nil {
		return 0, ptrace.ErrGone
	}
	word := func(at int) uint64 { return binary.LittleEndian.Uint64(global[at:]) }
	for at := 8; at+2*mutexBytes() <= len(global); at += 8 {
		namespaces := word(at - 8)
		areRecursive := word(at+mutexKind) == recursive && word(at+mutexBytes()+mutexKind) == recursive
		if areRecursive && 1 <= namespaces && namespaces <= mostNamespaces {
			return start + uint64(at), nil
		}
	}
	return 0, errors.New("its loader's lock is not where glibc keeps it")
}

// loaderIsBusy looks at that lock and the next, which dl_iterate_phdr holds, without disturbing any thread.
func (in *injection) loaderIsBusy() bool {
	locks := make([]byte, 2*mutexBytes())
	_, _ = in.memory.ReadAt(locks, int64(in.loaderLock))
	return binary.LittleEndian.Uint32(locks) != 0 || binary.LittleEndian.Uint32(locks[mutexBytes():]) != 0
}

// withLoaderLock borrows a thread, and runs an action if that can take the lock.
func (in *injection) withLoaderLock(thread *ptrace.Thread, action func(*injection) error) error {
	errno, err := in.libc.address("__errno_location")
	if err != nil {
		return err
	}
	// Before glibc 2.34, a program without libpthread has one thread, and no function to try a lock.
	threads := in.libc
	if in.libpthread != nil {
		if _, found := in.libpthread.symbol("pthread_mutex_trylock"); found {
			threads = in.libpthread
		}
	}
	tryLock, _ := threads.address("pthread_mutex_trylock")
	unlock, _ := threads.address("pthread_mutex_unlock")

	library := ptrace.Library{Memory: in.memory, ErrnoLocation: errno, Unlock: unlock, Lock: in.loaderLock}
	return ptrace.Borrow(thread, library, func(caller *ptrace.Caller) error {
		in.thread, in.caller = thread, caller
		if tryLock != 0 {
			failure, err := caller.Call(ptrace.TookLock, tryLock, in.loaderLock)
			if err != nil {
				return err
			}
			if int32(failure) != 0 {
				return errLoaderBusy
			}
		}
		// Libraries may have come since we looked, ours among them.
		if err := in.readMaps(); err != nil {
			return err
		}
		return action(in)
	})
}
