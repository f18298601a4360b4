package record

import (
	"encoding/binary"
	"fmt"
	"net"
	"os"
	"slices"
	"testing"

	"golang.org/x/sys/unix"

	"nativehook/configs"
	"nativehook/daemon/internal/access"
	"nativehook/daemon/internal/subject"
	"nativehook/hook"
	"nativehook/internal/formats/pb"
	"nativehook/internal/frames"
	"nativehook/internal/openharmony/device"
	"nativehook/internal/testing/testkit"
	"nativehook/stats"
	"nativehook/unwind"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func BenchmarkStockDWARF(b *testing.B)       { benchmarkStock(b, "dwarf", false) }
func BenchmarkStockUnseenDWARF(b *testing.B) { benchmarkStock(b, "dwarf", true) }
func BenchmarkStockFP(b *testing.B)          { benchmarkStock(b, "fp", false) }

// benchmarkStock repeats a real arm64 record of 22 frames, each time with the bare free of its block.
// If the copies are to differ, each has to be unwound, though it gives the same frames.
func benchmarkStock(b *testing.B, mode string, copiesDiffer bool) {
	le := binary.LittleEndian
	pieces := []byte(testkit.Capture(b, testkit.ARM64.Command(b, testkit.ARM64.StockApp(b, "4.1"), mode)).Stdout)
	last := 0
	for next := 0; next < len(pieces); next += 4 + int(le.Uint32(pieces[next:])) {
		last = next
	}
	pair := le.AppendUint64(le.AppendUint32(slices.Clone(pieces[last:]), 8), 0x10000)

	config := configs.FromProto(&pb.NativeHookConfig{
		StatisticsInterval: 1, SmbPages: 256, MaxStackDepth: 100, Blocked: true, FpUnwind: mode == "fp",
	})
	client, block := connectStock(b, config.Hook, le.Uint32(pieces[4+32:]))
	p := New(Target{
		Facts: subject.Facts{
			Process: access.Process{PID: os.Getpid(), User: access.Identity{UID: uint32(os.Geteuid())}},
			Arch:    unwind.ARM64, Info: &pb.Process{}, Config: config, Warn: func(message string) { b.Log(message) },
		},
		Client:   client,
		Counting: stats.Options{LateFrees: true, SampledMappings: true, SitesBySize: true, SizeClasses: true},
	}, &Options{Binaries: new(frames.Binaries)})
	defer p.Close()
	drainTo := func(offset int) {
		if le.PutUint32(block, uint32(offset)); p.Drain() != nil {
			b.Fatal("the ring is broken")
		}
	}

	// The library's records are read once. Then the reader goes round a lap of pairs.
	data, lap := block[64:], (len(block)/2)/len(pair)
	start := copy(data, append(pieces[:last], pair...))
	drainTo(start)
	le.PutUint32(data[start:], 0xffffffff)
	drainTo(copy(data, pair))
	le.PutUint32(data[copy(data, slices.Repeat(pair, lap)):], 0xffffffff)
	if copiesDiffer {
		const topByteOfPC = 4 + 48 + 32*8 + 7 // which is stripped, as a signature is
		for i := range lap {
			data[i*len(pair)+topByteOfPC] = byte(i)
		}
	}
	if frames, _ := p.Parts().Frames.Table().Stacks.Frames(p.Parts().Heap.Site(1).Stack, nil); len(frames) != 22 {
		b.Fatalf("the stack has %d frames", len(frames))
	}
	b.ReportAllocs()
	b.ResetTimer()
	for done := 0; done < b.N; {
		done += min(lap/2, b.N-done)
		drainTo((done%lap + 1) * len(pair))
	}
	b.StopTimer()
	if totals, _ := p.Parts().Heap.Totals(stats.Malloc); totals.Allocations != uint64(b.N)+2 || totals.LiveBytes != 0 || p.Parts().Heap.SiteCount() != 1 {
		b.Fatalf("%d rounds gave %+v", b.N, totals)
	}
}

// connectStock shakes hands as a client, and returns the daemon's end and the shared block.
func connectStock(b *testing.B, config *pb.NativeHookConfig, pid uint32) (*hook.Stock, []byte) {
	var ends [2]*net.UnixConn
	for i, fd := range must(unix.Socketpair(unix.AF_UNIX, unix.SOCK_STREAM|unix.SOCK_CLOEXEC, 0)) {
		file := os.NewFile(uintptr(fd), "")
		ends[i] = must(net.FileConn(file)).(*net.UnixConn)
		_ = file.Close()
	}
	defer ends[1].Close()
	must(ends[1].Write(binary.LittleEndian.AppendUint32(fmt.Appendf(nil, "\x01\x00\x00\x00\x48\x00\x00\x00%-64s\x00\x00\x00\x10\x0c\x00\x00\x00", "HookService\x00"), pid)))
	client := must(must(hook.GreetStock(ends[0], device.Process{})).Accept(hook.StockOptions{Release: configs.Release41, Config: config, WordSize: 8}))
	control := make([]byte, 64)
	_, length, _, _, err := ends[1].ReadMsgUnix(make([]byte, 41), control)
	memory := must(unix.ParseUnixRights(&must(unix.ParseSocketControlMessage(control[:must(length, err)]))[0]))[0]
	defer unix.Close(memory)
	block := must(unix.Mmap(memory, 0, int(config.SmbPages)*4096, unix.PROT_READ|unix.PROT_WRITE, unix.MAP_SHARED))
	b.Cleanup(func() { _ = unix.Munmap(block) })
	return client, block
}
