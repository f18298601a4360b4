package device

import (
	"bytes"
	goelf "debug/elf"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"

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

// startTime returns "" for a process that has ended.
func startTime(pid int) string {
	stat, _ := os.ReadFile(procfs.Path(pid, "stat"))
	fields := strings.Fields(string(stat[bytes.LastIndexByte(stat, ')')+1:]))
	const state, threads, started = 0, 17, 19
	// A main thread that has left while others run is a zombie too.
	if len(fields) <= started || strings.Contains("ZX", fields[state]) && fields[threads] == "1" {
		return ""
	}
	return fields[started]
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

// Maps returns the text of its maps file.
func (p Process) Maps() ([]byte, error) { return os.ReadFile(procfs.Path(p.PID, "maps")) }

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
	caught, err := strconv.ParseUint(strings.Join(procfs.Status(p.PID, "SigCgt"), ""), 16, 64)
	if err != nil || !p.Alive() {
		return fmt.Errorf("process %d does not exist", p.PID)
	}
	if caught>>(signal-1)&1 == 0 {
		return fmt.Errorf("process %d (%s) does not catch signal %d, which would kill it: it has no stock hook", p.PID, procfs.Name(p.PID), int(signal))
	}
	return nil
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
func (p Process) StopHook() error { return p.signal(stopSignal) }
