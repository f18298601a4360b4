package hook

import (
	"debug/elf"
	"encoding/binary"
	"errors"
	"fmt"
	"net"
	"time"

	"golang.org/x/sys/unix"

	"nativehook/configs"
	"nativehook/internal/event"
)

// This file is our own client as OpenHarmony's hook: see client/src/app.c.

// ErrUnhooked is the error of a Drain once an app's client has stopped without being told to.
var ErrUnhooked = errors.New("it got signal 37 from elsewhere, or took nativehook for gone")

// An AppProcess is the process at the other end of a hook socket.
type AppProcess interface {
	Alive() bool
	// Image changes with an exec. It is "" while that cannot be told.
	Image() string
	IsApp() bool
}

// AppOptions add to NativeOptions what only an app can do.
type AppOptions struct {
	NativeOptions
	// WantsReport and ReportKind are as in StockOptions, except that the report always comes at the start.
	WantsReport bool
	ReportKind  int32
}

// IsOwnCaller reports whether the client on a hook socket is ours, and not the stock one. It leaves the greeting unread.
func IsOwnCaller(conn *net.UnixConn) bool {
	raw, err := conn.SyscallConn()
	if err != nil {
		return false
	}
	_ = conn.SetDeadline(time.Now().Add(greetingLimit))
	var first [4]byte
	_ = raw.Read(func(fd uintptr) (isDone bool) {
		_, _, err := unix.Recvfrom(int(fd), first[:], unix.MSG_PEEK)
		return !errors.Is(err, unix.EAGAIN)
	})
	const firstVersion, lastVersion = 5, 255 // the stock client begins with serviceFrame
	version := le.Uint32(first[:])
	return firstVersion <= version && version <= lastVersion
}

// AcceptApp shakes hands with our client in an app. Closing the connection without it sends the client away unharmed.
func AcceptApp(conn *net.UnixConn, pid int, process AppProcess, options AppOptions) (*Native, error) {
	_ = conn.SetDeadline(time.Now().Add(handshakeLimit))
	var hello nativeHello
	if err := binary.Read(conn, binary.LittleEndian, &hello); err != nil {
		return nil, fmt.Errorf("reading the client's hello: %w", err)
	}
	if err := hello.check(); err != nil {
		return nil, fmt.Errorf("%w; restart the app, since it keeps the first client that it loads", err)
	}
	settings, err := options.appSettings()
	if err != nil {
		return nil, err
	}
	file, err := unix.MemfdCreate("nativehook", unix.MFD_CLOEXEC|unix.MFD_ALLOW_SEALING)
	if err != nil {
		return nil, fmt.Errorf("making shared memory: %w", err)
	}
	n, err := newNative(file, nativeProcess{pid: pid, machine: elf.Machine(hello.Machine), isApp: process.IsApp()}, options.NativeOptions)
	if err != nil {
		return nil, err
	}
	n.OwnCode = hello.OwnCode
	n.app = &appLink{process: process, image: process.Image(), began: time.Now()}
	n.header.app = settings
	if _, _, err := conn.WriteMsgUnix(le.AppendUint32(nil, uint32(len(n.memory))), unix.UnixRights(file), nil); err != nil {
		return nil, errors.Join(err, n.Close())
	}
	return n, nil
}

func (o AppOptions) appSettings() (s appSettings, err error) {
	const shortTable = 3
	config := o.Config
	if config.JsStackReport > 0 {
		s.scriptMode = config.JsStackReport
		s.scriptDepth = uint8(config.MaxJsStackDepth)
		s.sendsText = 1
		copy(s.leftOut[:len(s.leftOut)-1], config.FilterNapiName)
	}
	switch {
	case o.WantsReport && o.ReportKind == shortTable:
		s.reportOptions[0] = 's'
	case o.WantsReport:
		s.reportOptions[0] = 'a'
	}
	s.resources, err = configs.ResourceMask(config.RestraceTag)
	return s, err
}

// An appLink is what a Native has besides for an app.
type appLink struct {
	process       AppProcess
	image         string
	began, looked time.Time
	tookRing      bool
	report        []byte // the allocator's, so far
}

func (a *appLink) hasRefusedRing(isTaken bool) bool {
	a.tookRing = isTaken
	return !isTaken && time.Since(a.began) > handshakeLimit
}

// TookRing reports whether an app had mapped the ring by the latest Drain. It may be called after Close.
func (n *Native) TookRing() bool { return n.app.tookRing }

// hasEnded goes by /proc, since a device's policy does not let its daemon lock the shared file.
func (a *appLink) hasEnded() bool {
	const period = 10 * time.Millisecond
	if time.Since(a.looked) < period {
		return false
	}
	a.looked = time.Now()
	image := a.process.Image()
	return !a.process.Alive() || image != a.image && image != "" && a.image != ""
}

// completes finishes the decoding of a record that only an app sends, and reports whether it makes an event.
func (a *appLink) completes(ev *event.Event) bool {
	switch ev.Kind {
	case event.TracedMove:
		if len(ev.Text) != 8 {
			return false
		}
		ev.Offset = le.Uint64(ev.Text)
	case event.AllocatorStats:
		if len(ev.Text) != 0 {
			a.report = append(a.report, ev.Text[:min(len(ev.Text), longestText-len(a.report))]...)
			return false
		}
		ev.Text, a.report = a.report, nil
	default:
		ev.Chain = ev.Size<<32 | ev.Addr
	}
	return true
}
