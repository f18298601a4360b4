package live

import (
	"context"
	"errors"
	"io/fs"
	"net"
	"os"
	"syscall"

	"nativehook/hook"
)

func bindUnix(path string) (net.Listener, error) {
	if path == "" {
		return nil, errors.New("a unix socket needs a path")
	}
	if path[0] == '@' {
		listener, err := net.ListenUnix("unix", &net.UnixAddr{Name: path})
		return ownersOnly{listener}, err
	}
	if isStaleSocket(path) {
		_ = os.Remove(path) // binding will say if it is still there
	}
	// The file takes its mode from the socket, so there is no moment at which others may connect.
	private := net.ListenConfig{Control: func(_, _ string, conn syscall.RawConn) error {
		var err error
		return errors.Join(conn.Control(func(fd uintptr) { err = syscall.Fchmod(int(fd), 0o600) }), err)
	}}
	return private.Listen(context.Background(), "unix", path)
}

// isStaleSocket is true of the socket of a recorder that was killed.
func isStaleSocket(path string) bool {
	info, err := os.Lstat(path)
	if err != nil || info.Mode().Type() != fs.ModeSocket {
		return false
	}
	conn, err := net.Dial("unix", path)
	if err == nil {
		_ = conn.Close()
	}
	return errors.Is(err, syscall.ECONNREFUSED)
}

// ownersOnly does for an abstract socket what mode 0600 does for a file.
type ownersOnly struct{ *net.UnixListener }

func (l ownersOnly) Accept() (net.Conn, error) {
	for {
		conn, err := l.AcceptUnix()
		if err != nil {
			return nil, err
		}
		peer, err := hook.Peer(conn)
		if err == nil && (peer.Uid == 0 || int(peer.Uid) == os.Geteuid()) {
			return conn, nil
		}
		_ = conn.Close()
	}
}
