package device

import (
	"bytes"
	goelf "debug/elf"
	"fmt"
	"math"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"

	"golang.org/x/sys/unix"

	"nativehook/internal/linux/libraries"
	"nativehook/internal/linux/procfs"
)

// These numbers are the stock client's; a C library's SIGRTMIN differs.
const (
	startSignal syscall.Signal = 36
	stopSignal  syscall.Signal = 37
)

// A Process is one process, and never a later one with the same pid.
type Process struct {
	PID     int
	started string
}

// Fields of a stat file in /proc, counted from the one after the name.
const stateField, userTimeField, systemTimeField, threadsField, startedField = 0, 11, 12, 17, 19

// statFields returns nil for a process or thread that has gone.
func statFields(path string) []string {
	stat, _ := os.ReadFile(path)
	fields := strings.Fields(string(stat[bytes.LastIndexByte(stat, ')')+1:]))
	if len(fields) <= startedField {
		return nil
	}
	return fields
}

// startTime returns "" for a process that has ended.
func startTime(pid int) string {
	fields := statFields(procfs.Path(pid, "stat"))
	if fields == nil {
		return ""
	}
	isZombie := fields[stateField] == "Z" || fields[stateField] == "X"
	if isZombie && fields[threadsField] == "1" { // with more, only the main thread has left
		return ""
	}
	return fields[startedField]
}

// Find returns the running process with a pid.
func Find(pid int) (Process, error) {
	p := Process{pid, startTime(pid)}
	if p.started == "" {
		return p, fmt.Errorf("process %d does not exist", pid)
	}
	return p, nil
}

// Named returns the other processes whose first argument has this last path part, lowest pid first.
func Named(name string) []int {
	pids := slices.DeleteFunc(procfs.IDs("/proc"), func(pid int) bool { return pid == os.Getpid() || procfs.Name(pid) != name })
	slices.Sort(pids)
	return pids
}

// Alive reports whether the process still runs.
func (p Process) Alive() bool { return p.started != "" && startTime(p.PID) == p.started }

// Image tells apart the programs that it runs in turn, by where their code and their first stack begin.
func (p Process) Image() string {
	const codeField, stackField = 23, 25
	fields := statFields(procfs.Path(p.PID, "stat"))
	if len(fields) <= stackField || fields[stackField] == "0" { // it is hidden, or the main thread has left
		return ""
	}
	return fields[codeField] + " " + fields[stackField]
}

// Maps returns the text of its maps file.
func (p Process) Maps() ([]byte, error) { return procfs.MapsText(p.PID) }

// Arch returns the GOARCH of the program that it runs, or "" if that cannot be told.
func (p Process) Arch() string {
	exe := procfs.Path(p.PID, "exe")
	target, _ := os.Readlink(exe)
	for emulator, arch := range map[string]string{"qemu-aarch64": "arm64", "qemu-arm": "arm"} {
		if strings.TrimSuffix(filepath.Base(target), "-static") == emulator {
			return arch
		}
	}
	file, err := goelf.Open(exe)
	if err != nil {
		return ""
	}
	defer file.Close()
	return libraries.GoArch(file.Machine)
}

// Domain returns its SELinux type, or "" if that cannot be told. The label of its
// folder in /proc says it, and the daemon may read that where it may not read attr/current.
func (p Process) Domain() string {
	label := make([]byte, 256)
	length, err := unix.Getxattr(procfs.Path(p.PID, ""), "security.selinux", label)
	if err != nil {
		return ""
	}
	parts := strings.Split(string(label[:length]), ":") // user, role, type and level
	if len(parts) < 3 {
		return ""
	}
	return parts[2]
}

// IsDebuggable reports whether it is an app that is signed for debugging, which the system puts in a domain for those.
func (p Process) IsDebuggable() bool { return strings.HasSuffix(p.Domain(), "debug_hap") }

// IsApp reports whether it is known to be an app of any kind, and not a service.
func (p Process) IsApp() bool { return strings.HasSuffix(p.Domain(), "_hap") }

// IsOrdinaryApp reports whether it is known to be an app that may use a root shell's sockets and descriptors.
func (p Process) IsOrdinaryApp() bool { return p.IsDebuggable() || p.Domain() == "normal_hap" }

// Hookable says why the process cannot be told to start its hook, or returns nil.
func (p Process) Hookable() error {
	if name := procfs.Name(p.PID); IsProtected(name) {
		return fmt.Errorf("process %d is %s, which cannot be recorded", p.PID, name)
	}
	return p.catches(startSignal)
}

// IsProtected reports whether a name is that of a process which starts all the others.
func IsProtected(name string) bool { return name == "init" || name == "appspawn" }

// catches is the guard: either signal kills a process that has no handler for it.
func (p Process) catches(signal syscall.Signal) error {
	caught, readable := hasSignal(p.PID, "SigCgt", signal)
	if !readable || !p.Alive() {
		return fmt.Errorf("process %d does not exist", p.PID)
	}
	if !caught {
		return fmt.Errorf("process %d (%s) does not catch signal %d, which would kill it: it has no stock hook", p.PID, procfs.Name(p.PID), int(signal))
	}
	return nil
}

// hasSignal looks at one of the sets of signals in a status file.
func hasSignal(id int, set string, signal syscall.Signal) (has, readable bool) {
	mask, err := strconv.ParseUint(strings.Join(procfs.Status(id, set), ""), 16, 64)
	return mask>>(signal-1)&1 != 0, err == nil
}

func (p Process) signal(signal syscall.Signal) error {
	if err := p.catches(signal); err != nil {
		return err
	}
	if err := syscall.Kill(p.PID, signal); err != nil {
		return fmt.Errorf("cannot signal process %d: %w", p.PID, err)
	}
	return nil
}

// StartHook tells the process to connect, which it does at its next malloc.
func (p Process) StartHook() error { return p.signal(startSignal) }

// StopHook tells the process to stop logging and close its socket.
//
// From 6.0 the thread that takes the signal stays unhooked, and so cannot start the next
// recording. The signal therefore goes to a thread that matters little, if there is one.
func (p Process) StopHook() error {
	if err := p.catches(stopSignal); err != nil {
		return err
	}
	if tid := p.idlestThread(); tid != 0 && unix.Tgkill(p.PID, tid, stopSignal) == nil {
		return nil
	}
	return p.signal(stopSignal)
}

// HasSpareThread reports whether StopHook can spare the main thread.
func (p Process) HasSpareThread() bool { return p.idlestThread() != 0 }

// idlestThread returns the thread that has run least, of those that would take the stop
// signal at once and are neither the main one nor the client's own. It is 0 if there is none.
func (p Process) idlestThread() int {
	idlest, least := 0, math.MaxInt
	threads := procfs.IDs(procfs.Path(p.PID, "task"))
	slices.Sort(threads) // of equals the oldest is taken, which is the likeliest to last
	for _, tid := range threads {
		fields := statFields(procfs.Path(p.PID, fmt.Sprintf("task/%d/stat", tid)))
		isBlocked, readable := hasSignal(tid, "SigBlk", stopSignal)
		isClients := slices.Equal(procfs.Status(tid, "Name"), []string{ClientThread})
		if tid == p.PID || fields == nil || fields[stateField] != "S" || isBlocked || !readable || isClients {
			continue
		}
		userTime, _ := strconv.Atoi(fields[userTimeField])
		systemTime, _ := strconv.Atoi(fields[systemTimeField])
		if userTime+systemTime < least {
			idlest, least = tid, userTime+systemTime
		}
	}
	return idlest
}
