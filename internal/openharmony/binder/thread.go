package binder

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"os"
	"runtime"
	"slices"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"
)

// The driver's words, from linux/android/binder.h. Bits 16 to 29 of each are the size of what follows it.
const (
	writeReadRequest  = 0xc0306201
	threadExitRequest = 0x40046208

	sendTransaction = 0x40406300
	sendReply       = 0x40406301
	freeBuffer      = 0x40086303
	weakHeld        = 0x40106308
	strongHeld      = 0x40106309
	enterLooper     = 0x630c

	gotError       = 0x80047200
	gotTransaction = 0x80407202
	gotReply       = 0x80407203
	gotDeadReply   = 0x7205
	holdWeakly     = 0x80107207
	holdStrongly   = 0x80107208
	gotFailedReply = 0x7211

	isOneWay     = 0x01
	isStatus     = 0x08
	acceptsFiles = 0x10
)

// writeRead is the kernel's struct binder_write_read.
type writeRead struct {
	writeSize, writeConsumed, writeBuffer uint64
	readSize, readConsumed, readBuffer    uint64
}

// transactionData is the kernel's struct binder_transaction_data.
type transactionData struct {
	Target, Cookie        uint64
	Code, Flags           uint32
	SenderPID, SenderUID  uint32
	DataSize, OffsetsSize uint64
	Data, Offsets         uint64
}

var errClosing = errors.New("the server is closing")

// A thread talks to the driver, which keeps state for each thread of the operating system.
type thread struct {
	*Server
	commands []byte         // that the driver has yet to take
	pinned   runtime.Pinner // what they point to
	returned []byte         // by the driver, and not yet looked at
}

func (s *Server) onThread(work func(*thread) error) error {
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	t := &thread{Server: s}
	defer t.pinned.Unpin()
	defer func() { _ = unix.IoctlSetPointerInt(s.driver, threadExitRequest, 0) }() // closing the driver frees it too
	return work(t)
}

// serve answers requests until the server closes.
func (t *thread) serve() error {
	t.command(enterLooper, nil)
	for {
		// What is left for us here says that a caller has died before its reply.
		if _, _, err := t.nextOutcome(time.Time{}); err != nil {
			return err
		}
	}
}

// call sends a request to handle 0. Meanwhile it answers those that the receiver makes of us.
func (t *thread) call(code uint32, request *Parcel, deadline time.Time) (reply Reply, err error) {
	t.send(sendTransaction, transactionData{Code: code, Flags: acceptsFiles}, request)
	word, payload, err := t.nextOutcome(deadline)
	switch {
	case err != nil:
		return reply, err
	case word == gotDeadReply:
		return reply, errors.New("no manager is running")
	case word == gotFailedReply:
		return reply, errors.New("the driver refused the call")
	}
	header, parcel := t.receive(payload)
	parcel.Close()
	if header.Flags&isStatus != 0 {
		reply.Status = NewReader(&parcel).Int()
	} else {
		reply.Parcel = parcel
	}
	return reply, t.exchange(nil) // which frees the buffer
}

// nextOutcome does what the driver asks, until it tells how something that we sent has ended.
func (t *thread) nextOutcome(deadline time.Time) (word uint32, payload []byte, err error) {
	for {
		for len(t.returned) == 0 {
			if err := t.fetch(deadline); err != nil {
				return 0, nil, err
			}
		}
		word = le.Uint32(t.returned)
		end := 4 + word>>16&0x3fff
		payload, t.returned = t.returned[4:end], t.returned[end:]
		switch word {
		case holdWeakly: // our object lives as long as the server does
			t.command(weakHeld, payload)
		case holdStrongly:
			t.command(strongHeld, payload)
		case gotTransaction:
			t.answer(payload)
		case gotError:
			return 0, nil, fmt.Errorf("the binder driver reports error %d", int32(le.Uint32(payload)))
		case gotReply, gotDeadReply, gotFailedReply:
			return word, payload, nil
		}
	}
}

