package device

import (
	"bytes"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"syscall"

	"nativehook/internal/linux/procfs"
	"nativehook/unwind"
)

// This file tells the two libraries apart that a process can have as its hook.

// A Client is a kind of hook library.
type Client int

// The kinds.
const (
	NoClient Client = iota
	StockClient
	OwnClient
)

// largestClient is far above the size of ours.
const largestClient = 4 << 20

// IsOwnClient reports whether a library is ours, of any version.
func IsOwnClient(library []byte) bool {
	return bytes.Contains(library, []byte("nativehook_in_app_v1\x00"))
}

// ClientAt returns the kind of a file. One that cannot be read is taken for the stock client.
func ClientAt(path string) Client {
	if !Exists(path) {
		return NoClient
	}
	if isOurs, _ := examine(path); isOurs {
		return OwnClient
	}
	return StockClient
}

func examine(path string) (isOurs bool, inode uint64) {
	file, err := os.OpenFile(path, os.O_RDONLY|syscall.O_NONBLOCK, 0) // an app may have put anything there
	if err != nil {
		return false, 0
	}
	defer file.Close()
	info, err := file.Stat()
	if err != nil || !info.Mode().IsRegular() {
		return false, 0
	}
	start, _ := io.ReadAll(io.LimitReader(file, largestClient))
	return IsOwnClient(start), info.Sys().(*syscall.Stat_t).Ino
}

// HasOwnInstalled reports whether the system's hook library is ours. The stock client then cannot be used.
func (d Device) HasOwnInstalled() bool {
	return slices.ContainsFunc(d.Libraries, func(path string) bool { return !IsLent(path) && ClientAt(path) == OwnClient })
}

// IsLent reports whether a file has no name of its own. So it is while we bind ours over the system's.
// Such a file is not to be opened, since that is how we tell that an app has tried to load it.
func IsLent(path string) bool {
	var stat syscall.Stat_t
	return syscall.Lstat(path, &stat) == nil && stat.Nlink == 0
}

// LibraryFor returns where a process of a GOARCH looks for its hook.
func (d Device) LibraryFor(arch string) string {
	if arch == "arm" {
		return d.Libraries[1]
	}
	return d.Libraries[0]
}

// clientMapping finds the code of the hook library. The root of a mount that has been taken away is called "/".
func (p Process) clientMapping() (unwind.Mapping, bool) {
	mappings, _ := procfs.Mappings(p.PID)
	i := slices.IndexFunc(mappings, func(m unwind.Mapping) bool {
		return m.Executable && m.Path == "/" || filepath.Base(m.Path) == ClientLibrary
	})
	if i < 0 {
		return unwind.Mapping{}, false
	}
	return mappings[i], true
}

// HasClientLoaded reports whether a hook library is mapped. It stays from a process's first recording on.
func (p Process) HasClientLoaded() bool {
	_, isLoaded := p.clientMapping()
	return isLoaded
}

// LoadedClient returns the kind of the hook library that is mapped.
func (p Process) LoadedClient() Client {
	m, isLoaded := p.clientMapping()
	if !isLoaded {
		return NoClient
	}
	if m.Path == "/" {
		return OwnClient
	}
	for _, path := range append(slices.Clone(This.Libraries), procfs.Path(p.PID, fmt.Sprintf("map_files/%x-%x", m.Start, m.End))) {
		if IsLent(path) {
			continue
		}
		isOurs, inode := examine(path)
		if inode == m.Inode && isOurs {
			return OwnClient
		}
		if inode == m.Inode {
			break
		}
	}
	return StockClient
}
