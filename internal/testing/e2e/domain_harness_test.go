package e2e

import (
	"bytes"
	"io"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"runtime"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"nativehook/internal/testing/ohos"
	"nativehook/internal/testing/testkit"
)

// A confinedDevice makes the virtual device look like OpenHarmony, with SELinux's labels, init's parameter
// service and hilogd. It has no `param` command. There can be one at a time, so its tests are not parallel.
type confinedDevice struct {
	*stockDevice
	release string
	init    initStandIn

	mutex      sync.Mutex
	log        strings.Builder
	parameters map[string]string
}

const (
	installedDaemon = "/system/bin/native_daemon"
	scratchDir      = "/data/local/tmp/"

	hiprofilerUID, shellGID, appUID, hiviewUID = 3063, 2000, 20010044, 1201
)

// deviceFolders are made in this order. What is put into one takes its label.
var deviceFolders = []struct {
	path, label string
	mode        os.FileMode
	owner       int
}{
	{"/system", "system_file", 0o755, 0},
	{"/system/bin", "system_bin_file", 0o755, 0},
	{ohos.Libraries, "system_lib_file", 0o755, 0},
	{"/system/etc", "system_etc_file", 0o755, 0},
	{"/system/etc/param", "system_etc_file", 0o755, 0},
	{"/system/etc/param/ohos_const", "system_etc_file", 0o755, 0},
	{"/system/etc/nativehook.d", "system_etc_file", 0o755, 0},
	{"/data", "data_file", 0o771, 1000},
	{"/data/local", "data_local", 0o751, 0},
	{"/data/local/tmp", "data_local_tmp", 0o771, shellGID},
	{"/data/local/tmp/nativehook.d", "data_local_tmp", 0o755, 0},
	{"/data/storage", "data_file", 0o711, 0},
	{"/data/storage/el1", "data_app_el1_file", 0o711, 0},
	{"/dev/unix", "dev_unix_file", 0o755, 0},
	{"/dev/unix/socket", "dev_unix_socket", 0o755, 0},
}

var apiLevels = map[string]string{"4.1": "11", "5.0.0": "12", "5.0.3": "15", "5.1.0": "18", "6.0": "20", "6.1": "23"}

func mustSucceed(t *testing.T, errs ...error) {
	t.Helper()
	for _, err := range errs {
		if err != nil {
			t.Fatal(err)
		}
	}
}

func relabel(path, label string) error {
	return os.NewSyscallError("labelling "+path, unix.Lsetxattr(path, "security.selinux", []byte("u:object_r:"+label+":s0"), 0))
}

func newConfinedDevice(t *testing.T, release string) *confinedDevice {
	if !testkit.OnVirtualDevice() {
		testkit.Skip(t, testkit.OtherMachine, "scripts/device runs it")
	}
	d := &confinedDevice{release: release, parameters: map[string]string{}}
	d.stockDevice = &stockDevice{Machine: testkit.Native, dir: "/", app: "/data/storage/el1/app", socket: socketPath("hook_unix_socket"), output: scratchDir + "out.htrace"}
	const asDisk = "fscontext=u:object_r:labeledfs:s0" // OpenHarmony's own policy has these labels only on a disk
	for top, options := range map[string]string{"/system": asDisk, "/data": asDisk, "/dev/unix": ""} {
		mustSucceed(t, os.MkdirAll(top, 0o755), unix.Mount("tmpfs", top, "tmpfs", 0, options))
		t.Cleanup(func() { mustSucceed(t, unix.Unmount(top, unix.MNT_DETACH)) })
	}
	for _, folder := range deviceFolders {
		mustSucceed(t, os.MkdirAll(folder.path, 0o755), os.Chmod(folder.path, folder.mode),
			os.Chown(folder.path, folder.owner, folder.owner), relabel(folder.path, folder.label))
	}
	testkit.WriteProgram(t, installedDaemon, []byte(contentsOf(t, testkit.Binary(t))))
	testkit.WriteProgram(t, d.app, []byte(contentsOf(t, testkit.Native.StockApp(t, release))))
	mustSucceed(t, relabel(installedDaemon, "native_daemon_exec"),
		relabel("/dev", "dev_file"), relabel("/dev/null", "dev_null_file"), relabel("/dev/binder", "dev_binder_file"))
	d.write(t, "system/etc/param/ohos_const/ohos.para", "# constants\nconst.ohos.apiversion="+apiLevels[release]+"\nconst.ohos.fullname="+fullNameOf(release)+"\n")
	d.write(t, "system/etc/param/ohos.para", "const.debuggable=1\n")

	takeDenials(t)
	t.Cleanup(func() { expectNoOtherDenials(t) })
	d.serveHilog(t)
	d.init.load(t)
	d.serveParameters(t)
	return d
}

