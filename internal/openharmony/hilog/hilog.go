// Package hilog sends messages to OpenHarmony's system log, for a service whose stderr leads nowhere.
package hilog

import (
	"encoding/binary"
	"os"
	"time"

	"golang.org/x/sys/unix"
)

// Socket is where hilogd takes datagrams.
const Socket = "/dev/unix/socket/hilogInput"

const (
	tag            = "nativehook" // `hilog -T nativehook` shows our lines
	profilerDomain = 0xD002D0C    // the stock profiler's; hilogd drops a domain that it does not know
	typeCore       = 3
	levelWarn      = 5
	longestText    = 4095
)

// A header comes before the tag and the text, which each end in a NUL.
type header struct {
	Length                                 uint16 // of the whole datagram
	Bits                                   uint16 // from the lowest: version 3, type 4, level 3, the tag's length 6
	Seconds, Nanoseconds, MonotonicSeconds uint32
	PID, TID, Domain                       uint32
}

// Send logs one line. It never waits: while hilogd is absent or behind, the line is lost.
func Send(socket, text string) error {
	fd, err := unix.Socket(unix.AF_UNIX, unix.SOCK_DGRAM|unix.SOCK_CLOEXEC|unix.SOCK_NONBLOCK, 0)
	if err != nil {
		return err
	}
	defer unix.Close(fd)
	return unix.Sendto(fd, datagram(text), 0, &unix.SockaddrUnix{Name: socket})
}

func datagram(text string) []byte {
	body := tag + "\x00" + text[:min(len(text), longestText)] + "\x00"
	now := time.Now()
	var sinceBoot unix.Timespec
	_ = unix.ClockGettime(unix.CLOCK_MONOTONIC, &sinceBoot) // every kernel has this clock
	message, _ := binary.Append(nil, binary.LittleEndian, header{
		Length:           uint16(binary.Size(header{}) + len(body)),
		Bits:             typeCore<<3 | levelWarn<<7 | uint16(len(tag)+1)<<10,
		Seconds:          uint32(now.Unix()),
		Nanoseconds:      uint32(now.Nanosecond()),
		MonotonicSeconds: uint32(sinceBoot.Sec),
		PID:              uint32(os.Getpid()),
		TID:              uint32(unix.Gettid()),
		Domain:           profilerDomain,
	})
	return append(message, body...)
}