func (t *thread) answer(payload []byte) {
	header, parcel := t.receive(payload)
	request := Transaction{Code: header.Code, UID: header.SenderUID, Parcel: parcel}
	reply := t.handle(&request)
	request.Close()
	if header.Flags&isOneWay != 0 {
		return
	}
	var replyHeader transactionData
	if len(reply.Data) == 0 {
		replyHeader.Flags = isStatus
		reply.PutInt(reply.Status)
	}
	t.send(sendReply, replyHeader, &reply.Parcel)
}

// receive copies a transaction out of the driver's buffer, and gives that back. The driver has checked the offsets.
func (t *thread) receive(payload []byte) (header transactionData, parcel Parcel) {
	_, _ = binary.Decode(payload, le, &header) // the word before it gives its size
	base := uint64(uintptr(unsafe.Pointer(&t.received[0])))
	parcel.Data = bytes.Clone(t.received[header.Data-base:][:header.DataSize])
	parcel.Files = map[int]*os.File{}
	for offset := range slices.Chunk(t.received[header.Offsets-base:][:header.OffsetsSize], 8) {
		at := int(le.Uint64(offset))
		if object := parcel.Data[at:]; le.Uint32(object) == fileObject {
			parcel.Files[at] = os.NewFile(uintptr(le.Uint32(object[objectFileAt:])), "the caller's file")
		}
	}
	t.command(freeBuffer, le.AppendUint64(nil, header.Data))
	return header, parcel
}

func (t *thread) send(word uint32, header transactionData, parcel *Parcel) {
	offsets, _ := binary.Append(nil, le, parcel.objects) // of a fixed size, so it cannot fail
	header.Data, header.DataSize = t.addressOf(parcel.Data), uint64(len(parcel.Data))
	header.Offsets, header.OffsetsSize = t.addressOf(offsets), uint64(len(offsets))
	payload, _ := binary.Append(nil, le, header)
	t.command(word, payload)
}

func (t *thread) command(word uint32, payload []byte) {
	t.commands = append(le.AppendUint32(t.commands, word), payload...)
}

// addressOf keeps memory in its place until the driver has taken every command.
func (t *thread) addressOf(memory []byte) uint64 {
	if len(memory) == 0 {
		return 0
	}
	t.pinned.Pin(&memory[0])
	return uint64(uintptr(unsafe.Pointer(&memory[0])))
}

// fetch hands over our commands, and then takes what the driver has for us, or waits for it.
func (t *thread) fetch(deadline time.Time) error {
	err := t.exchange(make([]byte, 256))
	if errors.Is(err, unix.EAGAIN) {
		return t.wait(deadline)
	}
	if errors.Is(err, unix.EINTR) {
		return nil
	}
	return err
}

func (t *thread) exchange(room []byte) error {
	request := writeRead{
		writeSize: uint64(len(t.commands)), writeBuffer: t.addressOf(t.commands),
		readSize: uint64(len(room)), readBuffer: t.addressOf(room),
	}
	_, _, errno := unix.Syscall(unix.SYS_IOCTL, uintptr(t.driver), writeReadRequest, uintptr(unsafe.Pointer(&request)))
	t.commands = t.commands[request.writeConsumed:]
	t.returned = append(t.returned, room[:request.readConsumed]...)
	if len(t.commands) == 0 {
		t.pinned.Unpin()
	}
	if errno != 0 {
		return errno
	}
	return nil
}

func (t *thread) wait(deadline time.Time) error {
	milliseconds := -1
	if !deadline.IsZero() {
		milliseconds = int(max(0, time.Until(deadline).Milliseconds()))
	}
	waited := []unix.PollFd{{Fd: int32(t.driver), Events: unix.POLLIN}, {Fd: int32(t.closing), Events: unix.POLLIN}}
	ready, err := unix.Poll(waited, milliseconds)
	switch {
	case errors.Is(err, unix.EINTR):
		return nil
	case err != nil:
		return err
	case ready == 0:
		return errors.New("the manager does not answer")
	case waited[1].Revents != 0:
		return errClosing
	}
	return nil
}
