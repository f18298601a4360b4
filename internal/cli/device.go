package cli

import (
	"context"
	"errors"
	"os"
	"os/signal"
	"slices"
	"syscall"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"nativehook/internal/remote"
	"nativehook/internal/text/bytesize"
)

// deviceKey is the value of --device, which may be left out.
type deviceKey string

// anyDevice is what a bare --device sets. The help shows it, as --device[=KEY].
const anyDevice = "KEY"

func (k *deviceKey) String() string { return string(*k) }
func (k *deviceKey) Type() string   { return "" }

func (k *deviceKey) Set(key string) error {
	if key == anyDevice {
		key = ""
	}
	*k = deviceKey(key)
	return nil
}

// A deviceCall is a command line that has --device.
type deviceCall struct {
	key     string
	given   []givenOption // but for --device, in their order
	program []string

	stop    context.Context // ends at the first Ctrl-C
	abandon context.Context // ends at the second
}

type givenOption struct{ name, value string }

// commandLineKey finds the whole command line in a command's context.
type commandLineKey struct{}

// runHereOrOnDevice declares --device, and makes one of two functions the command's work.
func runHereOrOnDevice(command *cobra.Command, usage string, here func(program []string) error, there func(*deviceCall) error) {
	var key deviceKey
	option := command.Flags().VarPF(&key, "device", "", usage)
	option.NoOptDefVal = anyDevice
	command.RunE = action(func(program []string) error {
		if !option.Changed {
			return here(program)
		}
		if len(program) > 0 && command.ArgsLenAtDash() != 0 {
			return usagef("a device is chosen with --device=%s, and a program on it comes after --", program[0])
		}
		call := &deviceCall{key: string(key), given: givenOptions(command), program: program}
		defer call.catchInterrupts()()
		return there(call)
	})
}

// givenOptions parses the command line again, since an option keeps its meaning and not its text.
func givenOptions(command *cobra.Command) (options []givenOption) {
	args, _ := command.Context().Value(commandLineKey{}).([]string)
	flags := pflag.NewFlagSet(command.Name(), pflag.ContinueOnError)
	flags.AddFlagSet(command.Flags())
	_ = flags.ParseAll(args, func(option *pflag.Flag, value string) error { // it has been parsed once without an error
		if option.Name != "device" {
			options = append(options, givenOption{option.Name, value})
		}
		return nil
	})
	return options
}

// forwarded returns the arguments for the device's nativehook, less the options that mean something on this side.
func (c *deviceCall) forwarded(local ...string) (args []string) {
	for _, option := range c.given {
		if !slices.Contains(local, option.name) {
			args = append(args, "--"+option.name+"="+option.value)
		}
	}
	if len(c.program) > 0 {
		args = append(append(args, "--"), c.program...)
	}
	return args
}

var errInterrupted = errors.New("interrupted")

// catchInterrupts sets stop and abandon.
func (c *deviceCall) catchInterrupts() (release func()) {
	const echo = 500 * time.Millisecond // `timeout` and its like send one signal twice
	var stop, abandon context.CancelCauseFunc
	c.abandon, abandon = context.WithCancelCause(context.Background())
	c.stop, stop = context.WithCancelCause(c.abandon)
	received := make(chan os.Signal, 1)
	signal.Notify(received, os.Interrupt, syscall.SIGTERM)
	if !signal.Ignored(syscall.SIGHUP) { // as it is under nohup
		signal.Notify(received, syscall.SIGHUP)
	}
	signal.Notify(make(chan os.Signal, 1), syscall.SIGPIPE) // a closed stderr must not cost the trace
	go func() {
		var first time.Time
		for range received {
			if first.IsZero() {
				first = time.Now()
				stop(errInterrupted)
			} else if time.Since(first) > echo {
				abandon(errInterrupted)
			}
		}
	}()
	return func() {
		signal.Stop(received)
		close(received)
	}
}

// withJob runs work in a folder of its own on the device. What has to stay there is told last, after work's error.
func (c *deviceCall) withJob(device *remote.Device, work func(*remote.Job) error) error {
	job, err := device.NewJob(c.stop)
	if err != nil {
		return err
	}
	if err = work(job); err != nil {
		err = exitStatus(explain(err))
	}
	for _, line := range job.Close() {
		noteLine(line)
	}
	return err
}

// install returns the path of nativehook on the device.
func (c *deviceCall) install(job *remote.Job, say func(string)) (string, error) {
	return job.Install(c.stop, func(bytes int) {
		say("sending nativehook to the device (" + bytesize.Format(uint64(bytes)) + "), where it stays for next time")
	})
}
