package daemon

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"path/filepath"
	"sync"
	"time"

	"nativehook/daemon/internal/access"
	"nativehook/hook"
	"nativehook/internal/openharmony/device"
)

// This file is the control socket: one JSON request and one reply on each connection.

const (
	maxRequestBytes = 1 << 20
	// talkLimit is how long a caller may take over its request, or over reading the reply.
	talkLimit = 5 * time.Second
)

func usualControlSocket() string {
	dir := filepath.Dir(device.HookSocket)
	if !device.Exists(dir) {
		dir = "/run"
	}
	return filepath.Join(dir, "nativehook_control")
}

// unnamedSocket is the control socket of a service that init has given none, as the stock `sa` is:
// its user may not make one in /dev/unix/socket. This one is in the abstract namespace.
const unnamedSocket = "@nativehook_control"

// openControlSocket binds the path given, or else the usual one.
func openControlSocket(given string) (*socket, error) {
	usual := usualControlSocket()
	if given == "" && IsStartedByInit() && os.Getenv(initVariable(usual)) == "" {
		listener, err := net.ListenUnix("unix", &net.UnixAddr{Name: unnamedSocket})
		return &socket{UnixListener: listener, path: unnamedSocket}, err
	}
	return openSocket(given, usual)
}

// IsStartedByInit reports whether OpenHarmony's init has handed us the hook socket.
func IsStartedByInit() bool { return os.Getenv(initVariable(device.HookSocket)) != "" }

// dialUnnamed refuses any listener but the device's daemon, since anyone could have taken the name.
func dialUnnamed() (net.Conn, error) {
	conn, err := net.DialUnix("unix", nil, &net.UnixAddr{Name: unnamedSocket})
	if err != nil {
		return nil, err
	}
	peer, err := hook.Peer(conn)
	if err != nil || peer.Uid != 0 && (peer.Uid != device.DaemonUID || !device.This.IsOpenHarmony()) {
		return nil, errors.Join(errors.New("it is not the daemon's"), conn.Close())
	}
	return conn, nil
}

// dialControl connects to the path given, or else to where a service usually is.
func dialControl(given string) (net.Conn, error) {
	path := cmp.Or(given, usualControlSocket())
	conn, err := net.Dial("unix", path)
	if err == nil {
		return conn, nil
	}
	if given == "" {
		if conn, err := dialUnnamed(); err == nil {
			return conn, nil
		}
	}
	return nil, fmt.Errorf("no service answers at %s (%w); `nativehook serve` starts one", path, errors.Unwrap(err))
}

// Call sends a request to the service at a control socket, or at the usual one if that is "".
func Call(path string, request Request) (reply Reply, err error) {
	conn, err := dialControl(path)
	if err != nil {
		return reply, err
	}
	defer conn.Close()
	err = json.NewEncoder(conn).Encode(request)
	if err == nil {
		err = json.NewDecoder(conn).Decode(&reply)
	}
	if err != nil {
		return reply, fmt.Errorf("the service at %s did not reply: %w", conn.RemoteAddr(), err)
	} else if reply.Error != "" {
		return reply, errors.New(reply.Error)
	}
	return reply, nil
}

// serveControl returns when the socket is closed and every caller has its reply.
func serveControl(control *socket, handle func(access.Identity, Request) Reply, warnf func(string, ...any)) {
	var callers sync.WaitGroup
	defer callers.Wait()
	acceptEach(control.UnixListener, warnf, func(conn *net.UnixConn) {
		callers.Go(func() {
			defer conn.Close()
			var request Request
			_ = conn.SetReadDeadline(time.Now().Add(talkLimit))
			caller, err := access.OfCaller(conn)
			if err == nil {
				err = json.NewDecoder(io.LimitReader(conn, maxRequestBytes)).Decode(&request)
			}
			reply := Reply{Error: fmt.Sprint("bad request: ", err)}
			if err == nil {
				reply = handle(caller, request)
			}
			_ = conn.SetWriteDeadline(time.Now().Add(talkLimit))
			_ = json.NewEncoder(conn).Encode(reply) // a caller that has left has no use for it
		})
	})
}
