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
	"nativehook/internal/openharmony/device"
)

// This file is the service's whole transport: one JSON request and one reply on a unix
// socket. Another transport has only to learn who calls, and pass that to Service.handle.

const (
	maxRequestBytes = 1 << 20
	// talkLimit is how long a caller may take over its request, or over reading the reply.
	talkLimit = 5 * time.Second
)

func usualControlSocket() string {
	dir := filepath.Dir(device.HookSocket)
	if _, err := os.Stat(dir); err != nil {
		dir = "/run"
	}
	return filepath.Join(dir, "nativehook_control")
}

// Call sends a request to the service at a control socket, or at the usual one if that is "".
func Call(path string, request Request) (reply Reply, err error) {
	path = cmp.Or(path, usualControlSocket())
	conn, err := net.Dial("unix", path)
	if err != nil {
		return reply, fmt.Errorf("no service answers at %s (%w); `nativehook serve` starts one", path, errors.Unwrap(err))
	}
	defer conn.Close()
	err = json.NewEncoder(conn).Encode(request)
	if err == nil {
		err = json.NewDecoder(conn).Decode(&reply)
	}
	if err != nil {
		return reply, fmt.Errorf("the service at %s did not reply: %w", path, err)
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
