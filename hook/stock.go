package hook

import (
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"os"
	"sync/atomic"
	"time"

	"github.com/edsrzf/mmap-go"
	"golang.org/x/sys/unix"

	"nativehook/configs"
	"nativehook/internal/event"
	"nativehook/internal/formats/pb"
)

// ErrNoRing is Drain's error when an app's client has not mapped the ring, as the stock one does not with another release's config.
var ErrNoRing = errors.New("its client did not take the ring")

// StockOptions say what OpenHarmony's client is to do.
type StockOptions struct {
	Release configs.Release
	Config  *pb.NativeHookConfig // resolved for the client's architecture
	Clock   int32
	// WordSize is 4 or 8. With Unsure, the ring is laid out so that it harms neither
	// kind of client, and the first record tells whether it was right.
	WordSize int
	Unsure   bool
	// SampleHere asks the client for every block, and samples them in the daemon.
	SampleHere bool
	// WantsReport asks for the allocator's statistics, which the client has from 5.0.0. ReportKind is 0 for the
	// full text at the start, 1 for that at the end, and from 5.1.0 also 2, which is as 0, and 3 for a short table.
	WantsReport bool
	ReportKind  int32
}

// Stock is a connection to OpenHarmony's own client.
type Stock struct {
	caller  *StockCaller
	decoder stockDecoder
	filter  stockFilter

	ringName []byte // in the client's maps
	block    mmap.MMap
	notifier *os.File // an eventfd that the client posts to
	unsure   bool     // of the word size

	woken chan struct{}
	pause time.Duration // the longest Wait

	life   stockLife
	hungUp atomic.Bool
	toStop atomic.Bool
}

// Accept sends the config and the ring. After an error the caller is still to be dismissed.
func (c *StockCaller) Accept(options StockOptions) (*Stock, error) {
	dialect := dialects[options.Release]
	if dialect == nil {
		return nil, fmt.Errorf("there is no wire for release %d", options.Release)
	}
	s := &Stock{
		caller:   c,
		filter:   newStockFilter(options),
		ringName: []byte("nativehook-" + rand.Text()),
		unsure:   options.Unsure,
		woken:    make(chan struct{}, 1),
		life:     stockLife{began: time.Now()},
	}
	if err := s.passRing(dialect, options); err != nil {
		return nil, errors.Join(fmt.Errorf("passing the ring to the client: %w", err), s.release())
	}
	_ = c.conn.SetDeadline(time.Time{})
	go s.watchSocket()
	go s.watchNotifier()
	return s, nil
}

func (s *Stock) passRing(dialect *dialect, options StockOptions) error {
	size := int(options.Config.SmbPages) * 4096
	fd, err := sharedBlock(string(s.ringName), size)
	if err != nil {
		return err
	}
	memory := os.NewFile(uintptr(fd), "ring")
	defer memory.Close()
	s.block, err = mmap.MapRegion(memory, size, mmap.RDWR, 0, 0)
	if err != nil {
		return err
	}
	notifier, err := unix.Eventfd(0, unix.EFD_CLOEXEC|unix.EFD_NONBLOCK)
	if err != nil {
		return err
	}
	s.notifier = os.NewFile(uintptr(notifier), "notifier")

	narrow := 0
	if options.WordSize == 4 {
		narrow = 1
	}
	layout := ringLayouts[narrow]
	if options.Unsure {
		le.PutUint32(s.block[capacityAt:], uint32(size-ringLayouts[0].data))
	} else {
		le.PutUint32(s.block[capacityAt:], uint32(size-layout.data))
		le.PutUint32(s.block[layout.mutex:], dialect.mutexType)
	}
	s.decoder = newStockDecoder(dialect, options.Config, s.block, narrow)
	s.decoder.pid = s.caller.pid
	s.decoder.handle = s.filter.pass
	if options.Clock == unix.CLOCK_THREAD_CPUTIME_ID { // each thread then has a time of its own
		s.decoder.orderedFrees, s.decoder.orderedMunmaps = false, false
	}

	config := dialect.encodeConfig(options.Config, options.Clock, narrow)
	if options.SampleHere {
		le.PutUint32(config[sampleIntervalAt:], 1)
	}
	if options.WantsReport {
		dialect.askForReport(config, options.ReportKind)
	}
	return s.caller.send(config, fd, notifier)
}

// watchSocket notices the client's end of the socket. It sends nothing after its greeting.
func (s *Stock) watchSocket() {
	_, _ = io.Copy(io.Discard, s.caller.conn) // an error is an end too
	s.hungUp.Store(true)
	s.Wake()
}

// watchNotifier wakes the loop at each post. It never reads, since the client could make that block.
func (s *Stock) watchNotifier() {
	raw, err := s.notifier.SyscallConn()
	if err != nil { // closed already
		return
	}
	_ = raw.Read(func(uintptr) (done bool) {
		s.Wake()
		return false
	})
}

// Drain implements Client.
func (s *Stock) Drain(handle func(*event.Event)) error {
	if s.life.refusedRing {
		return ErrNoRing
	}
	if err := s.checkWordSize(); err != nil {
		return err
	}
	ring := &s.decoder.ring
	before := ring.records
	s.filter.handle = handle
	err := ring.drain(s.life.ended, s.decoder.decode)
	// A client that waits for room posts nothing, so a busy ring is looked at again soon.
	if ring.records != before {
		s.pause = time.Millisecond
	} else {
		s.pause = min(2*s.pause+time.Millisecond, lookPeriod)
	}
	return err
}

func (s *Stock) checkWordSize() error {
	if !s.unsure || s.isSilent() {
		return nil
	}
	s.unsure = false
	// A 32-bit client's first piece starts in an unused part of a 64-bit one's mutex.
	isNarrow := word(s.block, ringLayouts[1].data).Load() != 0
	if isNarrow != s.decoder.narrow {
		return errors.New("its executable cannot be read, and its word size is not nativehook's own")
	}
	return nil
}

func (s *Stock) isSilent() bool { return s.decoder.ring.write.Load() == 0 }

// Wait implements Client.
func (s *Stock) Wait(timeout time.Duration) {
	select {
	case <-s.woken:
	case <-time.After(max(min(timeout, s.pause), time.Millisecond)):
	}
}

// Wake implements Client.
func (s *Stock) Wake() {
	select {
	case s.woken <- struct{}{}:
	default:
	}
}

// Stop implements Client. Ended takes the steps, since they depend on how far the client has got.
func (s *Stock) Stop() {
	s.toStop.Store(true)
	s.Wake()
}

// Lost implements Client. A client that is not blocked drops records without counting them.
func (s *Stock) Lost() uint64 { return uint64(s.decoder.ring.missing) }

// Close implements Client.
func (s *Stock) Close() error {
	err := errors.Join(s.caller.conn.Close(), s.release())
	if s.life.overdue {
		err = errors.Join(err, fmt.Errorf("it did not unhook within %v; it may have to be restarted before it can be recorded again", stopLimit))
	}
	return err
}

func (s *Stock) release() error {
	_ = s.notifier.Close() // a nil file is fine
	if s.block == nil {
		return nil
	}
	return s.block.Unmap()
}
