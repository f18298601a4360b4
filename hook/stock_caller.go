package hook

import (
	"fmt"
	"io"
	"net"
	"os"
	"time"

	"golang.org/x/sys/unix"

	"nativehook/configs"
)

// This file is the stock client's socket, from its greeting until it has a ring.

const (
	serviceFrame = 0x00000001
	dataFrame    = 0x10000000

	// greetingLimit is long, because closing the socket before the greeting is over kills the app with SIGPIPE.
	greetingLimit = 30 * time.Second
	// hangUpLimit is how long a client from 6.0 on may take to answer the end of the socket with its own.
	hangUpLimit = 500 * time.Millisecond
	// stopLimit is how long a client may take to unhook. A frozen app never does.
	stopLimit = 5 * time.Second
)

// A StockProcess is the process at the other end of a hook socket.
type StockProcess interface {
	Alive() bool
	Maps() ([]byte, error)
	// StopHook sends the stop signal, unless that would kill the process.
	StopHook() error
}

// A StockCaller is a stock client that has connected and waits for its config. It must
// be given to Accept or Dismiss: just closing the socket silences an older client for good.
type StockCaller struct {
	conn    *net.UnixConn
	process StockProcess
	pid     uint32 // as it claims, which may be in another namespace
}

// GreetStock reads a client's opening messages. The caller then owns the connection.
func GreetStock(conn *net.UnixConn, process StockProcess) (*StockCaller, error) {
	_ = conn.SetDeadline(time.Now().Add(greetingLimit))
	pid, err := readGreeting(conn)
	if err != nil {
		return nil, err
	}
	return &StockCaller{conn, process, pid}, nil
}

func readGreeting(r io.Reader) (pid uint32, err error) {
	const serviceNameBytes, heartbeat = 64, ^uint32(0)
	body, err := readFrame(r, serviceFrame, serviceNameBytes)
	if err != nil {
		return 0, err
	}
	if service := text(body, serviceNameBytes); string(service) != "HookService" {
		return 0, fmt.Errorf("it asks for the service %q", service)
	}
	for {
		body, err := readFrame(r, dataFrame, 4)
		if err != nil {
			return 0, err
		}
		if pid := le.Uint32(body); pid != heartbeat {
			return pid, nil
		}
	}
}

const frameHeaderBytes = 8

func readFrame(r io.Reader, wantedKind uint32, bodyBytes int) (body []byte, err error) {
	var header [frameHeaderBytes]byte
	if _, err := io.ReadFull(r, header[:]); err != nil {
		return nil, err
	}
	kind, size := le.Uint32(header[:]), le.Uint32(header[4:])
	if kind != wantedKind || size != uint32(frameHeaderBytes+bodyBytes) {
		return nil, fmt.Errorf("a frame of kind %#x and %d bytes is not the stock client's greeting", kind, size)
	}
	body = make([]byte, bodyBytes)
	_, err = io.ReadFull(r, body)
	return body, err
}

// send passes the config, and then each descriptor on a byte of its own.
func (c *StockCaller) send(config []byte, descriptors ...int) error {
	frame := le.AppendUint32(nil, dataFrame)
	frame = le.AppendUint32(frame, uint32(frameHeaderBytes+len(config)))
	if _, err := c.conn.Write(append(frame, config...)); err != nil {
		return err
	}
	for _, fd := range descriptors {
		if _, _, err := c.conn.WriteMsgUnix([]byte{0}, unix.UnixRights(fd), nil); err != nil {
			return err
		}
	}
	return nil
}

// Dismiss sees off a client that is not to be recorded.
//
// The release may have been named wrongly, so this goes the one way that suits every client
// without a ring: it ends the socket, which is enough from 6.0, and signals one that stays.
func (c *StockCaller) Dismiss(configs.Release) {
	defer c.conn.Close()
	_ = c.conn.CloseWrite() // it may have gone already
	if c.awaitHangUp(hangUpLimit) {
		return
	}
	if c.process.StopHook() == nil {
		c.awaitHangUp(stopLimit)
	}
}

func (c *StockCaller) awaitHangUp(limit time.Duration) (hungUp bool) {
	_ = c.conn.SetReadDeadline(time.Now().Add(limit))
	_, err := io.Copy(io.Discard, c.conn)
	return !os.IsTimeout(err)
}
