package hook

import (
	"bytes"
	"cmp"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"net"
	"sync/atomic"
	"time"

	"golang.org/x/sys/unix"

	"nativehook/configs"
	"nativehook/internal/event"
	"nativehook/internal/formats/pb"
)

// ErrWrongDialect is Drain's error when the client ignored our config, as it does with another release's.
var ErrWrongDialect = errors.New("its client did not take the ring")

// A StockProcess is the process at the other end of a hook socket.
type StockProcess interface {
	Alive() bool
	Maps() ([]byte, error)
	// StopHook sends the stop signal, unless that would kill the process.
	StopHook() error
}

// StockOptions say what OpenHarmony's client is to do.
type StockOptions struct {
	Release configs.Release
	Config  *pb.NativeHookConfig // resolved for the client's architecture
	Clock   int32
	// WordSize is 4 or 8. With Unsure, the ring is laid out so that it harms neither
	// kind of client, and the first record tells whether it was right.
	WordSize int
	Unsure   bool
}

const (
	serviceFrame = 0x00000001
	dataFrame    = 0x10000000

	// stopLimit is how long a client may take to unhook. A frozen app never does.
	stopLimit = 5 * time.Second
	// A client that has not mapped the ring by acceptLimit never will.
	acceptLimit = 3 * time.Second
	// lookPeriod is how often /proc is asked what the socket cannot tell.
	lookPeriod = 100 * time.Millisecond
)

// A StockCaller is a stock client that has connected and waits for its config. It must
// be given to Accept or Dismiss: just closing the socket silences an older client for good.
type StockCaller struct {
	conn    *net.UnixConn
	process StockProcess
	pid     uint32 // as it claims, which may be in another namespace
}

// GreetStock reads a client's opening messages. The caller then owns the connection.
func GreetStock(conn *net.UnixConn, process StockProcess) (*StockCaller, error) {
	_ = conn.SetDeadline(time.Now().Add(handshakeLimit))
	pid, err := readGreeting(conn)
	if err != nil {
		return nil, err
	}
	return &StockCaller{conn, process, pid}, nil
}

func readGreeting(r io.Reader) (pid uint32, err error) {
	frame := func(kind uint32, size int) ([]byte, error) {
		b := make([]byte, 8+size)
		if _, err := io.ReadFull(r, b[:8]); err != nil {
			return nil, err
		}
		if le.Uint32(b) != kind || le.Uint32(b[4:]) != uint32(len(b)) {
			return nil, fmt.Errorf("a frame of kind %#x and %d bytes is not the stock client's greeting", le.Uint32(b), le.Uint32(b[4:]))
		}
		_, err := io.ReadFull(r, b[8:])
		return b[8:], err
	}
	body, err := frame(serviceFrame, 64)
	if err == nil && string(text(body, 64)) != "HookService" {
		err = fmt.Errorf("it asks for the service %q", text(body, 64))
	}
	for pid = ^uint32(0); err == nil && pid == ^uint32(0); { // -1 is a heartbeat
		if body, err = frame(dataFrame, 4); err == nil {
			pid = le.Uint32(body)
		}
	}
	return pid, err
}

// askToStop reports whether the client was signalled. If not, it reads the end of the socket.
func (c *StockCaller) askToStop(d *dialect) bool {
	if !d.hangUp && c.process.StopHook() == nil {
		return true
	}
	_ = c.conn.CloseWrite() // it may have gone already
	return false
}

// Dismiss sees off a client that is not to be recorded.
func (c *StockCaller) Dismiss(release configs.Release) {
	if c.askToStop(dialects[release]) {
		_ = c.conn.SetDeadline(time.Now().Add(stopLimit))
		_, _ = io.Copy(io.Discard, c.conn) // whatever ends this, we close
	}
	_ = c.conn.Close()
}

// Stock is a connection to OpenHarmony's own client.
type Stock struct {
	caller  *StockCaller
	decoder stockDecoder
	name    []byte // of the ring, in the client's maps
	block   []byte
	// The client's eventfd is never read: it could make that block. Edges are enough.
	poller, notifier, waker int

	unsure, mapped, refused bool
	hungUp, gone, overdue   bool
	began, looked           time.Time
	pause                   time.Duration
	stoppedAt               atomic.Pointer[time.Time]
	over                    atomic.Bool // gone, for other goroutines
}

// Accept sends the config and the ring. After an error the caller is still to be dismissed.
func (c *StockCaller) Accept(options StockOptions) (*Stock, error) {
	d, narrow := dialects[options.Release], 0
	if options.WordSize == 4 {
		narrow = 1
	}
	s := &Stock{caller: c, name: []byte("nativehook-" + rand.Text()), unsure: options.Unsure, began: time.Now(), poller: -1, notifier: -1, waker: -1}
	size := int(options.Config.SmbPages) * 4096
	memory, err := sharedBlock(string(s.name), size)
	if err != nil {
		return nil, err
	}
	defer unix.Close(memory)
	if s.block, err = unix.Mmap(memory, 0, size, unix.PROT_READ|unix.PROT_WRITE, unix.MAP_SHARED); err != nil {
		return nil, fmt.Errorf("mapping the ring: %w", err)
	}
	if at := ringLayouts[narrow]; options.Unsure {
		le.PutUint32(s.block[8:], uint32(size-ringLayouts[0].data))
	} else {
		le.PutUint32(s.block[8:], uint32(size-at.data))
		le.PutUint32(s.block[at.mutex:], d.mutexType)
	}
	s.decoder = newStockDecoder(d, options.Config, s.block, narrow)
	s.decoder.pid = c.pid
	if err = s.makePoller(); err == nil {
		err = c.send(d.encodeConfig(options.Config, options.Clock, narrow), memory, s.notifier)
	}
	if err != nil {
		return nil, errors.Join(fmt.Errorf("passing the ring to the client: %w", err), s.release())
	}
	return s, nil
}

