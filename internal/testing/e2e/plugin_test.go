package e2e

import (
	"bytes"
	"crypto/sha256"
	"encoding/binary"
	"io"
	"net"
	"os"
	"path/filepath"
	"slices"
	"sync/atomic"
	"syscall"
	"testing"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"
	"google.golang.org/protobuf/encoding/protowire"

	"nativehook/internal/testing/testkit"
)

var littleEndian = binary.LittleEndian

// wire encodes pairs of a field number and its value, with none of the plugin's own code.
func wire(fields ...any) (b []byte) {
	for pair := range slices.Chunk(fields, 2) {
		switch number := protowire.Number(pair[0].(int)); value := pair[1].(type) {
		case int:
			b = protowire.AppendVarint(protowire.AppendTag(b, number, protowire.VarintType), uint64(value))
		case []byte:
			b = protowire.AppendBytes(protowire.AppendTag(b, number, protowire.BytesType), value)
		}
	}
	return b
}

// A profilerd stands in for hiprofilerd.
type profilerd struct {
	*net.UnixConn
	t        *testing.T
	commands int
}

func (p *profilerd) send(kind uint32, body []byte) {
	_, _ = p.Write(append(littleEndian.AppendUint32(littleEndian.AppendUint32(nil, kind), uint32(8+len(body))), body...))
}

func (p *profilerd) expect(kind uint32, body []byte) {
	p.t.Helper()
	got := make([]byte, 8+len(body))
	if _, err := io.ReadFull(p, got); err != nil || littleEndian.Uint32(got) != kind || int(littleEndian.Uint32(got[4:])) != len(got) || !bytes.Equal(got[8:], body) {
		p.t.Fatalf("got the frame %x (%v), want type %x with %x", got, err, kind, body)
	}
}

const createCommand, destroyCommand, startCommand, stopCommand, refreshCommand = 10, 11, 12, 13, 14

func (p *profilerd) command(field int, body []byte, state int, descriptors ...int) {
	p.t.Helper()
	p.commands++
	p.send(0x10000000, []byte{255, 255, 255, 255})
	p.send(0x10000005, wire(1, 1, 3, p.commands, field, body))
	for _, fd := range descriptors {
		_, _, _ = p.WriteMsgUnix([]byte{7}, unix.UnixRights(fd), nil)
	}
	p.expect(0x10000006, wire(1, 1, 2, p.commands, 3, wire(10, wire(2, state))))
}

// create starts a session with a ring. The function returned gives the records so far.
func (p *profilerd) create(config []byte, size, header, state int) (drain func() [][]byte) {
	p.t.Helper()
	memory, _ := unix.MemfdCreate("ring", unix.MFD_CLOEXEC)
	wake, _ := unix.Eventfd(0, unix.EFD_CLOEXEC|unix.EFD_NONBLOCK)
	_ = unix.Ftruncate(memory, int64(size))
	ring, _ := unix.Mmap(memory, 0, size, unix.PROT_READ|unix.PROT_WRITE, unix.MAP_SHARED)
	littleEndian.PutUint32(ring[8:], uint32(size-header))
	write, read, data := (*atomic.Uint32)(unsafe.Pointer(&ring[0])), (*atomic.Uint32)(unsafe.Pointer(&ring[4])), ring[header:]
	var records [][]byte
	take := func() bool {
		at := read.Load()
		if at == write.Load() {
			return false
		} else if littleEndian.Uint32(data[at:]) == 0xFFFFFFFF {
			at = 0
		}
		end := at + 4 + littleEndian.Uint32(data[at:])
		records = append(records, bytes.Clone(data[at+4:end]))
		read.Store(end)
		return true
	}
	asked, answered := make(chan bool), make(chan [][]byte)
	go func() {
		defer func() { _, _, _ = unix.Close(memory), unix.Close(wake), unix.Munmap(ring) }()
		for {
			select {
			case <-p.t.Context().Done():
				return
			case <-asked:
				for take() {
				}
				answered <- slices.Clone(records)
			case <-time.After(time.Millisecond):
				if _, err := unix.Read(wake, make([]byte, 8)); err == nil {
					take() // like the real one, it takes only so much for each wake-up
				}
			}
		}
	}()
	p.command(createCommand, wire(1, size, 2, wire(1, []byte("nativehook"), 4, config)), state, memory, wake)
	return func() [][]byte { asked <- true; return <-answered }
}