// expectedDenials are those of attempts that have a second way.
var expectedDenials = regexp.MustCompile(strings.Join([]string{
	`^native_daemon search sysfs dir$`,                                                        // Go's runtime asks for the size of huge pages
	`^native_daemon ioctl su unix_stream_socket$`,                                             // the output is then taken for no terminal
	`^native_daemon remove_name data_local_tmp dir$`,                                          // an older file is then written over
	`^native_daemon getattr data_local_tmp lnk_file$`,                                         // opening it then tells that it is a link
	`^native_daemon read data_local_tmp dir$`,                                                 // a config is then looked up by its name
	`^native_daemon getattr (system_(lib_)?file|data_file|data_local|data_app_el1_file) dir$`, // it is then taken for the system's
	`^native_daemon (dac_read_search|dac_override) native_daemon capability$`,                 // the census then does without pagemap
	`^system_basic_hap use su fd$`,                                                            // which is the limit of a pushed binary
}, "|"))

var denial = regexp.MustCompile(`denied  \{ (.+) \} .* scontext=u:r:(native_daemon|\w+_hap):s0 tcontext=u:\w+:(\w+):s0 tclass=(\w+)`)

// takeDenials returns what SELinux has refused the daemon and the apps since the last call, as
// "DOMAIN RIGHTS TYPE CLASS", each with its line in the kernel's log.
func takeDenials(t *testing.T) map[string]string {
	log := make([]byte, 4<<20)
	length, err := unix.Klogctl(unix.SYSLOG_ACTION_READ_CLEAR, log)
	mustSucceed(t, err)
	denials := map[string]string{}
	for _, found := range denial.FindAllStringSubmatch(string(log[:length]), -1) {
		denials[strings.Join([]string{found[2], found[1], found[3], found[4]}, " ")] = found[0]
	}
	return denials
}

func expectNoOtherDenials(t *testing.T) {
	for what, line := range takeDenials(t) {
		if !expectedDenials.MatchString(what) {
			t.Errorf("SELinux: %s", line)
		}
	}
}

func socketPath(name string) string { return filepath.Join("/dev/unix/socket", name) }

// inDomain makes the sockets of a function belong to a domain, and not to ours.
func inDomain(domain string, makeSockets func() error) error {
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	const attribute = "/proc/thread-self/attr/sockcreate"
	if err := os.WriteFile(attribute, []byte("u:r:"+domain+":s0"), 0); err != nil {
		return err
	}
	defer func() { _ = os.WriteFile(attribute, []byte("\n"), 0) }()
	return makeSockets()
}

func listenAs(t *testing.T, domain, name, label string) (listener *net.UnixListener) {
	path := socketPath(name)
	mustSucceed(t, inDomain(domain, func() (err error) {
		listener, err = net.ListenUnix("unix", &net.UnixAddr{Name: path})
		return err
	}), os.Chmod(path, 0o666), relabel(path, label))
	t.Cleanup(func() { _ = listener.Close() })
	return listener
}

func (d *confinedDevice) serveParameters(t *testing.T) {
	listener := listenAs(t, "kernel", "paramservice", "paramservice_socket")
	text := func(b []byte) string { return string(b[:bytes.IndexByte(b, 0)]) }
	go func() {
		for {
			conn, err := listener.Accept()
			if err != nil {
				return
			}
			request := make([]byte, 512)
			_, _ = io.ReadAtLeast(conn, request, 120)
			d.setParameter(t, text(request[12:]), text(request[116:]))
			_, _ = conn.Write(make([]byte, 116))
			_ = conn.Close()
		}
	}()
}