func (c *StockCaller) send(config []byte, descriptors ...int) error {
	_, err := c.conn.Write(append(le.AppendUint32(le.AppendUint32(nil, dataFrame), uint32(8+len(config))), config...))
	for _, fd := range descriptors {
		if err == nil {
			_, _, err = c.conn.WriteMsgUnix([]byte{0}, unix.UnixRights(fd), nil)
		}
	}
	return err
}

// socketEvent marks the socket among the poller's descriptors.
const socketEvent = 1

func (s *Stock) makePoller() (err error) {
	if s.poller, err = unix.EpollCreate1(unix.EPOLL_CLOEXEC); err != nil {
		return err
	}
	for _, fd := range []*int{&s.notifier, &s.waker} {
		if *fd, err = unix.Eventfd(0, unix.EFD_CLOEXEC|unix.EFD_NONBLOCK); err == nil {
			err = unix.EpollCtl(s.poller, unix.EPOLL_CTL_ADD, *fd, &unix.EpollEvent{Events: unix.EPOLLIN | unix.EPOLLET})
		}
		if err != nil {
			return err
		}
	}
	raw, rawErr := s.caller.conn.SyscallConn()
	if rawErr == nil {
		rawErr = raw.Control(func(fd uintptr) {
			err = unix.EpollCtl(s.poller, unix.EPOLL_CTL_ADD, int(fd), &unix.EpollEvent{Events: unix.EPOLLRDHUP, Fd: socketEvent})
		})
	}
	return cmp.Or(rawErr, err)
}

// Drain implements Client.
func (s *Stock) Drain(handle func(*event.Event)) error {
	d := &s.decoder
	if s.refused {
		return ErrWrongDialect
	}
	if s.unsure && !s.isSilent() {
		// Byte 44 starts a 32-bit client's first piece, and is an unused part of a 64-bit one's mutex.
		if s.unsure = false; d.narrow != (word(s.block, 44).Load() != 0) {
			return errors.New("its executable cannot be read, and its word size is not nativehook's own")
		}
	}
	before := d.ring.records
	d.handle = handle
	err := d.ring.drain(s.gone, d.decode)
	// A client that waits for room posts nothing, so a busy ring is looked at again soon.
	if s.pause = min(2*s.pause+time.Millisecond, lookPeriod); d.ring.records != before {
		s.pause = time.Millisecond
	}
	return err
}

// Wait implements Client.
func (s *Stock) Wait(timeout time.Duration) {
	var events [3]unix.EpollEvent
	n, _ := unix.EpollWait(s.poller, events[:], int(max(min(timeout, s.pause).Milliseconds(), 1)))
	for _, e := range events[:max(n, 0)] {
		s.hungUp = s.hungUp || e.Fd == socketEvent
	}
}

// Wake implements Client.
func (s *Stock) Wake() { _, _ = unix.Write(s.waker, []byte{1, 0, 0, 0, 0, 0, 0, 0}) }

// Stop implements Client.
func (s *Stock) Stop() {
	if s.over.Load() {
		return // its process may be in another recording by now
	}
	if now := time.Now(); s.stoppedAt.CompareAndSwap(nil, &now) {
		s.caller.askToStop(s.decoder.dialect)
		s.Wake()
	}
}

// Ended implements Client. A forked child keeps the socket open, so its end is not the only sign.
func (s *Stock) Ended() bool {
	defer func() { s.over.Store(s.gone) }()
	if s.gone = s.gone || s.hungUp; s.gone || time.Since(s.looked) < lookPeriod {
		return s.gone
	}
	s.looked = time.Now()
	stopped := s.stoppedAt.Load()
	s.gone = !s.caller.process.Alive()
	if late := time.Since(s.began) > acceptLimit; !s.gone && (stopped != nil || !s.mapped && (!late || s.isSilent())) {
		if maps, err := s.caller.process.Maps(); err == nil && len(maps) > 0 {
			mapped := bytes.Contains(maps, s.name)
			s.gone, s.mapped = s.mapped && !mapped, s.mapped || mapped
			s.refused = late && !s.mapped && s.isSilent()
		}
	}
	if !s.gone && stopped != nil && time.Since(*stopped) > stopLimit {
		s.gone, s.overdue = true, true
	}
	return s.gone
}

func (s *Stock) isSilent() bool { return s.decoder.ring.write.Load() == 0 }

// Lost implements Client. A client that is not blocked drops records without counting them.
func (s *Stock) Lost() uint64 { return uint64(s.decoder.ring.missing) }

// Close implements Client.
func (s *Stock) Close() error {
	err := errors.Join(s.caller.conn.Close(), s.release())
	if s.overdue {
		err = errors.Join(err, fmt.Errorf("it did not unhook within %v; it may have to be restarted before it can be recorded again", stopLimit))
	}
	return err
}

func (s *Stock) release() error {
	for _, fd := range []int{s.poller, s.notifier, s.waker} {
		if fd >= 0 {
			_ = unix.Close(fd)
		}
	}
	return unix.Munmap(s.block)
}
