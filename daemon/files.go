package daemon

import (
	"errors"
	"fmt"
	"os"
	"sync"
	"syscall"

	"nativehook/elf"
	"nativehook/internal/linux/procfs"
	"nativehook/unwind"
)

// fileCache holds the binaries that a session's processes have mapped.
type fileCache struct {
	mutex sync.Mutex
	files map[fileKey]*elf.File
}

type fileKey struct {
	path          string
	device, inode uint64
	size, changed int64
	offset        uint64 // which picks a library in an archive
	uid           uint32 // whose rights its debug files were found with
}

// maxVDSOBytes is far above any kernel's.
const maxVDSOBytes = 1 << 20

// open returns the binary behind a mapping, or nil with a warning.
func (c *fileCache) open(p *process, m unwind.Mapping) *elf.File {
	file, err := c.load(p, m)
	if err != nil && m.HasFile() {
		p.notef("%s cannot be read, so its frames have no names and may end their stacks: %v", m.Path, err)
	}
	return file
}

func (c *fileCache) load(p *process, m unwind.Mapping) (*elf.File, error) {
	if m.Path == "[vdso]" {
		return c.loadVDSO(p, m)
	}
	if !m.HasFile() || m.Deleted && m.Path == "/dev/zero" { // shared anonymous memory
		return nil, nil
	}
	f, err := p.openMapped(m)
	if err != nil {
		return nil, err
	}
	defer f.Close()
	info, err := f.Stat()
	if err != nil {
		return nil, err
	}
	stat := info.Sys().(*syscall.Stat_t)
	pid, user, session := p.pid, p.user, p.session // the file outlives the process
	return c.cached(fileKey{m.Path, stat.Dev, stat.Ino, stat.Size, stat.Ctim.Nano(), m.Offset, user.uid}, func() (*elf.File, error) {
		return elf.FromFile(f, m.Path, m.Offset, elf.Options{
			Open: func(path string) (*os.File, error) { return openMapped(pid, user, unwind.Mapping{Path: path}) },
			Warn: func(message string) { session.warnf("%s", message) },
		})
	})
}

func (c *fileCache) loadVDSO(p *process, m unwind.Mapping) (*elf.File, error) {
	// Every process of one architecture has the same.
	return c.cached(fileKey{path: m.Path + p.arch.Name, uid: p.user.uid}, func() (*elf.File, error) {
		memory, err := p.user.open(func() (*os.File, error) { return os.Open(procfs.Path(p.pid, "mem")) })
		if err != nil {
			return nil, err
		}
		defer memory.Close()
		image := make([]byte, min(m.End-m.Start, maxVDSOBytes))
		if _, err := memory.ReadAt(image, int64(m.Start)); err != nil {
			return nil, err
		}
		return elf.FromBytes(m.Path, image)
	})
}

func (c *fileCache) cached(key fileKey, load func() (*elf.File, error)) (*elf.File, error) {
	c.mutex.Lock()
	defer c.mutex.Unlock()
	if file := c.files[key]; file != nil {
		return file, nil
	}
	file, err := load()
	if err != nil {
		return nil, err
	}
	if c.files == nil {
		c.files = map[fileKey]*elf.File{}
	}
	c.files[key] = file
	return file, nil
}

func (c *fileCache) close() {
	for _, file := range c.files {
		file.Close()
	}
	c.files = nil
}

// openMapped opens the very file that is mapped, with no more rights than the process
// has. The path is the process's own, in its sandbox or container.
func openMapped(pid int, user identity, m unwind.Mapping) (*os.File, error) {
	var named *os.File
	var firstErr error
	for i, candidate := range mappedFileCandidates(pid, user, m) {
		f, err := candidate()
		if err != nil {
			if i == 0 || errors.Is(firstErr, os.ErrNotExist) && !m.Deleted {
				firstErr = err
			}
			continue
		}
		if info, err := f.Stat(); err == nil && (m.Inode == 0 || info.Sys().(*syscall.Stat_t).Ino == m.Inode) {
			_ = named.Close() // a nil file is fine
			return f, nil
		}
		// Overlay file systems can show another inode in the maps.
		if named == nil && i == 0 && !m.Deleted {
			named = f
		} else {
			_ = f.Close()
		}
	}
	switch {
	case named != nil:
		return named, nil
	case m.Deleted || firstErr == nil:
		return nil, errors.New("it was deleted or replaced")
	}
	return nil, firstErr
}

func mappedFileCandidates(pid int, user identity, m unwind.Mapping) []func() (*os.File, error) {
	candidates := []func() (*os.File, error){
		func() (*os.File, error) { return user.openBelow(procfs.Path(pid, "root"), m.Path) },
		func() (*os.File, error) { return user.openBelow("/", m.Path) },
	}
	if m.Inode == 0 {
		return candidates
	}
	links := []string{fmt.Sprintf("map_files/%x-%x", m.Start, m.End), "exe"}
	if m.Deleted { // perhaps a memfd, or unlinked while it is still open
		for _, fd := range procfs.IDs(procfs.Path(pid, "fd")) {
			links = append(links, fmt.Sprintf("fd/%d", fd))
		}
	}
	for _, link := range links {
		candidates = append(candidates, func() (*os.File, error) { return user.openLink(procfs.Path(pid, link)) })
	}
	return candidates
}
