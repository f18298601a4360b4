package e2e

import (
	"bytes"
	"encoding/json"
	"io"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"testing"

	"nativehook/internal/testing/testkit"
)

// A confinedDevice is a device's file system, in which domain.c runs nativehook as init would.
// It has init's parameter service and hilogd, and no `param` command.
type confinedDevice struct {
	*stockDevice
	domain string

	mutex      sync.Mutex
	log        strings.Builder
	parameters map[string]string
}

const deviceLayout = `cd "$1" && rm param const.ohos.fullname && chmod 755 . &&
mkdir -p proc dev/unix/socket system/bin system/etc/param/ohos_const system/etc/nativehook.d data/local/tmp/nativehook.d &&
mkdir usr && ln -s usr/lib usr/lib64 . && touch dev/null && chmod 777 dev/unix/socket && cp "$2" system/bin/native_daemon && cp "$3" app && mkdir -p "./$1" && ln app "./$1" &&
chown 1000:1000 data && chmod 771 data && chown 2000:2000 data/local/tmp && chmod 731 data/local/tmp && chmod 711 data/local/tmp/nativehook.d &&
printf '# constants\nconst.ohos.apiversion=20\nconst.ohos.fullname=OpenHarmony-6.0.0.49\n' > system/etc/param/ohos_const/ohos.para`

func newConfinedDevice(t *testing.T) *confinedDevice {
	testkit.Need(t, "unshare")
	if os.Geteuid() != 0 || testkit.Run(t, "unshare", "-m", "true").Status != 0 {
		t.Skip("this user may not make a mount namespace")
	}
	d := &confinedDevice{stockDevice: newStockDevice(t, testkit.AMD64, "6.0"), domain: buildProgram(t, "domain.c"), parameters: map[string]string{}}
	testkit.MustRun(t, "sh", "-c", deviceLayout, "sh", d.dir, testkit.Binary(t), d.app)
	d.app, d.socket = filepath.Join(d.dir, "app"), d.socketPath("hook_unix_socket")
	d.serveParameters(t)
	d.serveHilog(t)
	return d
}

func (d *confinedDevice) socketPath(name string) string {
	return filepath.Join(d.dir, "dev/unix/socket", name)
}

func (d *confinedDevice) listen(t *testing.T, name string) *net.UnixListener {
	listener, err := net.ListenUnix("unix", &net.UnixAddr{Name: d.socketPath(name)})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = listener.Close() })
	_ = os.Chmod(d.socketPath(name), 0o666)
	return listener
}

func (d *confinedDevice) serveParameters(t *testing.T) {
	listener := d.listen(t, "paramservice")
	text := func(b []byte) string { return string(b[:bytes.IndexByte(b, 0)]) }
	go func() {
		for {
			conn, err := listener.Accept()
			if err != nil {
				return
			}
			request := make([]byte, 512)
			_, _ = io.ReadAtLeast(conn, request, 120)
			d.mutex.Lock()
			d.parameters[text(request[12:])] = text(request[116:])
			d.mutex.Unlock()
			_, _ = conn.Write(make([]byte, 116))
			_ = conn.Close()
		}
	}()
}

func (d *confinedDevice) serveHilog(t *testing.T) {
	conn, err := net.ListenUnixgram("unixgram", &net.UnixAddr{Name: d.socketPath("hilogInput")})
	if err != nil {
		t.Fatal(err)
	}
	_ = os.Chmod(d.socketPath("hilogInput"), 0o666)
	t.Cleanup(func() {
		if _ = conn.Close(); t.Failed() {
			t.Log(d.logged())
		}
	})
	go func() {
		for datagram := make([]byte, 8192); ; {
			n, err := conn.Read(datagram)
			if err != nil {
				return
			}
			// hilogd drops a datagram whose length is not the one in its header.
			if int(littleEndian.Uint16(datagram)) == n {
				d.mutex.Lock()
				d.log.WriteString(string(datagram[28+littleEndian.Uint16(datagram[2:])>>10:n-1]) + "\n")
				d.mutex.Unlock()
			}
		}
	}()
}

func (d *confinedDevice) logged() string {
	d.mutex.Lock()
	defer d.mutex.Unlock()
	return d.log.String()
}

func (d *confinedDevice) parameter(name string) string {
	d.mutex.Lock()
	defer d.mutex.Unlock()
	return d.parameters[name]
}

func (d *confinedDevice) awaitLog(t *testing.T, text string, times int) {
	t.Helper()
	waitUntil(t, "hilog has "+text, func() bool { return strings.Count(d.logged(), text) >= times })
}

// confined has an empty environment, and /dev/null for its output.
func (d *confinedDevice) confined(t *testing.T, argv ...string) *exec.Cmd {
	cmd := testkit.Command(t, d.domain, append([]string{d.dir}, argv...)...)
	cmd.Env = []string{}
	return cmd
}

// startService does what init does with our .cfg.
func (d *confinedDevice) startService(t *testing.T) *service {
	var cfg struct {
		Services []struct {
			Path   []string
			Socket []struct{ Name string }
		}
	}
	if err := json.Unmarshal([]byte(contentsOf(t, testkit.Root(), "configs", "nativehook.cfg")), &cfg); err != nil {
		t.Fatal(err)
	}
	s := &service{d.confined(t, cfg.Services[0].Path...), d.stockDevice, d.socketPath("nativehook_control")}
	for i, socket := range cfg.Services[0].Socket {
		fd, _ := syscall.Socket(syscall.AF_UNIX, syscall.SOCK_STREAM|syscall.SOCK_CLOEXEC, 0)
		file := os.NewFile(uintptr(fd), socket.Name)
		t.Cleanup(func() { _ = file.Close() })
		if err := syscall.Bind(fd, &syscall.SockaddrUnix{Name: d.socketPath(socket.Name)}); err != nil {
			t.Fatal(err)
		}
		_ = os.Chmod(d.socketPath(socket.Name), 0o666)
		s.ExtraFiles = append(s.ExtraFiles, file)
		s.Env = append(s.Env, "OHOS_SOCKET_"+socket.Name+"="+strconv.Itoa(3+i))
	}
	startUntilCleanup(t, s.Cmd)
	d.awaitLog(t, "listening on", 1)
	return s
}

// startAppAsUser runs the app as a device does, under a user of its own.
func (d *confinedDevice) startAppAsUser(t *testing.T, name string, args ...string) *testkit.Talker {
	const appUser = 61010
	cmd := testkit.Command(t, d.app, append([]string{d.socket}, args...)...)
	cmd.Args[0] = name
	cmd.SysProcAttr = &syscall.SysProcAttr{Credential: &syscall.Credential{Uid: appUser, Gid: appUser}}
	app := testkit.StartTalker(t, cmd)
	app.Expect(t, "ready")
	return app
}
