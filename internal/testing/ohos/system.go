package ohos

import (
	"bufio"
	"cmp"
	"debug/elf"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"time"

	"nativehook/internal/linux/procfs"
	"nativehook/internal/openharmony/device"
	"nativehook/unwind"
)

// Library is the system's hook, and Libraries its folder.
var (
	Library   = device.This.LibraryFor(runtime.GOARCH)
	Libraries = filepath.Dir(Library)
)

// Console is the socket through which apps talk.
const Console = "/dev/unix/socket/console"

// A Compiler runs musl-gcc, and returns the path of its output, which is called name.
type Compiler func(name string, args ...string) string

// Build compiles the stand-ins, and returns the paths of the files that belong in Libraries, by their names there.
func Build(compile Compiler) (map[string]string, error) {
	_, here, _, _ := runtime.Caller(0)
	build := func(name, source string, flags ...string) string {
		common := []string{"-O2", "-fno-builtin", "-funwind-tables", "-Wl,--eh-frame-hdr", "-Wall", "-Wextra", "-Werror"}
		return compile(name, append(append(common, filepath.Join(filepath.Dir(here), "testdata", source)), flags...)...)
	}
	library := func(name, source string, flags ...string) string {
		return build(name, source, append(flags, "-shared", "-fPIC", "-nostartfiles", "-Wl,-soname,"+name)...)
	}
	const libc = "ld-musl-ohos.so" // by such a name, nativehook knows it for the C library
	files := map[string]string{libc: library(libc, "libc.c"), device.ClientLibrary: library(device.ClientLibrary, "other.c")}
	for _, name := range []string{"first", "second"} {
		files[name+".so"] = build(name+".so", "plugin.c", "-shared", "-fPIC", "-nostdlib", "-fno-optimize-sibling-calls", "-Wl,-e,plugin_run", "-DNAME=from_"+name)
	}
	files["appspawn"] = build("appspawn", "appspawn.c", "-fno-optimize-sibling-calls", "-fPIC", "-rdynamic", "-pthread", files[libc])

	program, err := elf.Open(files["appspawn"])
	if err != nil {
		return nil, err
	}
	defer program.Close()
	loader, err := program.Section(".interp").Data()
	files["libc.so"] = strings.TrimRight(string(loader), "\x00")
	return files, err
}

// stockMarks are the texts by which nativehook knows the stock client of a release.
var stockMarks = map[string]string{
	"5.0.0": ", jsStackReport: ", "5.1.0": ", jsStackReport: , largestSize: ",
	"6.0": ", jsStackReport: , largestSize: , offline:", "6.1": ", jsStackReport: , largestSize: , offline:, asyncFlag:",
}

// Install puts the files of Build into a Root, which then names a release such as "6.1".
func (r *Root) Install(files map[string]string, release string) error {
	const parameters = "/system/etc/param/"
	errs := []error{
		os.MkdirAll(r.Path(Libraries), 0o755), os.MkdirAll(r.Path(parameters+"ohos_const"), 0o755),
		os.WriteFile(r.Path(parameters+"ohos_const/ohos.para"), []byte("const.ohos.fullname=OpenHarmony-"+(release + ".0")[:5]+".1\n"), 0o644),
		os.WriteFile(r.Path(parameters+"ohos.para"), []byte("const.debuggable=1\n"), 0o644),
	}
	for name, path := range files {
		contents, err := os.ReadFile(path)
		if name == device.ClientLibrary {
			contents = append(contents, stockMarks[release]...)
		}
		errs = append(errs, err, r.writeProgram(filepath.Join(Libraries, name), contents))
	}
	return errors.Join(errs...)
}

// writeProgram leaves no child that is forked meanwhile with the file open, which would keep it from being run.
func (r *Root) writeProgram(inside string, contents []byte) error {
	syscall.ForkLock.RLock()
	defer syscall.ForkLock.RUnlock()
	return os.WriteFile(r.Path(inside), contents, 0o755)
}

// A Spawner is a running appspawn.
type Spawner struct {
	*exec.Cmd
	input   io.WriteCloser
	console *net.UnixListener
}

// StartSpawner starts the appspawn of a release, whose apps connect to a listener at Console.
func (r *Root) StartSpawner(release string, console *net.UnixListener, environment ...string) (*Spawner, error) {
	cmd := exec.Command(Libraries+"/libc.so", Libraries+"/appspawn", strings.Repeat(" ", 100))
	cmd.Args[0], cmd.Dir, cmd.Stderr = "appspawn", "/", os.Stderr
	cmd.Env = append(environment, "LD_LIBRARY_PATH="+Libraries, "RELEASE="+(strings.ReplaceAll(release, ".", "") + "0")[:3])
	input, err := cmd.StdinPipe()
	if err != nil {
		return nil, err
	}
	return &Spawner{cmd, input, console}, r.Start(cmd)
}

// Close ends appspawn. Its apps run on.
func (s *Spawner) Close() error { return errors.Join(s.input.Close(), s.Wait()) }

// An App obeys the commands in testdata/app.h, and ends when it is closed.
type App struct {
	PID int
	net.Conn
	lines *bufio.Reader
}

const patience = 2 * time.Minute

// Spawn forks an app in an SELinux domain, or in none for "-". hookMode is the value of the parameter libc.hook_mode.
func (s *Spawner) Spawn(name, domain, hookMode string) (*App, error) {
	if _, err := fmt.Fprintln(s.input, name, domain, cmp.Or(hookMode, "-")); err != nil {
		return nil, err
	}
	_ = s.console.SetDeadline(time.Now().Add(patience))
	conn, err := s.console.Accept()
	if err != nil {
		return nil, err
	}
	app := &App{Conn: conn, lines: bufio.NewReader(conn)}
	line, err := app.next()
	if err == nil {
		app.PID, err = strconv.Atoi(line)
	}
	return app, err
}

func (a *App) next() (string, error) {
	_ = a.SetDeadline(time.Now().Add(patience))
	line, err := a.lines.ReadString('\n')
	return strings.TrimSpace(line), err
}

// Tell sends a command, and returns the answer.
func (a *App) Tell(command string) (string, error) {
	_ = a.SetDeadline(time.Now().Add(patience))
	if _, err := fmt.Fprintln(a, command); err != nil {
		return "", err
	}
	return a.next()
}

// Ask is Tell for a command whose answer is yes or no.
func (a *App) Ask(command string) (bool, error) {
	answer, err := a.Tell(command)
	if err != nil || answer != "yes" && answer != "no" {
		return false, fmt.Errorf("to %q the app said %q: %w", command, answer, err)
	}
	return answer == "yes", nil
}

// SharesRingWith reports whether the app has mapped a ring of a daemon's.
func (a *App) SharesRingWith(daemon int) bool {
	theirs, _ := procfs.Mappings(daemon)
	own, _ := procfs.Mappings(a.PID)
	return slices.ContainsFunc(own, func(ring unwind.Mapping) bool {
		return ring.Path == "/memfd:nativehook" && slices.ContainsFunc(theirs, func(m unwind.Mapping) bool { return m.Path == ring.Path && m.Inode == ring.Inode })
	})
}
