package libraries

import (
	"bufio"
	"debug/elf"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"runtime"
	"strings"
	"syscall"

	"golang.org/x/sys/unix"
)

// A Refusal says why no library can be preloaded into a program.
type Refusal struct {
	Phrase      string // such as "static program"
	explanation string
}

func (r *Refusal) Error() string { return r.explanation }

func refuse(phrase, format string, args ...any) error {
	return &Refusal{phrase, fmt.Sprintf(format, args...)}
}

// PreloadableArch returns the architecture of an executable, or of a script's interpreter. The
// error is a *Refusal if the file can be read, and is of a kind that takes no preloaded library.
func PreloadableArch(path string) (string, error) {
	const mostInterpreters = 4 // as in the kernel
	return preloadableArch(path, mostInterpreters)
}

func preloadableArch(path string, interpreters int) (string, error) {
	info, err := os.Stat(path)
	if err != nil {
		return "", err
	}
	if !info.Mode().IsRegular() { // opening it could block
		return "", fmt.Errorf("%s is not a regular file", path)
	}
	if why := gainsPrivilege(path, info); why != "" {
		return "", refuse(why+" program", "%s is %s, so the loader ignores LD_PRELOAD; record a copy of it, or run as its owner", path, why)
	}
	f, err := os.OpenFile(path, os.O_RDONLY|unix.O_NONBLOCK, 0)
	if errors.Is(err, fs.ErrPermission) {
		return runtime.GOARCH, nil // it can be run but not read
	}
	if err != nil {
		return "", err
	}
	defer f.Close()
	line, _ := bufio.NewReaderSize(f, 256).ReadSlice('\n')
	words, isScript := strings.CutPrefix(string(line), "#!")
	if isScript && interpreters > 0 && strings.TrimSpace(words) != "" {
		return preloadableArch(strings.Fields(words)[0], interpreters-1)
	}
	binary, err := elf.NewFile(f)
	if err != nil {
		return "", fmt.Errorf("%s is neither an ELF executable nor a script with a #! line", path)
	}
	return archOfBinary(path, binary)
}

func archOfBinary(path string, binary *elf.File) (string, error) {
	arch := GoArch(binary.Machine)
	if arch == "" {
		return "", refuse("another architecture", "%s is built for %v; amd64, arm64 and arm are supported", path, binary.Machine)
	}
	if sanitizer := SanitizerOf(binary); sanitizer != "" {
		return "", refuse("built with "+sanitizer, "%s is built with %s, a sanitizer that replaces the allocator; record a build without it", path, sanitizer)
	}
	for _, segment := range binary.Progs {
		if segment.Type == elf.PT_INTERP {
			return arch, nil
		}
	}
	if symbols, _ := binary.DynamicSymbols(); len(symbols) > 1 { // the loader itself, run as a command
		return arch, nil
	}
	return "", refuse("static program", "%s is statically linked, so no library can be preloaded into it; link it dynamically", path)
}

// gainsPrivilege says why the kernel would run a file in secure mode, or "".
func gainsPrivilege(path string, info fs.FileInfo) string {
	stat := info.Sys().(*syscall.Stat_t)
	_, noCapabilities := unix.Getxattr(path, "security.capability", nil)
	switch {
	case info.Mode()&fs.ModeSetuid != 0 && int(stat.Uid) != os.Getuid():
		return "setuid"
	case info.Mode()&fs.ModeSetgid != 0 && int(stat.Gid) != os.Getgid():
		return "setgid"
	case noCapabilities == nil && os.Getuid() != 0:
		return "given file capabilities"
	}
	return ""
}
