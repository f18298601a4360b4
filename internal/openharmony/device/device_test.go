package device

import (
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"nativehook/configs"
)

func TestRelease(t *testing.T) {
	dir := t.TempDir()
	t.Setenv("PATH", dir)
	d := Device{Libraries: []string{filepath.Join(dir, "absent"), filepath.Join(dir, "library")}}
	if _, err := d.Release(); !errors.Is(err, ErrNotOpenHarmony) || d.IsOpenHarmony() {
		t.Errorf("without the command: %v", err)
	}
	script := "#!/bin/sh\ncase $2 in *name) echo \"$NAME \" ;; *) echo \"${API:-Get parameter \\\"$2\\\" fail! errNum is:106!} \" ;; esac\n"
	if err := os.WriteFile(filepath.Join(dir, "param"), []byte(script), 0o755); err != nil {
		t.Fatal(err)
	}
	for _, tc := range []struct {
		name, api, library string
		want               configs.Release
		refusal            string
	}{
		{"OpenHarmony-4.1.10.5", "11", "", configs.Release41, ""},
		{"OpenHarmony-5.0.2.126", "14", ", jsStackReport: ", configs.Release503, ""},
		{"OpenHarmony-6.0.0.49", "", ", jsStackReport: , largestSize: , offline:", configs.Release60, ""},
		{"OpenHarmony-5.0.1.115", "13", ", jsStackReport: ", 0, "5.0.1.115"},
		{"OpenHarmony-5.0.0.71", "15", ", jsStackReport: ", 0, "API level 15"},
		{"OpenHarmony-6.0.0.49", "20", ", jsStackReport: , largestSize: , offline:, asyncFlag:", 0, "not that release's client"},
	} {
		t.Setenv("NAME", tc.name)
		t.Setenv("API", tc.api)
		if err := os.WriteFile(d.Libraries[1], []byte(tc.library), 0o644); err != nil {
			t.Fatal(err)
		}
		if got, err := d.Release(); got != tc.want || !strings.Contains(fmt.Sprint(err), tc.refusal) {
			t.Errorf("%+v: got %v, %v", tc, got, err)
		}
	}
}

func TestSetBySocket(t *testing.T) {
	d := Device{ParamSocket: filepath.Join(t.TempDir(), "s")}
	listener, err := net.Listen("unix", d.ParamSocket)
	if err != nil {
		t.Fatal(err)
	}
	defer listener.Close()
	want := "\x00\x00\x00\x00\x84\x00\x00\x00\x01\x00\x00\x00libc.hook_mode" + strings.Repeat("\x00", 86) + "\x01\x00\x0d\x00startup:abcd\x00\x00\x00\x00"
	for result, refusal := range map[string]string{"\x00\x00\x00\x00": "<nil>", "\xea\x03\x00\x00": "refused by SELinux"} {
		requests := make(chan string, 1)
		go func() {
			conn, _ := listener.Accept()
			defer conn.Close()
			request := make([]byte, len(want))
			_, _ = io.ReadFull(conn, request)
			requests <- string(request)
			_, _ = io.WriteString(conn, want[:112]+result)
		}()
		if err, got := d.HookAtStartup("abcd"), <-requests; got != want || !strings.Contains(fmt.Sprint(err), refusal) {
			t.Errorf("sent %q, and got %v; want %s", got, err, refusal)
		}
	}
	if err := d.HookAtStartup(strings.Repeat("x", 88)); err == nil || !strings.Contains(err.Error(), "longer than 95") {
		t.Errorf("a long name gives %v", err)
	}
}

func TestReleaseFromFilesWithoutTheCommand(t *testing.T) {
	t.Setenv("PATH", "")
	d := Device{ParamFiles: []string{filepath.Join(t.TempDir(), "absent"), filepath.Join(t.TempDir(), "ohos.para")}}
	for name, isLTS := range map[string]bool{"OpenHarmony-6.1.0.31": false, "OpenHarmony-6.1.0.35": true} {
		text := "# const.ohos.fullname=OpenHarmony-4.1.1.1\r\nconst.ohos.apiversion = 23\r\nconst.ohos.fullname=\"" + name + "\"\r\nconst.debuggable=1"
		if err := os.WriteFile(d.ParamFiles[1], []byte(text), 0o644); err != nil {
			t.Fatal(err)
		}
		release, err := d.Release()
		debuggable, _ := d.Get("const.debuggable")
		if release != configs.Release61 || debuggable != "1" || strings.Contains(d.DoubtAboutWire(), "unconfirmed") != isLTS {
			t.Errorf("%s: %v, %v, debuggable %q, and the note %q", name, release, err, debuggable, d.DoubtAboutWire())
		}
	}
}
