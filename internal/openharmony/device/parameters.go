package device

import (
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
)

// Under init there is no PATH, and from 6.0 a service may not run `param` at all. So constants
// are read from init's own files, and parameters are set through its socket.

const (
	answerLimit  = 10 * time.Second
	longestValue = 95
)

// Get returns a parameter's value, which is "" if it is not set.
func (d Device) Get(name string) (string, error) {
	fromFile, inFile := d.fromFiles(name)
	// Init reads these first and lets nothing replace them. A vendor may override the others.
	if inFile && strings.HasPrefix(name, "const.ohos.") {
		return fromFile, nil
	}
	value, err := runParam("get", name)
	switch {
	case err != nil && inFile:
		return fromFile, nil
	case strings.HasPrefix(value, "Get parameter ") && strings.Contains(value, "fail"):
		return "", nil
	}
	return value, err
}

func (d Device) fromFiles(name string) (value string, found bool) {
	for _, path := range d.ParamFiles {
		text, _ := os.ReadFile(path) // absent on any other system
		for line := range strings.Lines(string(text)) {
			key, value, _ := strings.Cut(line, "=")
			if strings.TrimSpace(key) == name {
				return strings.Trim(strings.TrimSpace(value), `"`), true
			}
		}
	}
	return "", false
}

// runParam runs the command, whose exit status means nothing.
func runParam(args ...string) (string, error) {
	ctx, cancel := context.WithTimeout(context.Background(), answerLimit)
	defer cancel()
	out, err := exec.CommandContext(ctx, "param", args...).Output()
	if errors.Is(err, exec.ErrNotFound) {
		return "", ErrNotOpenHarmony
	}
	if len(out) == 0 {
		return "", err
	}
	return strings.TrimSpace(string(out)), nil
}

// Set changes a parameter.
func (d Device) Set(name, value string) error {
	if err := d.set(name, value); err != nil {
		return fmt.Errorf("cannot set the parameter %s: %w", name, err)
	}
	return nil
}

func (d Device) set(name, value string) error {
	if len(value) > longestValue {
		return fmt.Errorf("%q is longer than %d bytes", value, longestValue)
	}
	if Exists(d.ParamSocket) {
		return d.setBySocket(name, value)
	}
	answer, err := runParam("set", name, value)
	if err == nil && !strings.HasSuffix(answer, "success") {
		return errors.New(answer)
	}
	return err
}

var refusals = map[int32]string{
	101: "bad name", 102: "bad value", 107: "it is read-only", 1001: "refused by its owner's permissions", 1002: "refused by SELinux",
}

// Offsets in a message to init, and in its answer.
const (
	sizeAt, idAt, nameAt = 4, 8, 12
	contentAt, resultAt  = 112, 112
	headBytes            = 116
)

func (d Device) setBySocket(name, value string) error {
	conn, err := net.DialTimeout("unix", d.ParamSocket, answerLimit)
	if err != nil {
		return err
	}
	defer conn.Close()
	_ = conn.SetDeadline(time.Now().Add(answerLimit))
	if _, err := conn.Write(setRequest(name, value)); err != nil {
		return err
	}
	var answer [headBytes]byte
	if _, err := io.ReadFull(conn, answer[:]); err != nil {
		return fmt.Errorf("reading the answer: %w", err)
	}
	if code := int32(binary.LittleEndian.Uint32(answer[resultAt:])); code != 0 {
		return errors.New(strings.TrimSpace(fmt.Sprintf("error %d %s", code, refusals[code])))
	}
	return nil
}

func setRequest(name, value string) []byte {
	const valueContent = 1
	padded := (len(value) + 1 + 3) &^ 3 // with its NUL
	message := make([]byte, headBytes+padded)
	binary.LittleEndian.PutUint32(message[sizeAt:], uint32(len(message)))
	binary.LittleEndian.PutUint32(message[idAt:], 1)
	copy(message[nameAt:contentAt-1], name)
	message[contentAt] = valueContent
	binary.LittleEndian.PutUint16(message[contentAt+2:], uint16(len(value)+1))
	copy(message[headBytes:], value)
	return message
}

// IsUserBuild reports whether the device is built for end users, and so has no root shell.
func (d Device) IsUserBuild() bool {
	value, _ := d.Get("const.debuggable") // any other system has no such parameter
	return value == "0"
}

// The parameters at which init starts and stops the stock system ability.
const (
	abilitySwitch = "hiviewdfx.hiprofiler.memprofiler.start"
	daemonSwitch  = "hiviewdfx.hiprofiler.native_memoryd.start"
)

// StartAbility has init run `native_daemon sa`.
func (d Device) StartAbility() error { return d.Set(abilitySwitch, "1") }

// EndAbility tells init that the ability is not needed any more. Init kills it, if it still runs.
func (d Device) EndAbility() error { return d.Set(daemonSwitch, "0") }

const hookMode = "libc.hook_mode"

// HookAtStartup makes each process that starts with this name connect by itself. There
// is one such name for the whole device.
func (d Device) HookAtStartup(name string) error { return d.Set(hookMode, "startup:"+name) }

// AwaitedAtStartup returns the name that HookAtStartup has set, or "". Only the command
// `param` can tell, so under init there is an error.
func (d Device) AwaitedAtStartup() (string, error) {
	value, err := d.Get(hookMode)
	name, isSet := strings.CutPrefix(value, "startup:")
	if !isSet || name == "disabled" {
		return "", err
	}
	return name, nil
}

// ClearStartup undoes HookAtStartup.
func (d Device) ClearStartup() error { return d.Set(hookMode, "startup:disabled") }
