package ptrace

import (
	"bytes"
	"debug/elf"
	"encoding/binary"
	"strings"
	"testing"
	"unsafe"

	"golang.org/x/sys/unix"

	"nativehook/internal/testing/testkit"
)

// These tests need no ptrace, so they also run under qemu-user: see TestAttachPartsOnARM64.

// A returnedThread is the state of testdata/borrowed_arm64.c.
type returnedThread struct {
	X                                [31]uint64
	SP, Flags, FloatControl          uint64
	Vectors                          [512]byte
	Mask, Errno, OpenFiles, Unlocked uint64
	Arguments                        [3]uint64
}

func symbolsOf(t *testing.T, program string) map[string]uint64 {
	file, err := elf.Open(program)
	if err != nil {
		t.Fatal(err)
	}
	defer file.Close()
	symbols, _ := file.Symbols()
	addresses := map[string]uint64{}
	for _, symbol := range symbols {
		addresses[symbol.Name] = symbol.Value
	}
	return addresses
}

func TestThreadFindsItsWayBackWithoutATracer(t *testing.T) {
	const frameAt, controlAt, ownStackAt, areaBytes = 0x4000, 0x8000, 0xf000, 0x10000
	const lock, roundsToZero, negativeAndCarry = 0x10c, 3 << 22, 0xa << 28
	program := testkit.Compile(t, testkit.ARM64.Triple+"-gcc", "borrowed", "-O1", "-static", "-Wall", "-Werror", "testdata/borrowed_arm64.c")
	at := symbolsOf(t, program)
	area := at["area"]

	want := returnedThread{SP: area + ownStackAt, Flags: negativeAndCarry, FloatControl: roundsToZero, Mask: 1 << (unix.SIGUSR2 - 1), Errno: uint64(unix.EDOM)}
	for i := range want.X {
		want.X[i] = 0x0101010101010101 * uint64(i+1)
	}
	for i := range want.Vectors {
		want.Vectors[i] = byte(i*7 + i/256)
	}
	stopped := registers{Regs: want.X, Sp: want.SP, Pc: at["stopped_at"], Pstate: want.Flags}
	vectors := binary.LittleEndian.AppendUint64(want.Vectors[:], roundsToZero<<32)

	for name, tc := range map[string]struct {
		entry, hasBegun     uint64
		results             [resultKinds]int64
		openFiles, unlocked uint64
		arguments           [3]uint64
	}{
		"before any call":                          {beginAt, 0, [...]int64{-1, -1, -1, -1}, 2, 0, [3]uint64{}},
		"during a call that opens the second file": {callAt, 1, [...]int64{0, 7, -1, -1}, 0, lock, [3]uint64{11, 22, 33}},
	} {
		block := control{ErrnoLocation: at["__errno_location"], Unlock: at["unlock"], Lock: lock, Results: tc.results}
		block.Call = pendingCall{at["called"], [3]uint64{11, 22, 33}, area + controlAt + uint64(unsafe.Offsetof(block.Results)) + 8*uint64(SecondFile)}
		image := make([]byte, areaBytes)
		copy(image, trampoline)
		copy(image[frameAt:], stopped.signalFrame(want.Mask, vectors))
		_, _ = binary.Encode(image[controlAt:], binary.LittleEndian, &block)
		calling := stopped.calling(area+tc.entry, area+frameAt, area+controlAt)
		start, _ := binary.Append(nil, binary.LittleEndian, []uint64{calling.Pc, calling.Sp, calling.Regs[19], tc.hasBegun})

		cmd := testkit.ARM64.Command(t, program)
		cmd.Stdin = bytes.NewReader(append(start, image...))
		result := testkit.Capture(t, cmd)
		var got returnedThread
		if err := binary.Read(strings.NewReader(result.Stdout), binary.LittleEndian, &got); err != nil {
			t.Fatalf("%s: %v: %+v", name, err, result)
		}
		want.OpenFiles, want.Unlocked, want.Arguments = tc.openFiles, tc.unlocked, tc.arguments
		if got != want {
			t.Errorf("%s: the thread comes back as\n%x, want\n%x", name, got, want)
		}
	}
}

func TestTracerTakesOverAfterAGetpid(t *testing.T) {
	getpid := []byte{0x88, 0x15, 0x80, 0xd2, 0x01, 0x00, 0x00, 0xd4}
	for _, offset := range []int{parkedAt, finishedAt} {
		if !bytes.HasSuffix(trampoline[:offset], getpid) {
			t.Errorf("offset %#x follows no getpid", offset)
		}
	}
}

func TestOnlyACallThatTheStopHasFailedIsRestarted(t *testing.T) {
	const sp, pc, interrupted = 0x7000, 0x4008, ^uint64(unix.EINTR - 1)
	waiting := SystemCall{Waits: true, Number: unix.SYS_EPOLL_PWAIT, Args: [6]uint64{5, 0x9000, 16}, sp: sp, pc: pc}
	elsewhere := waiting
	elsewhere.pc += 64
	for name, tc := range map[string]struct {
		before         SystemCall
		result         uint64
		wantX0, wantPC uint64
	}{
		"it was seen to wait": {waiting, interrupted, 5, pc - 4},
		"it has succeeded":    {waiting, 1, 1, pc},
		"it was running":      {SystemCall{}, interrupted, interrupted, pc},
		"it was another call": {elsewhere, interrupted, interrupted, pc},
	} {
		r := registers{Regs: [31]uint64{tc.result, 0x9000, 16, 8: unix.SYS_EPOLL_PWAIT}, Sp: sp, Pc: pc}
		isRestarted := r.restartFailedCall(tc.before)
		if r.Regs[0] != tc.wantX0 || r.Pc != tc.wantPC || isRestarted != (tc.wantPC != pc) {
			t.Errorf("%s: x0 is %#x and pc %#x", name, r.Regs[0], r.Pc)
		}
	}
}
