// Package device talks to an OpenHarmony system: its parameters, its release, and the
// processes that its C library can hook. On any other system it finds nothing, and
// changes nothing.
package device

import (
	"errors"
	"net"
	"os"
	"strings"
	"time"

	"golang.org/x/sys/unix"
)

// A Device says where a system keeps what we need.
type Device struct {
	ParamFiles  []string // where init reads the constant parameters from
	ParamSocket string   // without it, parameters are set by the command `param`
	Libraries   []string // where the stock client may be
}

// This is the system that we run on.
var This = Device{
	ParamFiles:  []string{"/system/etc/param/ohos_const/ohos.para", "/system/etc/param/ohos.para"},
	ParamSocket: "/dev/unix/socket/paramservice",
	Libraries:   []string{"/system/lib64/" + ClientLibrary, "/system/lib/" + ClientLibrary},
}

const (
	// ClientLibrary is the file name of the stock client.
	ClientLibrary = "libnative_hook.z.so"
	// ClientThread is the name of the stock client's own thread.
	ClientThread = "UnixSocketRecv"
	// HookSocket is where the stock client connects.
	HookSocket = "/dev/unix/socket/hook_unix_socket"
	// DaemonUID is that of the user hiprofiler, as whom init runs the daemon.
	DaemonUID = 3063
	// ScratchDir is where the stock tools keep their files.
	ScratchDir = "/data/local/tmp"
	// EndStockDaemon says how to free the hook socket.
	EndStockDaemon = "a stock one ends with `param set hiviewdfx.hiprofiler.native_memoryd.start 0` or `hiprofiler_cmd -k`"
)

// ErrNotOpenHarmony says that there are no system parameters here.
var ErrNotOpenHarmony = errors.New("this system is not OpenHarmony")

// Administrators returns the ids, of users and of groups, that own the way to ScratchDir besides root.
// On any other system those numbers are ordinary users'.
func (d Device) Administrators() []uint32 {
	const system, shell = 1000, 2000
	if !d.IsOpenHarmony() {
		return nil
	}
	return []uint32{system, shell}
}

// Exists reports whether there is anything at a path. Unlike stat, it needs no right to the thing itself from SELinux.
func Exists(path string) bool {
	err := unix.Access(path, unix.F_OK)
	return !errors.Is(err, unix.ENOENT) && !errors.Is(err, unix.ENOTDIR)
}

// IsListening reports whether a daemon answers at a socket.
func IsListening(path string) bool {
	conn, err := net.DialTimeout("unix", path, time.Second)
	if err != nil {
		return false
	}
	_ = conn.Close()
	return true
}

// InDaemonDomain reports whether SELinux treats us as the stock daemon. Every process may
// then use our descriptors; from a root shell, system apps and services may not.
func InDaemonDomain() bool {
	context, _ := os.ReadFile("/proc/self/attr/current") // absent without SELinux
	return strings.Contains(string(context), ":native_daemon:")
}
