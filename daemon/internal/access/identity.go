// Package access decides who may record whom, and with whose rights a file is opened.
//
// The daemon has more rights than those whom it serves. It must not read or write for a
// caller, or for a recorded process, what that one could not.
package access

import (
	"errors"
	"fmt"
	"net"
	"os"
	"runtime"
	"sync"
	"unsafe"

	"golang.org/x/sys/unix"

	"nativehook/hook"
	"nativehook/internal/linux/procfs"
	"nativehook/internal/openharmony/device"
)

// An Identity is whose rights a file is opened with. The zero value is root.
type Identity struct {
	UID, GID uint32
	Groups   []int
	// IsSystem marks a service of the device that may record any user's process, as hiview may.
	IsSystem bool
}

// OfPeer returns the identity of a process that has connected, with the groups that it has now.
func OfPeer(peer *unix.Ucred) Identity {
	return Identity{UID: peer.Uid, GID: peer.Gid, Groups: procfs.Numbers(int(peer.Pid), "Groups")}
}

// OfCaller returns a peer's identity as it was when it connected. What /proc says by
// now could be that of a later program.
func OfCaller(conn *net.UnixConn) (Identity, error) {
	peer, err := hook.Peer(conn)
	if err != nil {
		return Identity{}, err
	}
	raw, err := conn.SyscallConn()
	if err != nil {
		return Identity{}, err
	}
	caller := Identity{UID: peer.Uid, GID: peer.Gid}
	err = raw.Control(func(socket uintptr) { caller.Groups = peerGroups(socket) })
	return caller, err
}

// peerGroups returns nil if the kernel cannot tell, which gives the peer fewer rights.
func peerGroups(socket uintptr) []int {
	var room [1024]uint32
	size := uint32(unsafe.Sizeof(room))
	_, _, errno := unix.Syscall6(unix.SYS_GETSOCKOPT, socket, unix.SOL_SOCKET, unix.SO_PEERGROUPS,
		uintptr(unsafe.Pointer(&room)), uintptr(unsafe.Pointer(&size)), 0)
	if errno != 0 {
		return nil
	}
	var groups []int
	for _, group := range room[:size/4] {
		groups = append(groups, int(group))
	}
	return groups
}

// canChangeUser is false unless we are root, and under a device's policy even then.
var canChangeUser = sync.OnceValue(func() bool {
	nobody := Identity{UID: 65534, GID: 65534}
	return os.Geteuid() == 0 && !device.InDaemonDomain() && nobody.Do(func() error { return nil }) == nil
})

// needsOwnChecks reports that the kernel would judge a call by our rights, which are not the identity's.
func (id Identity) needsOwnChecks() bool {
	hasOurRights := id.UID == 0 || id.UID == uint32(os.Geteuid())
	return !hasOurRights && !canChangeUser()
}

// Do runs a function with the identity's rights over files. Only root has rights to shed.
func (id Identity) Do(action func() error) error {
	if os.Geteuid() != 0 || id.UID == 0 {
		return action()
	}
	result := make(chan error, 1)
	go func() {
		// The thread is never unlocked, so it ends with this goroutine, and its ids with it.
		runtime.LockOSThread()
		if err := id.assumeOnThisThread(); err != nil {
			result <- err
			return
		}
		result <- action()
	}()
	return <-result
}

// assumeOnThisThread uses calls that change one thread only, unlike those of package syscall.
func (id Identity) assumeOnThisThread() error {
	err := errors.Join(unix.Setgroups(id.Groups), unix.Setfsgid(int(id.GID)), unix.Setfsuid(int(id.UID)))
	current, _ := unix.SetfsuidRetUid(-1) // setfsuid reports no failure, so ask what came of it
	if err != nil || uint32(current) != id.UID {
		return errors.Join(fmt.Errorf("cannot take on the rights of user %d", id.UID), err)
	}
	return nil
}
