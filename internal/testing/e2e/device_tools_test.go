package e2e

import (
	"encoding/json"
	"os"
	"path/filepath"
	"strconv"
	"syscall"
	"testing"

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
