package daemon

import (
	"encoding/binary"
	"fmt"
	"net"
	"path/filepath"
	"runtime"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"unsafe"

	"golang.org/x/sys/unix"

	"nativehook/configs"
	"nativehook/internal/formats/trace"
)

// A fakeNative writes the native wire by hand, so that it can lie.
type fakeNative struct {
	file   int
	memory []byte
	head   uint32
}

const (
	wireHead, wireTail, wireRing = 128, 384, 0x10000
	wireRingWords                = 16 * 4096 / 8

	wireFree, wireMalloc, wireMapsPart, wireMapsEnd, wireWantRule = 1, 2, 14, 15, 16
	wireExiting, wireRule, wireSnapshot                           = 17, 19, 0x80
)

type nativeRig struct {
	*Session
	listener *nativeListener
	mutex    sync.Mutex
	warnings string
}

func newNativeRig(t testing.TB, settings ...string) *nativeRig {
	config, rig := configs.New(), new(nativeRig)
	for _, setting := range append([]string{"smb_pages=16", "statistics_interval=3600"}, settings...) {
		if err := config.Set(setting); err != nil {
			t.Fatal(err)
		}
	}
	config.Output = filepath.Join(t.TempDir(), "out.htrace")
	config, err := ResolveNative(config, false)
	if err == nil {
		rig.Session, err = NewSession(Options{Config: config, Warn: func(message string) {
			rig.mutex.Lock()
			defer rig.mutex.Unlock()
			rig.warnings += message + "\n"
		}})
	}
	if err == nil {
		rig.listener = &nativeListener{session: rig.Session, attached: "launch", admit: func(*unix.Ucred) bool { return true }}
		rig.watchFamily(false)
		err = rig.listener.listen("@" + socketName())
	}
	if err == nil {
		err = rig.Begin()
	}
	if err != nil {
		t.Fatal(err)
	}
	return rig
}

// finish returns the processes, after checking that the trace can be read.
func (rig *nativeRig) finish(t testing.TB) []Summary {
	_ = rig.listener.Close()
	if err := rig.Finish(); err != nil {
		t.Fatal(err)
	}
	if _, err := trace.Read(rig.Paths(), trace.Options{}); err != nil {
		t.Fatalf("the trace cannot be read: %v", err)
	}
	return rig.Summaries()
}

func (rig *nativeRig) connect(t testing.TB) *fakeNative {
	conn, err := net.DialUnix("unix", nil, rig.listener.Addr().(*net.UnixAddr))
	if err != nil {
		t.Fatal(err)
	}
	defer conn.Close()
	size, control := make([]byte, 4), make([]byte, unix.CmsgSpace(4))
	_, _ = conn.Write([]byte{6, 0, 0, 0, 62, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0})
	if _, _, _, _, err := conn.ReadMsgUnix(size, control); err != nil {
		t.Fatal(err)
	}
	_, _ = conn.Read(make([]byte, 1)) // it closes once the process is in the session
	messages, _ := unix.ParseSocketControlMessage(control)
	files, _ := unix.ParseUnixRights(&messages[0])
	memory, err := unix.Mmap(files[0], 0, int(binary.LittleEndian.Uint32(size)), unix.PROT_READ|unix.PROT_WRITE, unix.MAP_SHARED)
	if err != nil {
		t.Fatal(err)
	}
	return &fakeNative{file: files[0], memory: memory}
}

func (c *fakeNative) word(offset int) *atomic.Uint32 {
	return (*atomic.Uint32)(unsafe.Pointer(&c.memory[offset]))
}

func (c *fakeNative) write(kind uint8, body ...uint64) {
	at := c.memory[wireRing+8*(c.head%wireRingWords):]
	for i, word := range body {
		binary.LittleEndian.PutUint64(at[8+8*i:], word)
	}
	binary.LittleEndian.PutUint64(at, uint64(c.head|1<<31)<<32|7<<8|uint64(kind))
	c.advance(uint32(1 + len(body)))
}

func (c *fakeNative) advance(words uint32) {
	c.head += words
	c.word(wireHead).Store(c.head)
}

