package e2e

import (
	"encoding/json"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"nativehook/configs"
	"nativehook/internal/testing/testkit"
)

// testStartedByInit does what OpenHarmony's init does with our .cfg: it hands over sockets that are bound and not listening.
func testStartedByInit(t *testing.T, d *stockDevice) {
	var cfg struct {
		Services []struct {
			Path   []string
			Socket []struct{ Name string }
		}
	}
	text, _ := os.ReadFile(filepath.Join(testkit.Root(), "configs", "nativehook.cfg"))
	if err := json.Unmarshal(text, &cfg); err != nil || len(cfg.Services) != 1 || len(cfg.Services[0].Socket) != 2 {
		t.Fatalf("%v: %+v", err, cfg)
	}
	args := cfg.Services[0].Path[1:]
	args[len(args)-1], d.socket = t.TempDir(), filepath.Join(d.dir, "hook_unix_socket")
	s := &service{d.command(t, testkit.Binary(t), args...), d, filepath.Join(d.dir, "nativehook_control")}
	for i, socket := range cfg.Services[0].Socket {
		fd, _ := syscall.Socket(syscall.AF_UNIX, syscall.SOCK_STREAM|syscall.SOCK_CLOEXEC, 0)
		file := os.NewFile(uintptr(fd), socket.Name)
		defer file.Close()
		if err := syscall.Bind(fd, &syscall.SockaddrUnix{Name: filepath.Join(d.dir, socket.Name)}); err != nil {
			t.Fatal(err)
		}
		s.ExtraFiles, s.Env = append(s.ExtraFiles, file), append(s.Env, "OHOS_SOCKET_"+socket.Name+"="+strconv.Itoa(3+i))
	}
	s.start(t)
	app := d.startApp(t, "app", "all")
	s.ctl(t, 0, "is recording", "start", "-p", pidOf(app), "-o", d.output, "--duration", "2s")
	app.Expect(t, "done", "unhooked")
	s.terminate(t)
	if readTraces(t, d.output).expectScenario(t, roundedBlocks); len(d.glob("*_control")) != 1 {
		t.Error("init's socket was removed")
	}
}

func testDoctor(t *testing.T, d *stockDevice) {
	doctor := func(status int, args []string, texts ...string) {
		t.Helper()
		expectResult(t, d.command(t, testkit.Binary(t), append([]string{"doctor", "--socket", d.socket}, args...)...), status, texts...)
	}
	app := d.startApp(t, uniqueName("patient"), "all")
	doctor(1, nil, "FAIL  build: this is a user build", "ok    release: the wire is that of 4.1")
	d.write(t, "const.debuggable", "1\n")
	doctor(min(os.Geteuid(), 1), []string{"-n", uniqueName("patient")}, "ok    process "+pidOf(app))
	plain := testkit.StartTalker(t, testkit.Command(t, "sh", "-c", "echo ready; read line"))
	plain.Expect(t, "ready")
	doctor(1, []string{"-p", pidOf(plain), "-n", uniqueName("absent")}, "does not catch signal 36", "none is called")
	d.serve(t).ctl(t, 0, "", "start", "--startup", uniqueName("absent"))
	d.write(t, "const.ohos.fullname", "OpenHarmony-9.9.9.1\n")
	doctor(1, nil, "FAIL  hook socket: a daemon is listening", "FAIL  release", uniqueName("absent")+" is awaited")
}

// standInHDC runs everything on this machine. Like the real one, it ends lines with CRLF and always exits 0.
const standInHDC = `#!/bin/sh
here=$(dirname "$0")
[ "$1" = -t ] && shift 2
{
	if [ "$1 $2" = "$(cat "$here/broken" 2>/dev/null)" ]; then echo "[Fail]the link is down"; exit; fi
	case $1 in
	list) cat "$here/targets" ;;
	shell) sh -c "$2" ;;
	fport) echo "$@" >>"$here/forwards"; echo "Forwardport result:OK" ;;
	file) if cp "$3" "$4" && chmod 644 "$4"; then echo "FileTransfer finish, Size:1"; else echo "[Fail]Error opening file"; fi ;;
	esac
} 2>&1 | sed 's/$/\r/'
exit 0
`

func testDeviceRecord(t *testing.T, d *stockDevice) {
	for name, text := range map[string]string{
		"hdc": standInHDC, "id": "#!/bin/sh\necho 0\n", "targets": "[Empty]\n", "const.product.cpu.abilist": "x86_64\n", "const.debuggable": "1\n",
		"hiprofiler_cmd": "#!/bin/sh\ncp \"$2\" \"$4\"\necho \"$@\"\n", "my config": "blocked = true\nsmb_pages = 64\nmax_stack_depth = 100\nfp_unwind = true\n",
	} {
		d.write(t, name, text)
	}
	_, _ = os.Symlink(testkit.Binary(t), filepath.Join(d.dir, "nativehook-linux-amd64")), os.Mkdir(filepath.Join(d.dir, "tmp"), 0o755)
	run := func(status int, text string, args ...string) {
		t.Helper()
		cmd := d.command(t, filepath.Join(testkit.Root(), "scripts", "device-record"), append([]string{"-o", d.output, "-d", "20", "-c", "my config"}, args...)...)
		cmd.Env = append(cmd.Env, "NATIVEHOOK_DIST="+d.dir, "NATIVEHOOK_DEVICE_DIR="+filepath.Join(d.dir, "tmp"))
		expectResult(t, cmd, status, text)
	}
	name := `'it's "$(touch pwned)"; ` + "`x`\n\\ " + strconv.Itoa(os.Getpid()) + "'"
	asRoot := []string{"-n", name, "--", "--socket", d.socket}
	run(1, "no device is connected", asRoot...)
	d.write(t, "targets", "one\ntwo\n")
	run(1, "choose a device with -t", asRoot...)
	d.write(t, "targets", "one\n")
	d.write(t, "broken", "file send")
	run(1, "the link is down", asRoot...)
	d.write(t, "broken", "")
	d.write(t, "out.htrace", "older")
	if run(1, "does not exist", "-p", "4194305", "--", "--socket", d.socket); d.read("out.htrace") != "older" {
		t.Error("a failure has replaced the output")
	}
	d.startApp(t, name, "all", "exit")
	run(0, "fetched "+d.output, asRoot...)
	readTraces(t, d.output).expectThrough(t, exactBlocks)

	d.write(t, "const.debuggable", "0\n")
	run(0, "-t 20 -s -k", "--startup", name)
	request, err := configs.Load(d.output) // the stand-in hiprofiler_cmd has copied it
	if err != nil || request.Hook.ProcessName != name || !request.Hook.StartupMode || request.Hook.SmbPages != 64 || !strings.Contains(d.read("out.htrace"), "plugin_configs") {
		t.Errorf("%v: the request was %s", err, d.read("out.htrace"))
	}
	if left := append(d.glob("tmp/*"), d.glob("pwned")...); len(left) > 0 {
		t.Errorf("%q are left", left)
	}
}
