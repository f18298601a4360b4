package ptrace

import (
	"encoding/binary"
	"fmt"
	"io"
	"os"
	"strings"

	"golang.org/x/sys/unix"

	"nativehook/internal/linux/procfs"
)

// A stop makes a blocking transfer that has moved some data return early. Such a thread is
// sent to the trampoline, which makes the call for the rest and returns the sum. That needs no tracer.

// A restFrame is what the trampoline pops after the call.
type restFrame struct {
	Done               uint64
	Rdi, Rsi, Rdx, R10 uint64
	Rip, Rsp           uint64
}

// A restStack lies below the red zone. It is small, since the stack may be a goroutine's.
type restStack struct {
	Frame   restFrame
	Message [7]uint64 // a struct msghdr
	Vectors [16]vector
}

type vector struct{ Base, Length uint64 }

func (t *Thread) continueTransfer() error {
	if !t.wasBlockingTransfer() {
		return nil
	}
	memory, err := os.OpenFile(procfs.Path(t.ID, "mem"), os.O_RDWR, 0)
	if err != nil {
		return err
	}
	defer memory.Close()
	code, err := t.placeTrampoline(memory)
	if err != nil {
		return nil // the call stays short, as it may after any signal
	}

	r := t.regs
	stack := restStack{Frame: restFrame{r.Rax, r.Rdi, r.Rsi, r.Rdx, r.R10, r.Rip, r.Rsp}}
	if r.Rip == code+restAt { // stopped again in the rest: start over from the program's own call
		if readAt(memory, r.Rsp, &stack.Frame) != nil {
			return nil
		}
		f := &stack.Frame
		f.Done += r.Rax
		r.Rdi = f.Rdi
		r.Rsi = f.Rsi
		r.Rdx = f.Rdx
		r.R10 = f.R10
	}
	r.Rsp = (stack.Frame.Rsp - RedZone - uint64(binary.Size(stack))) &^ 15
	if !stack.skipDone(&r, memory) || writeAt(memory, r.Rsp, &stack) != nil {
		return nil
	}
	r.Rip = code + restAt
	r.restartUnlessSignalled()
	t.regs = r
	t.FinishesTransfer = true
	return t.setRegisters(&t.regs)
}

// wasBlockingTransfer reports whether the call would have gone on to its end without the stop.
func (t *Thread) wasBlockingTransfer() bool {
	r := &t.regs
	file := fmt.Sprint(int32(r.Rdi))
	path := procfs.Path(t.ID, "fd/"+file)
	var stat unix.Stat_t
	blocks := func() bool { return unix.Stat(path, &stat) == nil && !isNonBlocking(t.ID, file) }
	switch r.Orig_rax {
	case unix.SYS_WRITE, unix.SYS_WRITEV, unix.SYS_SENDFILE:
		return blocks() && stat.Mode&unix.S_IFMT != unix.S_IFREG
	case unix.SYS_SENDTO:
		return r.R10&unix.MSG_DONTWAIT == 0 && blocks()
	case unix.SYS_SENDMSG:
		return r.Rdx&unix.MSG_DONTWAIT == 0 && blocks()
	case unix.SYS_RECVFROM:
		return r.R10&(unix.MSG_WAITALL|unix.MSG_DONTWAIT|unix.MSG_PEEK) == unix.MSG_WAITALL && blocks() && isStream(path)
	case unix.SYS_READ:
		const memoryDevices = 1 // such as /dev/zero and /dev/urandom
		return blocks() && stat.Mode&unix.S_IFMT == unix.S_IFCHR && unix.Major(stat.Rdev) == memoryDevices
	}
	return r.Orig_rax == unix.SYS_GETRANDOM
}

func isNonBlocking(tid int, file string) bool {
	text, _ := os.ReadFile(procfs.Path(tid, "fdinfo/"+file))
	var position int64
	var flags int
	_, err := fmt.Sscanf(string(text), "pos: %d\nflags: %o", &position, &flags)
	return err != nil || flags&unix.O_NONBLOCK != 0
}

func isStream(socket string) bool {
	name := make([]byte, 32)
	_, _ = unix.Getxattr(socket, "system.sockprotoname", name)
	protocol := unix.ByteSliceToString(name)
	return protocol == "UNIX-STREAM" || strings.Contains(protocol, "TCP")
}

// skipDone turns the call's arguments into those of its rest. It returns false if there is none.
func (s *restStack) skipDone(r *registers, memory io.ReaderAt) bool {
	done := s.Frame.Done
	messageAt := r.Rsp + uint64(binary.Size(s.Frame))
	vectorsAt := messageAt + uint64(binary.Size(s.Message))
	switch r.Orig_rax {
	case unix.SYS_WRITEV:
		r.Rsi, r.Rdx = vectorsAt, s.keepVectors(memory, r.Rsi, r.Rdx)
		return r.Rdx > 0
	case unix.SYS_SENDMSG:
		var message [4]uint64 // its name and its vectors, each with a length
		if readAt(memory, r.Rsi, &message) != nil {
			return false
		}
		count := s.keepVectors(memory, message[2], message[3])
		s.Message = [7]uint64{2: vectorsAt, 3: count} // control data went with the first byte
		r.Rsi = messageAt
		return count > 0
	case unix.SYS_SENDFILE: // which has moved its offset itself
		r.R10 -= done
		return r.R10 > 0
	case unix.SYS_GETRANDOM:
		r.Rdi, r.Rsi = r.Rdi+done, r.Rsi-done
		return r.Rsi > 0
	}
	r.Rsi, r.Rdx = r.Rsi+done, r.Rdx-done
	return r.Rdx > 0
}

// keepVectors copies those of a call's vectors that are not done, as many as fit, and returns their number.
func (s *restStack) keepVectors(memory io.ReaderAt, address, count uint64) uint64 {
	const mostVectors = 1024 // IOV_MAX
	vectors := make([]vector, min(count, mostVectors))
	if readAt(memory, address, vectors) != nil {
		return 0
	}
	done := s.Frame.Done
	for len(vectors) > 0 && vectors[0].Length <= done {
		done -= vectors[0].Length
		vectors = vectors[1:]
	}
	if len(vectors) > 0 {
		vectors[0] = vector{vectors[0].Base + done, vectors[0].Length - done}
	}
	return uint64(copy(s.Vectors[:], vectors))
}