func (c *fakeNative) malloc(addr, size uint64) { c.write(wireMalloc, 4, addr, size) }

func (c *fakeNative) rule(pc, frame uint64) { c.write(wireRule, 8, 0, 0, pc, frame, 16|8<<32, 0) }

func (c *fakeNative) exit() {
	_ = unix.Munmap(c.memory)
	_ = unix.Close(c.file)
}

func TestLyingNativeClientEndsOnlyItself(t *testing.T) {
	for lie, tell := range map[string]func(*fakeNative){
		"unread words":         func(c *fakeNative) { c.advance(1 << 30) },
		"kind 0":               func(c *fakeNative) { c.write(0, 4, 0, 0) },
		"of kind 2 and 0":      func(c *fakeNative) { c.write(wireMalloc, 0, 0, 0) },
		"passes the end":       func(c *fakeNative) { c.write(wireMalloc, 400, 0, 0) },
		"65535 frames":         func(c *fakeNative) { c.write(wireMalloc, 4|0xffff<<48, 0, 0) },
		"999 bytes":            func(c *fakeNative) { c.write(wireMalloc, 4|999<<16, 0, 0) },
		"never published":      func(c *fakeNative) { c.write(wireMalloc, 5|1<<48, 0, 0, 12345) },
		"a rule has 1 words":   func(c *fakeNative) { c.write(wireRule, 5, 0, 0, 0x1000) },
		"frame id 0x2,":        func(c *fakeNative) { c.rule(0x1000, 2) },
		"frame id 0x80100000,": func(c *fakeNative) { c.rule(0x1000, 0x80100000) },
		"a frame that was never": func(c *fakeNative) {
			c.rule(0x1000, 0x80000005)
			c.write(wireMalloc, 5|1<<48, 0, 0, 0x80000004)
		},
		"registers need": func(c *fakeNative) { c.write(wireMalloc|wireSnapshot, 5, 0, 0, 0) },
	} {
		rig := newNativeRig(t)
		liar, honest := rig.connect(t), rig.connect(t)
		if err := unix.Ftruncate(liar.file, 0); err == nil {
			t.Fatal("a client can shrink the shared file")
		}
		tell(liar)
		liar.exit()
		honest.malloc(16, 100)
		honest.exit()
		got := rig.finish(t)
		if got[0].Lost == 0 || got[1].Lost != 0 || got[1].Heap.LiveBytes != 100 || !strings.Contains(rig.warnings, lie) {
			t.Errorf("%s: %+v, with warnings %q", lie, got, rig.warnings)
		}
	}
}

func TestHolesAreSkippedAndCounted(t *testing.T) {
	rig := newNativeRig(t)
	c := rig.connect(t)
	c.malloc(16, 1)
	c.advance(9) // its writer died
	c.malloc(32, 20)
	c.write(wireFree, 16)
	c.advance(4)
	c.exit()
	if got := rig.finish(t)[0]; got.Lost != 2 || got.Heap.Allocations != 2 || got.Heap.LiveBytes != 20 {
		t.Errorf("got %+v, want 2 lost, 2 allocations and 20 bytes live", got)
	}
}

func TestACallThatTheExitCutsShortIsNotLost(t *testing.T) {
	rig := newNativeRig(t)
	c := rig.connect(t)
	c.write(wireExiting, 4, 0, 1)
	c.advance(4)
	c.malloc(32, 20)
	c.exit()
	if got := rig.finish(t)[0]; got.Lost != 0 || got.Heap.LiveBytes != 20 {
		t.Errorf("got %+v, want nothing lost and 20 bytes live", got)
	}
}

func TestAFrameThatThreadsNumberedTwiceIsOne(t *testing.T) {
	rig := newNativeRig(t)
	c := rig.connect(t)
	for i, pc := range []uint64{0x1000, 0x2000, 0x1000} { // in no mapping
		frame := 0x80000002 - uint64(i)
		c.rule(pc, frame)
		c.write(wireMalloc, 5|1<<48, 16+16*uint64(i), 1<<i, frame)
	}
	c.exit()
	rig.finish(t)
	recorded, _ := trace.Read(rig.Paths(), trace.Options{})
	got := map[uint64]int64{}
	for _, site := range recorded.Sites {
		got[recorded.Frames[recorded.Nodes[site.Node].Frame].Address] += site.AllocatedBytes
	}
	if len(recorded.Sites) != 2 || got[0x1000] != 5 || got[0x2000] != 2 {
		t.Errorf("%d sites have these bytes by address: %v", len(recorded.Sites), got)
	}
}

