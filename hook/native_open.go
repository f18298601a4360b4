package hook

import (
	"debug/elf"
	"encoding/binary"
	"errors"
	"fmt"
	"net"
	"os"
	"strings"
	"time"
	"unsafe"

	"github.com/edsrzf/mmap-go"
	"golang.org/x/sys/unix"
)

const handshakeLimit = 5 * time.Second

// AcceptNative shakes hands with a native client. The connection is not needed afterwards.
func AcceptNative(conn *net.UnixConn, options NativeOptions) (*Native, error) {
	_ = conn.SetDeadline(time.Now().Add(handshakeLimit))
	var hello nativeHello
	if err := binary.Read(conn, binary.LittleEndian, &hello); err != nil {
		return nil, fmt.Errorf("reading the client's hello: %w", err)
	}
	isForked := hello.Traits&traitForked != 0
	if options.Greeted != nil {
		options.Greeted(isForked)
	}
	if err := hello.check(); err != nil {
		return nil, err
	}
	peer, err := Peer(conn)
	if err != nil {
		return nil, err
	}
	file, err := unix.MemfdCreate("nativehook", unix.MFD_CLOEXEC|unix.MFD_ALLOW_SEALING)
	if err != nil {
		return nil, fmt.Errorf("making shared memory: %w", err)
	}
	process := nativeProcess{pid: int(peer.Pid), machine: elf.Machine(hello.Machine), locksMemory: hello.Traits&traitLocksMemory != 0}
	n, err := newNative(file, process, options)
	if err != nil {
		return nil, err
	}
	n.OwnCode = hello.OwnCode
	n.IsForked = isForked
	board := options.Board
	if isForked || n.settings.options&optionLimited != 0 { // it has the board already, or little room for it
		board = nil
	}
	if err := n.share(conn, board); err != nil {
		if count, _ := conn.Read(make([]byte, 1)); count == 1 { // see receive_shared_file
			err = errors.New("nativehook did not answer in time")
		}
		return nil, errors.Join(err, n.Close())
	}
	return n, nil
}

func (hello nativeHello) check() error {
	if hello.Version != nativeVersion {
		return fmt.Errorf("the client speaks version %d of the wire, and this build %d", hello.Version, nativeVersion)
	}
	if hello.Traits&traitSanitized != 0 {
		return errors.New("it is built with a sanitizer, which has to see its allocations first")
	}
	return nil
}

// share sends the client its own opening of the file, with a lock on it. The kernel
// drops that lock when the client's mapping goes, which tells us of an exit, a kill
// and an exec alike, although the client keeps no descriptor.
func (n *Native) share(conn *net.UnixConn, board *Board) error {
	theirs, err := unix.Open(fmt.Sprintf("/proc/self/fd/%d", n.file.Fd()), unix.O_RDWR|unix.O_CLOEXEC, 0)
	if err != nil {
		return err
	}
	defer unix.Close(theirs)
	if err := unix.Flock(theirs, unix.LOCK_EX); err != nil {
		return err
	}
	size := binary.LittleEndian.AppendUint32(nil, uint32(len(n.memory)))
	files := []int{theirs}
	if board != nil {
		files = append(files, int(board.file.Fd()))
	}
	_, _, err = conn.WriteMsgUnix(size, unix.UnixRights(files...), nil)
	return err
}

// OpenNative takes as its shared file an empty one that an injected client has made and
// locked, given as a link of the form /proc/PID/fd/N.
func OpenNative(link string, machine elf.Machine, options NativeOptions) (*Native, error) {
	process := nativeProcess{pid: os.Getpid(), machine: machine, isInjected: true} // as for /proc/self
	_, _ = fmt.Sscanf(link, "/proc/%d/", &process.pid)
	file, err := OpenMemfd(link)
	if err != nil {
		return nil, err
	}
	return newNative(file, process, options)
}

// OpenMemfd opens for writing the memfd that a link in another process's /proc stands
// for, and nothing else that the process may have put in its place.
func OpenMemfd(link string) (int, error) {
	handle, err := unix.Open(link, unix.O_PATH|unix.O_CLOEXEC, 0)
	if err != nil {
		return -1, fmt.Errorf("opening %s: %w", link, err)
	}
	defer unix.Close(handle)
	var stat unix.Stat_t
	if err := unix.Fstat(handle, &stat); err != nil {
		return -1, fmt.Errorf("looking at %s: %w", link, err)
	}
	own := fmt.Sprintf("/proc/self/fd/%d", handle)
	name, _ := os.Readlink(own)
	isMemfd := strings.HasPrefix(name, "/memfd:") && stat.Nlink == 0 && stat.Mode&unix.S_IFMT == unix.S_IFREG
	if !isMemfd || stat.Size != 0 {
		return -1, fmt.Errorf("%s is not a new memfd", link)
	}
	return unix.Open(own, unix.O_RDWR|unix.O_CLOEXEC, 0)
}

// newNative sets up an empty memfd, which it owns.
func newNative(memfd int, process nativeProcess, options NativeOptions) (*Native, error) {
	file := os.NewFile(uintptr(memfd), "the ring")
	machine, known := nativeMachines[process.machine]
	if !known {
		return nil, errors.Join(fmt.Errorf("the client runs on %v, which is not supported", process.machine), file.Close())
	}
	settings := options.settingsFor(process)
	if err := sealAtSize(memfd, int(settings.sharedBytes())); err != nil {
		return nil, errors.Join(err, file.Close())
	}
	memory, err := mmap.MapRegion(file, int(settings.sharedBytes()), mmap.RDWR, 0, 0) // a device's policy forbids asking for its size
	if err != nil {
		return nil, errors.Join(fmt.Errorf("mapping the ring: %w", err), file.Close())
	}

	n := &Native{Arch: machine.arch, pid: process.pid, file: file, memory: memory, settings: settings, saved: machine.saved}
	n.regs = make([]uint64, n.Arch.PC+1)
	n.header = &viewAs[nativeHeader](memory)[0]
	n.header.settings = settings
	n.header.running.Store(1)
	n.ring = viewAs[uint64](memory[ringOffset:settings.rulesOffset])
	n.run.Frames = viewAs[uint32](memory[ringOffset:settings.rulesOffset])
	n.rules = newRuleTable(&n.header.rules, viewAs[ruleSlot](memory[settings.rulesOffset:settings.filterOffset]))
	if settings.options&optionTally != 0 {
		n.tally = openTally(memory[settings.filterOffset:])
	}
	n.bell = newBell(&n.header.asleep)
	return n, nil
}

func viewAs[T any](memory []byte) []T {
	first := (*T)(unsafe.Pointer(&memory[0]))
	return unsafe.Slice(first, uintptr(len(memory))/unsafe.Sizeof(*first))
}
