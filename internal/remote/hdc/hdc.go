// Package hdc drives OpenHarmony's device connector, the program hdc, on any system.
//
// hdc exits 0 whatever happens, and can call a short transfer finished. So a command counts
// only if its status comes back, and a file only if its hash is the same on both sides.
//
// hdc also joins its arguments and splits them again, and on Windows reads them in the local
// code page. So no text of a user's goes into an argument: it travels in files, whose names are ours.
package hdc

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"slices"
	"strings"
	"time"
)

// A Link leads to one device. Several goroutines may use it.
type Link struct {
	Key string // as `hdc list targets` gives it

	program string
	scratch string // a private local folder, where hdc runs and transferred files wait
	marker  string // stands before a command's status, and in no output
}

// Open finds the device with a key, or the only one if key is "".
func Open(ctx context.Context, key string) (*Link, error) {
	program, err := exec.LookPath("hdc")
	if err != nil {
		return nil, fmt.Errorf("%w; hdc comes with DevEco Studio and the OpenHarmony SDK, in the folder toolchains", err)
	}
	// The first hdc leaves a server behind, which must not hold on to the scratch folder.
	link := &Link{program: program, marker: "status-" + rand.Text() + "="}
	listing, err := link.ask(ctx, "list", "targets")
	if err != nil {
		return nil, err
	}
	link.Key, err = choose(listing, key)
	if err != nil {
		return nil, err
	}
	link.scratch, err = os.MkdirTemp("", "nativehook-hdc-")
	return link, err
}

// Close removes the local copies of what was transferred.
func (l *Link) Close() { _ = os.RemoveAll(l.scratch) }

// choose reads the answer to `hdc list targets`: a key on each line, perhaps with a tab and a remark.
func choose(listing, wanted string) (string, error) {
	var keys, unauthorized []string
	for line := range strings.Lines(listing) {
		key, remark, _ := strings.Cut(strings.TrimSpace(line), "\t")
		switch {
		case strings.HasPrefix(key, "[Fail]"):
			return "", fmt.Errorf("hdc list targets: %s", key)
		case key == "", key == "[Empty]", strings.Contains(key, " "): // hdc's log lines have spaces, and keys have none
			continue
		case strings.Contains(remark, "Unauthorized"):
			unauthorized = append(unauthorized, key)
		}
		keys = append(keys, key)
	}
	switch {
	case len(keys) == 0:
		return "", errors.New("no device is connected; turn on its USB debugging, and see `hdc list targets`")
	case wanted == "" && len(keys) > 1:
		return "", fmt.Errorf("several devices are connected; choose with --device=%s", strings.Join(keys, " or --device="))
	case wanted == "":
		wanted = keys[0]
	case !slices.Contains(keys, wanted):
		return "", fmt.Errorf("no device has the key %s; connected: %s", wanted, strings.Join(keys, ", "))
	}
	if slices.Contains(unauthorized, wanted) {
		return "", fmt.Errorf("device %s does not trust this computer yet; unlock it, and allow debugging on its screen", wanted)
	}
	return wanted, nil
}

// run runs hdc. No error says nothing about what it has done.
func (l *Link) run(ctx context.Context, output io.Writer, args ...string) error {
	if l.Key != "" {
		args = slices.Concat([]string{"-t", l.Key}, args)
	}
	cmd := exec.CommandContext(ctx, l.program, args...)
	cmd.Dir = l.scratch
	cmd.Stdout, cmd.Stderr = output, output
	cmd.SysProcAttr = ownProcessGroup() // Ctrl-C is for us, and the link has to outlast it
	cmd.WaitDelay = 2 * time.Second     // hdc's server can inherit the output, and never closes it
	err := cmd.Run()
	switch {
	case ctx.Err() != nil:
		return context.Cause(ctx)
	case errors.Is(err, exec.ErrWaitDelay), errors.As(err, new(*exec.ExitError)):
		return nil
	}
	return err
}

func (l *Link) ask(ctx context.Context, args ...string) (string, error) {
	var answer strings.Builder
	err := l.run(ctx, &answer, args...)
	return strings.TrimSpace(answer.String()), err
}

// demand fails unless hdc's answer has the words that mean success.
func (l *Link) demand(ctx context.Context, success string, args ...string) error {
	answer, err := l.ask(ctx, args...)
	if err == nil && !strings.Contains(answer, success) {
		return fmt.Errorf("hdc %s answered %q", strings.Join(args, " "), answer)
	}
	return err
}

// Forward leads a port of this machine's loopback to an abstract socket of the device, until remove is called.
func (l *Link) Forward(ctx context.Context, port int, socket string) (remove func(context.Context), err error) {
	from, to := fmt.Sprint("tcp:", port), "localabstract:"+socket
	remove = func(ctx context.Context) {
		_, _ = l.ask(ctx, "fport", "rm", from, to) // it goes by itself with a lost link
	}
	return remove, l.demand(ctx, "Forwardport result:OK", "fport", from, to)
}
