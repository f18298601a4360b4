// Package device talks to an OpenHarmony system: its parameters, its release, and the
// processes that its C library can hook. On any other system it finds nothing, and
// changes nothing.
package device

import (
	"bytes"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"os/exec"
	"strings"
	"time"

	"nativehook/configs"
)

// A Device says where a system keeps what we need. Parameters are read by the command
// `param`, which is looked up in PATH.
type Device struct {
	ParamSocket string   // without it, parameters are set by the command
	Libraries   []string // where the stock client may be
}

// This is the system that we run on.
var This = Device{
	ParamSocket: "/dev/unix/socket/paramservice",
	Libraries:   []string{"/system/lib64/libnative_hook.z.so", "/system/lib/libnative_hook.z.so"},
}

// HookSocket is where the stock client connects.
const HookSocket = "/dev/unix/socket/hook_unix_socket"

// ScratchDir is where the stock tools keep their files.
const ScratchDir = "/data/local/tmp"

// EndStockDaemon says how to free the hook socket.
const EndStockDaemon = "a stock one ends with `param set hiviewdfx.hiprofiler.native_memoryd.start 0` or `hiprofiler_cmd -k`"

// IsListening reports whether a daemon answers at a socket.
func IsListening(path string) bool {
	conn, err := net.DialTimeout("unix", path, time.Second)
	if err == nil {
		_ = conn.Close()
	}
	return err == nil
}

// ErrNotOpenHarmony says that there are no system parameters here.
var ErrNotOpenHarmony = errors.New("this system is not OpenHarmony")

const (
	answerLimit  = 10 * time.Second
	longestValue = 95
)

// param runs the command, whose exit status means nothing.
func param(args ...string) (string, error) {
	ctx, cancel := context.WithTimeout(context.Background(), answerLimit)
	defer cancel()
	out, err := exec.CommandContext(ctx, "param", args...).Output()
	if errors.Is(err, exec.ErrNotFound) {
		return "", ErrNotOpenHarmony
	} else if len(out) > 0 {
		err = nil
	}
	return strings.TrimSpace(string(out)), err
}

// Get returns a parameter's value, which is "" if it is not set.
func (Device) Get(name string) (string, error) {
	value, err := param("get", name)
	if strings.HasPrefix(value, "Get parameter ") && strings.Contains(value, "fail") {
		return "", nil
	}
	return value, err
}

// Set changes a parameter.
func (d Device) Set(name, value string) (err error) {
	if len(value) > longestValue {
		err = fmt.Errorf("%q is longer than %d bytes", value, longestValue)
	} else if _, missing := os.Stat(d.ParamSocket); missing == nil {
		err = d.setBySocket(name, value)
	} else if answer, runErr := param("set", name, value); runErr != nil {
		err = runErr
	} else if !strings.HasSuffix(answer, "success") {
		err = errors.New(answer)
	}
	if err != nil {
		return fmt.Errorf("cannot set the parameter %s: %w", name, err)
	}
	return nil
}

var refusals = map[int32]string{
	101: "bad name", 102: "bad value", 107: "it is read-only", 1001: "refused by its owner's permissions", 1002: "refused by SELinux",
}

func (d Device) setBySocket(name, value string) error {
	conn, err := net.DialTimeout("unix", d.ParamSocket, answerLimit)
	if err != nil {
		return err
	}
	defer conn.Close()
	_ = conn.SetDeadline(time.Now().Add(answerLimit))
	const head = 116
	le, message := binary.LittleEndian, make([]byte, head+(len(value)+4)&^3)
	le.PutUint32(message[4:], uint32(len(message)))
	le.PutUint32(message[8:], 1) // our id for the request
	copy(message[12:111], name)
	message[112] = 1
	le.PutUint16(message[114:], uint16(len(value)+1))
	copy(message[head:], value)
	if _, err := conn.Write(message); err != nil {
		return err
	}
	if _, err := io.ReadFull(conn, message[:head]); err != nil {
		return fmt.Errorf("reading the answer: %w", err)
	}
	if code := int32(le.Uint32(message[112:])); code != 0 {
		return errors.New(strings.TrimSpace(fmt.Sprintf("error %d %s", code, refusals[code])))
	}
	return nil
}

// IsOpenHarmony reports whether the system names an OpenHarmony release, known or not.
func (d Device) IsOpenHarmony() bool {
	name, _ := d.Get("const.ohos.fullname")
	return name != ""
}

var releasesByAPI = map[string]configs.Release{
	"11": configs.Release41, "12": configs.Release500, "14": configs.Release503, "15": configs.Release503,
	"18": configs.Release510, "20": configs.Release60, "23": configs.Release61,
}

// marks are parts of a log line in the stock client, each there from one release on.
var marks = map[string]configs.Release{
	", jsStackReport: ": configs.Release500, ", largestSize: ": configs.Release510, ", offline:": configs.Release60, ", asyncFlag:": configs.Release61,
}

// Release returns the release whose wire the device speaks. Its name, its API level and
// its client library must agree, since an unknown wire could harm the app.
func (d Device) Release() (configs.Release, error) {
	name, err := d.Get("const.ohos.fullname")
	if err != nil {
		return 0, err
	} else if name == "" {
		return 0, ErrNotOpenHarmony
	}
	release, err := configs.ParseRelease(name)
	if err != nil {
		return 0, err
	}
	if api, err := d.Get("const.ohos.apiversion"); err != nil {
		return 0, err
	} else if api != "" && releasesByAPI[api] != release {
		return 0, fmt.Errorf("the device is %s, but its API level %s is not that release's", name, api)
	}
	for _, path := range d.Libraries {
		library, err := os.ReadFile(path)
		if err != nil {
			continue
		}
		for mark, since := range marks {
			if bytes.Contains(library, []byte(mark)) != (release >= since) {
				return 0, fmt.Errorf("the device is %s, but %s is not that release's client", name, path)
			}
		}
	}
	return release, nil
}

const hookMode = "libc.hook_mode"

// HookAtStartup makes each process that starts with this name connect by itself. There
// is one such name for the whole device.
func (d Device) HookAtStartup(name string) error { return d.Set(hookMode, "startup:"+name) }

// AwaitedAtStartup returns the name that HookAtStartup has set, or "".
func (d Device) AwaitedAtStartup() string {
	value, _ := d.Get(hookMode)
	if name, found := strings.CutPrefix(value, "startup:"); found && name != "disabled" {
		return name
	}
	return ""
}

// ClearStartup undoes HookAtStartup.
func (d Device) ClearStartup() error { return d.Set(hookMode, "startup:disabled") }