func TestNativeEventsAllocateNothing(t *testing.T) {
	for _, mode := range []string{"statistics_interval=3600", "statistics_interval=0"} {
		rig := newNativeRig(t, mode, "callframe_compress=true")
		c, timed := rig.connect(t), uint64(0)
		if strings.HasSuffix(mode, "=0") {
			timed = 1
		}
		const pairs = 200000
		first := []uint64{5 + timed | 1<<48, 16, 8, 0, 0}[:4+timed] // one hidden frame, for the rest to keep
		malloc, free := []uint64{4 + timed | 1<<32, 16, 8, 0}[:3+timed], []uint64{16, 0}[:1+timed]
		c.write(wireMalloc, first...)
		var before, after runtime.MemStats
		runtime.ReadMemStats(&before)
		for range pairs {
			for c.head-c.word(wireTail).Load() > wireRingWords/2 {
				rig.wake()
				runtime.Gosched()
			}
			c.write(wireFree, free...)
			c.write(wireMalloc, malloc...)
		}
		runtime.ReadMemStats(&after)
		c.exit()
		// What little there is comes with intervals, not with events.
		if got := rig.finish(t)[0]; got.Heap.Allocations != pairs+1 || after.Mallocs-before.Mallocs > pairs/4 {
			t.Errorf("%s: %d Go allocations for %+v", mode, after.Mallocs-before.Mallocs, got)
		}
	}
}

// FuzzNativeRing takes its input as records: a kind, a count of words, and the words.
func FuzzNativeRing(f *testing.F) {
	record := func(kind uint8, text string, words ...uint64) []byte {
		text += strings.Repeat("\x00", -len(text)&7)
		b, _ := binary.Append([]byte{kind, uint8(len(words) + len(text)/8)}, binary.LittleEndian, words)
		return append(b, text...)
	}
	maps := fmt.Sprintf("%-56s", "1000-90000 r-xp 00001000 00:00 0 /bin/true")
	f.Add(false, append(record(wireMalloc, "", 4, 16, 8), record(wireFree, "", 16)...))
	f.Add(true, append(record(4, "", 5, 0x1000, 0x3000, 1), record(8, "", 5, 0x2000, 1, 2)...))
	f.Add(false, []byte(string(record(wireMapsPart, maps, 11|56<<16, 0, 0))+string(record(wireMapsEnd, "", 4, 1, 56))+
		string(record(wireWantRule, "", 4, 0x2400, 0))+string(record(wireMalloc, "", 5|1<<48, 16, 8, 2))+
		string(record(wireMalloc|wireSnapshot, "", 14, 32, 8, 0x2400, 0x7000, 0, 0, 0, 0, 0, 0, 0x2500, 0x2600))))
	f.Add(false, append(record(wireRule, "", 8, 0, 0, 0x2400, 0x80000000, 16|8<<32, 0), record(wireMalloc, "", 5|1<<48, 16, 8, 0x80000000)...))
	f.Fuzz(func(t *testing.T, events bool, data []byte) {
		rig := newNativeRig(t, map[bool][]string{true: {"statistics_interval=0", "offline_symbolization=true"}}[events]...)
		c := rig.connect(t)
		for len(data) >= 2 && c.head < wireRingWords/2 {
			body := make([]uint64, min(int(data[1]), (len(data)-2)/8))
			_, _ = binary.Decode(data[2:], binary.LittleEndian, body)
			c.write(data[0], body...)
			data = data[2+8*len(body):]
		}
		c.exit()
		if got := rig.finish(t); len(got) != 1 || !got[0].Ended {
			t.Errorf("the process was not seen to its end: %+v", got)
		}
	})
}
