package access

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"syscall"

	"nativehook/internal/linux/procfs"
	"nativehook/unwind"
)

// A Process opens what one process has mapped, with no more rights than that process has.
type Process struct {
	PID  int
	User Identity
	// Injected is our own copy of the client library that an attach has loaded, or "".
	// Only root could open the process's copy, which is a memfd.
	Injected string
}

// IsInjected reports whether a mapping is of the client that we have loaded.
func (p Process) IsInjected(m unwind.Mapping) bool {
	return p.Injected != "" && m.Path == "/memfd:"+filepath.Base(p.Injected)
}

// OpenMemory opens the process's memory for reading.
func (p Process) OpenMemory() (*os.File, error) {
	return p.User.openLink(procfs.Path(procfs.WithMemory(p.PID), "mem"))
}

// ReadMaps returns the text of the process's maps file.
func (p Process) ReadMaps() ([]byte, error) { return procfs.MapsText(p.PID) }

// Rights tells apart the users for whom a path may lead to different results.
func (p Process) Rights() uint32 { return p.User.UID }

// OpenMapped opens the very file that is mapped. The path is the process's own, in its
// sandbox or container. A mapping with no inode stands for whatever has that path.
func (p Process) OpenMapped(m unwind.Mapping) (*os.File, error) {
	if p.IsInjected(m) {
		return os.Open(p.Injected)
	}
	var sameName *os.File // has the path, but another inode
	var failure error
	for i, open := range p.waysToOpen(m) {
		isByOwnPath := i == 0
		file, err := open()
		switch {
		case err != nil:
			if isByOwnPath || errors.Is(failure, os.ErrNotExist) && !m.Deleted {
				failure = err
			}
		case m.Inode == 0 || inodeOf(file) == m.Inode:
			_ = sameName.Close() // a nil file is fine
			return file, nil
		case isByOwnPath && !m.Deleted:
			sameName = file // overlay file systems can show another inode in the maps
		default:
			_ = file.Close()
		}
	}
	switch {
	case sameName != nil:
		return sameName, nil
	case m.Deleted || failure == nil:
		return nil, errors.New("it was deleted or replaced")
	}
	return nil, failure
}

// waysToOpen lists the places where a mapped file may be found, the likeliest first.
func (p Process) waysToOpen(m unwind.Mapping) []func() (*os.File, error) {
	id := procfs.WithMemory(p.PID)
	ways := []func() (*os.File, error){
		func() (*os.File, error) { return p.User.openBelow(procfs.Path(id, "root"), m.Path) },
		func() (*os.File, error) { return p.User.openBelow("/", m.Path) },
	}
	if m.Inode == 0 {
		return ways
	}
	links := []string{fmt.Sprintf("map_files/%x-%x", m.Start, m.End), "exe"}
	if m.Deleted { // perhaps a memfd, or unlinked while it is still open
		for _, fd := range procfs.IDs(procfs.Path(id, "fd")) {
			links = append(links, fmt.Sprintf("fd/%d", fd))
		}
	}
	for _, link := range links {
		ways = append(ways, func() (*os.File, error) { return p.User.openLink(procfs.Path(id, link)) })
	}
	return ways
}

func inodeOf(file *os.File) uint64 {
	info, err := file.Stat()
	if err != nil {
		return 0
	}
	return info.Sys().(*syscall.Stat_t).Ino
}