// saveAsProfilerd writes the header and the config record, which are hiprofilerd's to write.
func saveAsProfilerd(t *testing.T, path string, config []byte, records [][]byte) string {
	var body []byte
	for _, record := range slices.Insert(records, 0, wire(1, []byte("nativehook_config"), 3, config, 5, 1, 6, 1)) {
		body = append(littleEndian.AppendUint32(body, uint32(len(record))), record...)
	}
	header, digest := make([]byte, 1024), sha256.Sum256(body)
	copy(header, "OHOSPROF")
	littleEndian.PutUint64(header[8:], uint64(1024+len(body)))
	littleEndian.PutUint32(header[16:], 0x10000)
	littleEndian.PutUint32(header[20:], uint32(2*(len(records)+1)))
	copy(header[24:], digest[:])
	for clock := range 6 {
		littleEndian.PutUint64(header[60+8*clock:], uint64(time.Now().Add(-time.Minute).UnixNano()))
	}
	if err := os.WriteFile(path, append(header, body...), 0o600); err != nil {
		t.Fatal(err)
	}
	return path
}

// acceptPlugin returns once the plugin has registered.
func acceptPlugin(t *testing.T, listener *net.UnixListener) *profilerd {
	_ = listener.SetDeadline(time.Now().Add(time.Minute))
	conn, err := listener.AcceptUnix()
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = conn.Close() })
	_ = conn.SetDeadline(time.Now().Add(time.Minute))
	p := &profilerd{UnixConn: conn, t: t}
	p.expect(1, append([]byte("IPluginService"), make([]byte, 50)...))
	p.expect(0x10000000, wire(1, 1, 2, []byte("nativehook"), 4, []byte("nativehook")))
	p.send(0x10000001, wire(1, 1, 2, 9))
	return p
}

func testPlugin(t *testing.T, d *stockDevice) {
	plugin := d.command(t, testkit.Binary(t))
	expectResult(t, d.command(t, testkit.Binary(t)), 2, "Other commands:")
	socket := filepath.Join(d.dir, "profilerd")
	listener, err := net.ListenUnix("unix", &net.UnixAddr{Name: socket})
	if err != nil {
		t.Fatal(err)
	}
	defer listener.Close()
	plugin.Args[0], plugin.Env = "/system/bin/native_daemon", append(plugin.Env, "NATIVEHOOK_PROFILER_SOCKET="+socket, "NATIVEHOOK_HOOK_SOCKET="+d.socket)
	plugin.Stderr = t.Output()
	startUntilCleanup(t, plugin)
	p := acceptPlugin(t, listener)

	const registered, loaded, inSession = 1, 2, 3
	app, ours := d.startApp(t, "app", "all"), wire(1, 9)
	events := wire(1, app.Process.Pid, 5, 64, 6, 100, 15, 1, 16, 1, 19, 1)
	statistics := append(wire(22, 1), events...)

	p.create([]byte{255}, 4096, 64, registered)
	p.command(startCommand, ours, registered)
	p.command(createCommand, wire(1, 0, 2, wire(4, events)), registered)

	// The events are many laps of this ring, whose header is that of a 32-bit hiprofilerd.
	drain := p.create(events, 32768, 44, loaded)
	p.command(startCommand, ours, inSession)
	app.Expect(t, "done")
	p.command(stopCommand, ours, loaded)
	readTraces(t, saveAsProfilerd(t, d.output, events, drain())).expectScenario(t, exactBlocks)
	p.command(destroyCommand, ours, registered)
	app.Expect(t, "unhooked")

	// A refresh comes with a new file, which has to open alone. SIGTERM finishes it.
	drain = p.create(statistics, 1<<20, 64, loaded)
	p.command(startCommand, ours, inSession)
	app.Expect(t, "done")
	waitUntil(t, "an interval is written", func() bool { return bytes.Contains(bytes.Join(drain(), nil), []byte("from_script")) })
	earlier := len(drain())
	p.command(refreshCommand, ours, inSession)
	_ = plugin.Process.Signal(syscall.SIGTERM)
	p.expect(0x10000002, wire(1, 1, 2, 9))
	if err := plugin.Wait(); err != nil || len(d.glob("hook")) > 0 {
		t.Errorf("it ended with %v, and left %q", err, d.glob("hook"))
	}
	app.Expect(t, "unhooked")
	readTraces(t, saveAsProfilerd(t, d.output, statistics, drain()[earlier:])).expectThrough(t, roundedBlocks)
	readTraces(t, saveAsProfilerd(t, d.output, statistics, drain()[:earlier])).expectThrough(t, roundedBlocks)
}
