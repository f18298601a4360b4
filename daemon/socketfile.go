package daemon

import (
	"errors"
	"io/fs"
	"net"
	"os"
	"path/filepath"
	"strings"
	"time"

	"golang.org/x/sys/unix"
)

// A child in a network namespace of its own, as in a build sandbox, cannot reach a name in our
// abstract namespace. So a launch also listens at a file, beside the library that the child has loaded.

const socketSuffix = ".socket"

// launchSocketName returns one name for both. It is a path unless that would be too long for a socket.
func launchSocketName(libraryDir string) string {
	const longestPath = 106
	path := filepath.Join(libraryDir, socketName()+socketSuffix)
	if len(path) > longestPath {
		return socketName()
	}
	return path
}

// listenAtFile may fail, since few children need it. Those are then listed as unrecorded.
func (l *nativeListener) listenAtFile(path string) {
	if !filepath.IsAbs(path) {
		return
	}
	removeDeadSockets(filepath.Dir(path))
	listener, err := net.ListenUnix("unix", &net.UnixAddr{Name: path})
	if err != nil {
		return
	}
	_ = os.Chmod(path, 0o666) // a child may have become another user, and is admitted by its descent
	l.atFile = listener
	l.greeting.Go(func() { l.accept(listener) })
}

// removeDeadSockets clears away what killed recordings have left.
func removeDeadSockets(dir string) {
	entries, _ := os.ReadDir(dir)
	for _, entry := range entries {
		if entry.Type() != fs.ModeSocket || !strings.HasSuffix(entry.Name(), socketSuffix) {
			continue
		}
		info, err := entry.Info()
		if err != nil || time.Since(info.ModTime()) < time.Minute { // a new one may not be listening yet
			continue
		}
		path := filepath.Join(dir, entry.Name())
		conn, err := net.Dial("unix", path)
		if err == nil {
			_ = conn.Close()
		} else if errors.Is(err, unix.ECONNREFUSED) {
			_ = os.Remove(path)
		}
	}
}
