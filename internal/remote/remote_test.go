package remote

import (
	"path/filepath"
	"strings"
	"testing"
)

func TestArchitecture(t *testing.T) {
	const unset = `Get parameter "const.product.cpu.abilist" fail! errNum is:106!`
	for answer, want := range map[string]string{
		"abi=arm64-v8a\nloaders=/system/lib/ld-musl-aarch64.so.1 /system/lib/ld-musl-arm.so.1": "arm64",
		"abi=default\nloaders=/system/lib/ld-musl-arm.so.1":                                    "arm",
		"abi=default\nloaders=/system/lib/ld-musl-aarch64.so.1":                                "arm64",
		"abi=x86_64,arm64-v8a\nloaders=":                                                       "amd64",
		"abi=" + unset + "\nloaders=":                                                          "",
		"abi=riscv64\nloaders=/system/lib/ld-musl-riscv64.so.1":                                "",
	} {
		var d Device
		if err := d.learn(strings.Split(answer, "\n")); d.Arch != want || (err != nil) != (want == "") {
			t.Errorf("%q: got %q, %v; want %q", answer, d.Arch, err, want)
		}
	}
}

func TestWhichAppsCanBeRecorded(t *testing.T) {
	for name, tc := range map[string]struct {
		device Device
		want   string
	}{
		"root":             {Device{IsRoot: true}, "debug_hap normal_hap"},
		"permissive":       {Device{IsRoot: true, isPermissive: true}, "debug_hap normal_hap system_core_hap"},
		"hdc is not root":  {Device{}, "debug_hap normal_hap system_core_hap"},
		"a 4.1 user build": {Device{IsRetail: true, System: "OpenHarmony-4.1.7.5"}, "debug_hap normal_hap system_core_hap"},
		"a retail phone":   {Device{IsRetail: true, System: "OpenHarmony-5.0.5.165"}, "debug_hap"},
	} {
		var got []string
		for _, domain := range []string{"debug_hap", "normal_hap", "system_core_hap"} {
			if tc.device.obstacle("u:r:"+domain+":s0") == "" {
				got = append(got, domain)
			}
		}
		if strings.Join(got, " ") != tc.want {
			t.Errorf("%s: got %v, want %s", name, got, tc.want)
		}
	}
}

func TestLocalPaths(t *testing.T) {
	for name, want := range map[string]string{
		"trace.htrace":                   "out/app.heap",
		"trace.part2.htrace":             "out/app.part2.heap",
		"trace.77-2.htrace":              "out/app.77-2.heap",
		"trace_20260101_100000_1.htrace": "out/app_20260101_100000_1.heap",
		"nmd_com.example.app:gpu.txt":    "out/nmd_com.example.app_gpu.txt",
		"Makefile":                       "out/app.heap.Makefile",
	} {
		if got := (Result{Name: name}).LocalPath("out/app.heap"); got != want {
			t.Errorf("%s: got %s, want %s", name, got, want)
		}
	}
}

func FuzzWhatADeviceSays(f *testing.F) {
	f.Add("101 u:r:debug_hap:s0 YXBw AAAA")
	f.Add(`trace/../../x\..\y.htrace`)
	f.Add("-1 4 /data")
	f.Fuzz(func(t *testing.T, text string) {
		if app, ok := new(Device).parseApp(text); ok && (app.Name == "" || strings.Contains(app.Name, "\x00")) {
			t.Errorf("an app is called %q", app.Name)
		}
		if pid, _, ok := parseTick(text); ok && (pid <= 1 || pid >= 1<<31) {
			t.Errorf("process %d would be signalled", pid)
		}
		if local := (Result{Name: text}).LocalPath("out/app.htrace"); filepath.Dir(local) != "out" || strings.Contains(local, `\`) {
			t.Errorf("%q would be written", local)
		}
	})
}
