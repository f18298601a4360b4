package inject

import (
	"cmp"
	goelf "debug/elf"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"nativehook/daemon/internal/access"
	"nativehook/elf"
	"nativehook/internal/linux/deputy"
	"nativehook/internal/linux/libraries"
	"nativehook/internal/linux/procfs"
	"nativehook/internal/linux/ptrace"
	"nativehook/unwind"
)

// An injection is a process in which we call functions, on one thread at a safe point.
// What it opens stays open until the deputy exits.
type injection struct {
	task
	daemon *deputy.Link
	user   access.Identity
	memory *os.File
	thread *ptrace.Thread
	caller *ptrace.Caller

	maps               []unwind.Mapping
	space              *unwind.Space
	libc, client       *exports // client is nil until it is loaded
	loader, libpthread *exports // libpthread may stay nil
	loaderLock         uint64
	otherClients       int // from other builds
	allocators         map[string]bool
}

// exports are the dynamic symbols of a mapped library.
type exports struct {
	machine goelf.Machine
	bias    uint64
	symbols []goelf.Symbol
}

// run runs an action with a thread of the process stopped at a safe point. If the
// action fails with errNotNow, it is tried again at a later one.
func (in *injection) run(action func(*injection) error) error {
	return ptrace.Do(func() error {
		if err := in.inspect(); err != nil {
			return err
		}
		return in.atSafePoint(action)
	})
}

// threadsOf lists the first thread first, and then the older ones, which are the likeliest to last.
func threadsOf(pid int) []int {
	threads := procfs.IDs(procfs.Path(pid, "task"))
	slices.SortFunc(threads, func(a, b int) int { return cmp.Compare(uint32(a-pid), uint32(b-pid)) })
	return threads
}

// liveThread returns a thread whose files in /proc describe the process: those of a first thread that has ended do not.
func liveThread(pid int) int {
	for _, tid := range threadsOf(pid) {
		if state := procfs.Status(tid, "State"); len(state) > 0 && state[0] != "Z" {
			return tid
		}
	}
	return pid
}

func (in *injection) inspect() (err error) {
	tid := liveThread(in.PID)
	in.memory, err = os.OpenFile(procfs.Path(tid, "mem"), os.O_RDWR, 0)
	if err != nil {
		return ptrace.Explain(tid, err)
	}
	status := procfs.ReadStatus(tid)
	uids := status.Numbers("Uid")
	gids := status.Numbers("Gid")
	if len(uids) < 2 || len(gids) < 2 {
		return ptrace.ErrGone
	}
	in.user = access.OfPeer(&unix.Ucred{Pid: int32(tid), Uid: uint32(uids[1]), Gid: uint32(gids[1])})
	in.allocators = map[string]bool{}
	in.space = unwind.NewSpace(unwind.ArchByName(runtime.GOARCH), in.openForUnwinding)
	return in.readMaps()
}

// process goes by a thread that lives, whose files in /proc describe the process.
func (in *injection) process() access.Process {
	return access.Process{PID: liveThread(in.PID), User: in.user, Injected: in.Library}
}

func (in *injection) openForUnwinding(m unwind.Mapping) *elf.File {
	if !m.HasFile() {
		return nil
	}
	f, err := in.process().OpenMapped(m)
	if err != nil {
		return nil
	}
	defer f.Close()
	file, err := elf.FromFile(f, m.Path, m.Offset, elf.Options{Open: func(string) (*os.File, error) { return nil, os.ErrNotExist }})
	if err != nil {
		return nil
	}
	return file
}

// readMaps catches up with what is mapped, and finds libc and our client in it.
func (in *injection) readMaps() error {
	mappings, err := procfs.Mappings(in.PID)
	if err != nil || len(mappings) == 0 {
		return ptrace.ErrGone
	}
	before := in.maps
	in.maps = mappings
	in.otherClients = 0
	for _, m := range in.maps {
		if m.Executable && !slices.Contains(before, m) {
			in.space.Map(m)
		}
		switch name := filepath.Base(m.Path); {
		case m.Offset != 0:
		case libraries.IsMusl(name):
			return errors.New("it uses musl, which cannot load our client's thread-locals late; start it with `record -- PROGRAM`")
		case strings.HasPrefix(name, "libnativehook-"):
			return errors.New("it was started by `nativehook record`, and has the client already")
		case libraries.IsLibc(name) && in.libc == nil:
			in.libc, err = in.readExports(m)
		case libraries.SanitizerIn(name) != "":
			return fmt.Errorf("it is built with %s, a sanitizer that replaces the allocator", libraries.SanitizerIn(name))
		case libraries.IsLoader(name) && in.loader == nil:
			in.loader, err = in.readExports(m)
		case strings.HasPrefix(name, "libpthread") && in.libpthread == nil:
			in.libpthread, err = in.readExports(m)
		case in.process().IsInjected(m) && in.client == nil:
			in.client, err = in.readExports(m)
		case strings.HasPrefix(name, "memfd:libnativehook-"):
			in.otherClients++
		}
		if err != nil {
			return fmt.Errorf("reading %s: %w", m.Path, err)
		}
	}
	if in.libc == nil || in.loader == nil {
		return errors.New("it has no C library mapped: it is statically linked, or has only just started")
	}
	return nil
}

// readExports takes the mapping of the start of a file.
func (in *injection) readExports(m unwind.Mapping) (*exports, error) {
	f, err := in.process().OpenMapped(m)
	if err != nil {
		return nil, err
	}
	defer f.Close()
	file, err := goelf.NewFile(f)
	if err != nil {
		return nil, err
	}
	if libraries.GoArch(file.Machine) != runtime.GOARCH {
		return nil, fmt.Errorf("it is built for %v, and this nativehook for %s", file.Machine, runtime.GOARCH)
	}
	e := &exports{machine: file.Machine, bias: m.Start}
	for _, segment := range file.Progs {
		if segment.Type == goelf.PT_LOAD && segment.Off == 0 && segment.Filesz > 0 {
			e.bias = m.Start - segment.Vaddr
		}
	}
	e.symbols, err = file.DynamicSymbols()
	return e, err
}

func (e *exports) symbol(name string) (goelf.Symbol, bool) {
	for _, symbol := range e.symbols {
		if symbol.Name == name && symbol.Section != goelf.SHN_UNDEF {
			return symbol, true
		}
	}
	return goelf.Symbol{}, false
}

// address returns the first of these functions that the library defines.
func (e *exports) address(names ...string) (uint64, error) {
	for _, name := range names {
		if symbol, found := e.symbol(name); found {
			return e.bias + symbol.Value, nil
		}
	}
	return 0, fmt.Errorf("it has no function %s", names[0])
}

// callLibc calls the first of these functions that libc has.
func (in *injection) callLibc(kind ptrace.Result, names []string, args ...any) (uint64, error) {
	function, err := in.libc.address(names...)
	if err != nil {
		return 0, err
	}
	return in.caller.Call(kind, function, args...)
}

// callClient calls a function of attach.c.
func (in *injection) callClient(kind ptrace.Result, name string, args ...any) (int, error) {
	function, err := in.client.address(name)
	if err != nil {
		return 0, err
	}
	result, err := in.caller.Call(kind, function, args...)
	if int64(result) < 0 {
		return 0, unix.Errno(-result)
	}
	return int(result), err
}