func (d *confinedDevice) setParameter(t *testing.T, name, value string) {
	d.mutex.Lock()
	d.parameters[name] = value
	d.mutex.Unlock()
	if err := d.init.runJobs(name + "=" + value); err != nil {
		t.Error(err)
	}
}

func (d *confinedDevice) serveHilog(t *testing.T) {
	var conn *net.UnixConn
	path := socketPath("hilogInput")
	mustSucceed(t, inDomain("hilogd", func() (err error) {
		conn, err = net.ListenUnixgram("unixgram", &net.UnixAddr{Name: path})
		return err
	}), os.Chmod(path, 0o666), relabel(path, "hilog_input_socket"))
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

// startService has init start the service of our own .cfg.
func (d *confinedDevice) startService(t *testing.T) *service {
	d.setParameter(t, "hiviewdfx.hiprofiler.nativehook.start", "1")
	d.awaitLog(t, "listening on", 1)
	return &service{d.init.process("nativehook"), d.stockDevice, socketPath("nativehook_control")}
}

// A shellCommand runs as from a root `hdc shell`. Its output is a socket, since a confined domain may not write to our pipes.
type shellCommand struct {
	*exec.Cmd
	output *os.File
}

func startInShell(t *testing.T, argv ...string) shellCommand {
	pair, err := unix.Socketpair(unix.AF_UNIX, unix.SOCK_STREAM|unix.SOCK_CLOEXEC, 0)
	mustSucceed(t, err)
	theirs := os.NewFile(uintptr(pair[1]), "output")
	defer theirs.Close()
	c := shellCommand{testkit.Command(t, argv[0], argv[1:]...), os.NewFile(uintptr(pair[0]), "output")}
	c.Dir, c.Env, c.Stdout, c.Stderr = "/", []string{}, theirs, theirs
	c.SysProcAttr = &syscall.SysProcAttr{Credential: &syscall.Credential{Groups: []uint32{shellGID}}}
	startUntilCleanup(t, c.Cmd)
	return c
}

// expectExit waits for the command, after a signal unless that is 0.
func (c shellCommand) expectExit(t *testing.T, signal syscall.Signal, status int, texts ...string) {
	t.Helper()
	_ = c.Process.Signal(signal)
	said, _ := io.ReadAll(c.output)
	_, _ = c.output.Close(), c.Wait()
	if c.ProcessState.ExitCode() != status || slices.ContainsFunc(texts, func(text string) bool { return !bytes.Contains(said, []byte(text)) }) {
		t.Fatalf("%q gave %v, want status %d and %q:\n%s", c.Args, c.ProcessState, status, texts, said)
	}
}

// startAppAsUser runs an app that is signed for debugging.
func (d *confinedDevice) startAppAsUser(t *testing.T, name string, args ...string) *testkit.Talker {
	return d.startAppIn(t, "debug_hap", name, args...)
}

// startAppIn runs the app as a device does, under a user and in a domain of its own.
func (d *confinedDevice) startAppIn(t *testing.T, domain, name string, args ...string) *testkit.Talker {
	console := listenAs(t, "su", "console", "dev_unix_socket")
	defer console.Close()
	cmd := testkit.Command(t, d.app, append([]string{d.socket}, args...)...)
	cmd.Args[0], cmd.Dir = name, "/"
	cmd.Env = []string{"DOMAIN=u:r:" + domain + ":s0", "CONSOLE=" + socketPath("console")}
	cmd.SysProcAttr = &syscall.SysProcAttr{Credential: &syscall.Credential{Uid: appUID, Gid: appUID}}
	startUntilCleanup(t, cmd)
	mustSucceed(t, console.SetDeadline(time.Now().Add(time.Minute)))
	conn, err := console.Accept()
	mustSucceed(t, err)
	t.Cleanup(func() { _ = conn.Close() })
	mustSucceed(t, conn.SetDeadline(time.Now().Add(time.Minute)))
	app := testkit.TalkTo(cmd, conn)
	app.Expect(t, "ready")
	return app
}
