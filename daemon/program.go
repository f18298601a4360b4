package daemon

import (
	"bufio"
	goelf "debug/elf"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"runtime"
	"strings"
	"syscall"

	"golang.org/x/sys/unix"

	"nativehook/hook/client"
	"nativehook/internal/linux/libraries"
)

// A Program is an executable that can take our client.
type Program struct {
	path, client string
	Argv         []string
	Preload      string // other libraries, as in LD_PRELOAD
	ScriptFrames bool   // have Python, node and the JVM name their frames
}

// FindProgram looks up argv[0] as a shell does and gets the client for it, or says why it cannot be recorded.
func FindProgram(argv []string) (*Program, error) {
	path, err := exec.LookPath(argv[0])
	switch {
	case errors.Is(err, exec.ErrDot): // the user put "." on PATH
	case errors.Is(err, exec.ErrNotFound), errors.Is(err, fs.ErrNotExist):
		return nil, fmt.Errorf("cannot run %s: program not found", argv[0])
	case err != nil:
		return nil, fmt.Errorf("cannot run %s: %w", argv[0], errors.Unwrap(err))
	}
	arch, err := preloadableArch(path, 4)
	if err != nil {
		return nil, fmt.Errorf("cannot record %s: %w", argv[0], err)
	}
	library, err := client.Hook.Library(arch)
	return &Program{path: path, client: library, Argv: argv, Preload: os.Getenv("LD_PRELOAD")}, err
}

// preloadableArch returns the architecture of an executable, or of a script's interpreter.
func preloadableArch(path string, interpreters int) (string, error) {
	if why := gainsPrivilege(path); why != "" {
		return "", fmt.Errorf("%s is %s, so the loader ignores LD_PRELOAD; record a copy of it, or run as its owner", path, why)
	}
	f, err := os.Open(path)
	if errors.Is(err, fs.ErrPermission) {
		return runtime.GOARCH, nil // it can be run but not read
	} else if err != nil {
		return "", err
	}
	defer f.Close()
	line, _ := bufio.NewReaderSize(f, 256).ReadSlice('\n')
	if words, isScript := strings.CutPrefix(string(line), "#!"); isScript && interpreters > 0 && strings.TrimSpace(words) != "" {
		return preloadableArch(strings.Fields(words)[0], interpreters-1)
	}
	binary, err := goelf.NewFile(f)
	if err != nil {
		return "", fmt.Errorf("%s is neither an ELF executable nor a script with a #! line", path)
	}
	if libraries.GoArch(binary.Machine) == "" {
		return "", fmt.Errorf("%s is built for %v; amd64, arm64 and arm are supported", path, binary.Machine)
	}
	if sanitizer := libraries.SanitizerOf(binary); sanitizer != "" {
		return "", fmt.Errorf("%s is built with %s, a sanitizer that replaces the allocator; record a build without it", path, sanitizer)
	}
	for _, segment := range binary.Progs {
		if segment.Type == goelf.PT_INTERP {
			return libraries.GoArch(binary.Machine), nil
		}
	}
	if symbols, _ := binary.DynamicSymbols(); len(symbols) > 1 { // the loader itself, run as a command
		return libraries.GoArch(binary.Machine), nil
	}
	return "", fmt.Errorf("%s is statically linked, so no library can be preloaded into it; link it dynamically", path)
}

// gainsPrivilege says why the kernel would run a file in secure mode, or "".
func gainsPrivilege(path string) string {
	info, err := os.Stat(path)
	if err != nil {
		return ""
	}
	stat := info.Sys().(*syscall.Stat_t)
	switch _, noCapabilities := unix.Getxattr(path, "security.capability", nil); {
	case info.Mode()&fs.ModeSetuid != 0 && int(stat.Uid) != os.Getuid():
		return "setuid"
	case info.Mode()&fs.ModeSetgid != 0 && int(stat.Gid) != os.Getgid():
		return "setgid"
	case noCapabilities == nil && os.Getuid() != 0:
		return "given file capabilities"
	}
	return ""
}
