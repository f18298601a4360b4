// Package hook is the daemon's end of each client: the handshake, the shared ring,
// and the decoding of its records into events.
//
// All that a client sends or can write to is untrusted. A field is read once and
// checked, and a client that lies gets an error that ends only its own recording.
package hook

import (
	"fmt"
	"net"
	"time"

	"golang.org/x/sys/unix"

	"nativehook/internal/event"
)

// A Client is one connected address space. Only Stop and Wake may be called from
// more than one goroutine, and nothing after Close.
type Client interface {
	// Traits says how this kind of client differs from the others.
	Traits() event.Traits
	// Drain passes the records that are ready to handle, in order. It takes at most
	// one ringful, so that it returns even while the client keeps writing.
	Drain(handle func(*event.Event)) error
	// SendRunsTo lets Drain pass plain mallocs and frees to this handler instead, many at a time. nil ends that.
	SendRunsTo(handle func(*event.Run))
	// IsHeldUp reports that the latest Drain stopped at a record or a count that was not yet whole.
	IsHeldUp() bool
	// Wait sleeps until there is work, or at most for the timeout.
	Wait(timeout time.Duration)
	// Wake ends a Wait early.
	Wake()
	// Stop asks the client to log no more. Draining must go on until it has Ended.
	Stop()
	// Ended reports that no more will be written, so that the next Drain is the last.
	Ended() bool
	// Lost returns how many events are known to be missing.
	Lost() uint64
	Close() error
}

// Peer returns who is at the other end of a connection, as the kernel knows it.
func Peer(conn *net.UnixConn) (*unix.Ucred, error) {
	raw, err := conn.SyscallConn()
	if err != nil {
		return nil, err
	}
	var peer *unix.Ucred
	var peerErr error
	if err := raw.Control(func(fd uintptr) { peer, peerErr = unix.GetsockoptUcred(int(fd), unix.SOL_SOCKET, unix.SO_PEERCRED) }); err != nil {
		return nil, err
	}
	return peer, peerErr
}

// sealedMemory makes a shared file whose size no client can change, since reading
// past the end of a shrunken one would kill the daemon.
func sealedMemory(name string, size int) (int, error) {
	fd, err := unix.MemfdCreate(name, unix.MFD_CLOEXEC|unix.MFD_ALLOW_SEALING)
	if err != nil {
		return -1, fmt.Errorf("making shared memory: %w", err)
	}
	if err := sealAtSize(fd, size); err != nil {
		_ = unix.Close(fd)
		return -1, err
	}
	return fd, nil
}

func sealAtSize(fd, size int) error {
	err := unix.Ftruncate(fd, int64(size))
	if err == nil {
		_, err = unix.FcntlInt(uintptr(fd), unix.F_ADD_SEALS, unix.F_SEAL_SHRINK|unix.F_SEAL_GROW|unix.F_SEAL_SEAL)
	}
	if err != nil {
		return fmt.Errorf("making %d bytes of shared memory: %w", size, err)
	}
	return nil
}
