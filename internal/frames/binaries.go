package frames

import (
	"os"
	"strings"
	"sync"
	"syscall"

	"nativehook/elf"
	"nativehook/unwind"
)

// A Process gives access to a recorded process, with no more rights than it has itself.
type Process interface {
	// OpenMapped opens a mapping's file. One with only a path stands for whatever has that path.
	OpenMapped(unwind.Mapping) (*os.File, error)
	OpenMemory() (*os.File, error)
	ReadMaps() ([]byte, error)
	// Rights tells apart the users for whom a path may lead to different results.
	Rights() uint32
}

// Binaries holds the files that a session's processes have mapped. Any goroutine may use it.
type Binaries struct {
	// Warn hears of debug files that were found and could not be used. It may be nil.
	Warn func(message string)

	mutex sync.Mutex
	files map[fileKey]*elf.File
}

type fileKey struct {
	path          string
	device, inode uint64
	size, changed int64
	offset        uint64 // which picks a library in an archive
	rights        uint32 // with which its debug files are looked for
}

// open returns the binary behind a mapping, or nil if it has none.
func (b *Binaries) open(process Process, arch *unwind.Arch, m unwind.Mapping) (*elf.File, error) {
	isSharedAnonymous := m.Deleted && m.Path == "/dev/zero"
	isMemfd := strings.HasPrefix(m.Path, "/memfd:") // a library that was never on disk, or generated code
	switch {
	case m.Path == "[vdso]":
		return b.openVDSO(process, arch, m)
	case !m.HasFile() && !isMemfd || isSharedAnonymous:
		return nil, nil
	}
	file, err := process.OpenMapped(m)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	info, err := file.Stat()
	if err != nil {
		return nil, err
	}
	stat := info.Sys().(*syscall.Stat_t)
	key := fileKey{m.Path, stat.Dev, stat.Ino, stat.Size, stat.Ctim.Nano(), m.Offset, process.Rights()}
	return b.cached(key, func() (*elf.File, error) {
		openDebugFile := func(path string) (*os.File, error) { return process.OpenMapped(unwind.Mapping{Path: path}) }
		return elf.FromFile(file, m.Path, m.Offset, elf.Options{Open: openDebugFile, Warn: b.Warn})
	})
}

// openVDSO reads the kernel's own library from memory. Every process of one architecture has the same.
func (b *Binaries) openVDSO(process Process, arch *unwind.Arch, m unwind.Mapping) (*elf.File, error) {
	const largestVDSO = 1 << 20 // far above any kernel's
	return b.cached(fileKey{path: m.Path + arch.Name, rights: process.Rights()}, func() (*elf.File, error) {
		memory, err := process.OpenMemory()
		if err != nil {
			return nil, err
		}
		defer memory.Close()
		image := make([]byte, min(m.End-m.Start, largestVDSO))
		if _, err := memory.ReadAt(image, int64(m.Start)); err != nil {
			return nil, err
		}
		return elf.FromBytes(m.Path, image)
	})
}

func (b *Binaries) cached(key fileKey, load func() (*elf.File, error)) (*elf.File, error) {
	b.mutex.Lock()
	defer b.mutex.Unlock()
	if file := b.files[key]; file != nil {
		return file, nil
	}
	file, err := load()
	if err != nil {
		return nil, err
	}
	if b.files == nil {
		b.files = map[fileKey]*elf.File{}
	}
	b.files[key] = file
	return file, nil
}

// Close unmaps every file. No frame of theirs may be named afterwards.
func (b *Binaries) Close() {
	for _, file := range b.files {
		file.Close()
	}
	b.files = nil
}
