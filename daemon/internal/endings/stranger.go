package endings

import (
	"golang.org/x/sys/unix"

	"nativehook/internal/formats/pb"
	"nativehook/internal/linux/procfs"
)

// A stranger is a process that was attached to, so that its parent tells us nothing.
type stranger struct {
	pid   int
	pidfd int // -1 before Linux 5.3
	kills *oomKills
}

func watchStranger(pid int) *stranger {
	pidfd, err := unix.PidfdOpen(pid, 0)
	if err != nil {
		pidfd = -1
	}
	return &stranger{pid, pidfd, newOOMKills(pid)}
}

// ending is for a process whose memory has gone. /proc has its status until its parent has waited
// for it, and from Linux 6.15 its pidfd has it after that.
func (s *stranger) ending() *pb.Ending {
	const exitMilliseconds = 100 // from giving up its memory to being a zombie, unless this was an exec
	_, _ = unix.Poll([]unix.PollFd{{Fd: int32(s.pidfd), Events: unix.POLLIN}}, exitMilliseconds)
	if status, isZombie := procfs.ZombieStatus(s.pid); isZombie {
		return s.kills.ending(unix.WaitStatus(status))
	}
	info := unix.PidfdInfo{Mask: unix.PIDFD_INFO_EXIT}
	if unix.IoctlPidfdInfo(s.pidfd, &info) == nil && info.Mask&unix.PIDFD_INFO_EXIT != 0 {
		return s.kills.ending(unix.WaitStatus(info.Exit_code))
	}
	return &pb.Ending{How: "unknown"}
}

func (s *stranger) close() { _ = unix.Close(s.pidfd) }
