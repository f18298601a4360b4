package hook

import (
	"bytes"
	"cmp"
	"encoding/binary"
	"errors"
	"os"
	"slices"
	"sync/atomic"
	"syscall"

	"github.com/edsrzf/mmap-go"
)

// This file mirrors client/src/board.h, which explains the board.

const (
	boardBytes   = 0x40000
	boardNotices = 992

	slotFree, slotPosted = 0, 2
)

type boardLayout struct {
	_                  uint32 // the clients count their notices here
	overflowed, isOpen atomic.Uint32
	_                  uint32
	daemonName         [48]byte
	states             [boardNotices]atomic.Uint32
	_                  [4096 - 64 - 4*boardNotices]byte
	notices            [boardNotices]noticeLayout
}

type noticeLayout struct {
	number      uint32
	pid, poster int32
	kind, flags uint16
	text        [240]byte
}

// NoticeKind says what a Notice tells of.
type NoticeKind uint16

// The kinds of notice.
const (
	NoticeExec        NoticeKind = iota + 1 // the process is about to run another program
	NoticeExecFailed                        // and has not
	NoticeSpawn                             // it has been started; pid 0 is one that cannot connect
	NoticeUnconnected                       // it allocates, and could not connect
	NoticeKilled                            // its parent has found that a signal ended it
)

// A Notice is what a process of the tree has said of itself or of a child. Any of them may lie.
type Notice struct {
	Kind        NoticeKind
	PID, Poster int // as the processes themselves know them
	Command     [][]byte

	Signal     syscall.Signal // that has killed it
	HighestRSS uint64         // then, as wait4 gives it; 0 if it is not known

	WithoutClient bool // its environment will not load the client
	MayBeParent   bool // PID may be that of a vfork's parent

	number uint32
}

// A Board is where the processes of a tree say whom the daemon should expect. It belongs to one goroutine at a time.
type Board struct {
	file   *os.File // nil when it is part of an attached client's shared file
	memory mmap.MMap
	layout *boardLayout
}

// NewBoard returns one to pass to clients in NativeOptions.
func NewBoard() (*Board, error) {
	fd, err := sealedMemory("nativehook-board", boardBytes)
	if err != nil {
		return nil, err
	}
	file := os.NewFile(uintptr(fd), "the board")
	b, err := mapBoard(file, 0)
	if err != nil {
		return nil, errors.Join(err, file.Close())
	}
	b.file = file
	return b, nil
}

// OpenBoard returns the board of a client from OpenNative, and tells its children where to connect.
func (n *Native) OpenBoard(daemonName string) (*Board, error) {
	if n.settings.boardOffset == 0 {
		return nil, errors.New("it has a limit on its memory")
	}
	b, err := mapBoard(n.file, int64(n.settings.boardOffset))
	if err != nil {
		return nil, err
	}
	copy(b.layout.daemonName[:len(b.layout.daemonName)-1], daemonName)
	return b, nil
}

func mapBoard(file *os.File, offset int64) (*Board, error) {
	memory, err := mmap.MapRegion(file, boardBytes, mmap.RDWR, 0, offset)
	if err != nil {
		return nil, err
	}
	b := &Board{memory: memory, layout: &viewAs[boardLayout](memory)[0]}
	b.layout.isOpen.Store(1)
	return b, nil
}

// Take returns the new notices in the order of their posting, and how many found no room.
func (b *Board) Take() (notices []Notice, overflowed int) {
	// One pass can miss a notice and yet see a later one, in a slot further on. The next pass finds it.
	const mostPasses = 4
	for pass, before := 0, -1; pass < mostPasses && len(notices) != before; pass++ {
		before = len(notices)
		for i := range b.layout.states {
			if b.layout.states[i].Load() == slotPosted {
				notices = append(notices, decodeNotice(b.layout.notices[i]))
				b.layout.states[i].Store(slotFree)
			}
		}
	}
	slices.SortFunc(notices, func(a, b Notice) int { return cmp.Compare(a.number, b.number) })
	return notices, int(b.layout.overflowed.Swap(0) &^ (1 << 31))
}

func decodeNotice(n noticeLayout) Notice {
	const withoutClient, mayBeParent = 1, 2
	notice := Notice{
		Kind:          NoticeKind(n.kind),
		PID:           int(n.pid),
		Poster:        int(n.poster),
		WithoutClient: n.flags&withoutClient != 0,
		MayBeParent:   n.flags&mayBeParent != 0,
		number:        n.number,
	}
	if notice.Kind == NoticeKilled {
		notice.Signal = syscall.Signal(binary.LittleEndian.Uint32(n.text[:]) & 0x7f)
		notice.HighestRSS = uint64(binary.LittleEndian.Uint32(n.text[4:])) << 10
		return notice
	}
	words, _, _ := bytes.Cut(n.text[:], []byte{0, 0})
	if len(words) > 0 {
		notice.Command = bytes.Split(words, []byte{0})
	}
	return notice
}

// Stop makes the processes stop posting.
func (b *Board) Stop() { b.layout.isOpen.Store(0) }

// Close stops the board, and lets go of it.
func (b *Board) Close() error {
	b.Stop()
	_ = b.file.Close() // a nil file is fine
	return b.memory.Unmap()
}
