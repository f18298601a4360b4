package cli

import (
	"fmt"
	"os"
	"path/filepath"
	"runtime"

	"github.com/spf13/cobra"

	"nativehook/daemon"
	"nativehook/hook/client"
)

func demoCommand() *cobra.Command {
	o := &recordOptions{quiet: true, leakCheck: true}
	command := &cobra.Command{
		Use:     "demo",
		Short:   "Record a built-in leaky program and explain the result",
		Example: "  nativehook demo -o demo.htrace",
		Args:    operandsBetween(0, 0),
		RunE:    action(func([]string) error { return o.demo() }),
	}
	command.Flags().StringVarP(&o.output, "output", "o", "", "keep the trace in `FILE`")
	return command
}

const demoIntroduction = `Recording a small server that handles 400 requests. It has one fault of each kind:
open_session loses 4 KiB a request, subscribe adds 2 KiB to a list that is never emptied,
export_report holds 8 MiB for a moment, and format_log_line makes 40,000 short-lived blocks.
Its cache_page fills 512 KiB and then stays level, which is no fault. This is what nativehook finds:

`

const demoConclusion = `
An entry is a call stack, from the line that allocated out to main. Lost is what nothing points
to; Held names the variables that keep the rest; Peak is who had the heap when it was largest;
Growth is what kept rising.

Now try your own program:

  nativehook record --leak-check -o app.htrace -- PROGRAM [ARG]...
  nativehook report app.htrace                   the answers above
  nativehook report app.htrace --by temporary    blocks that were freed at once
  nativehook report app.htrace -o app.html       a timeline and flame graphs
`

func (o *recordOptions) demo() error {
	if o.output == "" {
		dir, err := os.MkdirTemp("", "nativehook-demo-")
		if err != nil {
			return err
		}
		defer os.RemoveAll(dir)
		o.output = filepath.Join(dir, "demo.htrace")
	}
	options, err := o.nativeOptions()
	if err != nil {
		return err
	}
	library, err := client.DemoProgram(runtime.GOARCH)
	if err != nil {
		return err
	}
	// The demo is a library that brings its own main, so any program can carry it.
	host, err := daemon.FindProgram([]string{"sh"})
	if err != nil {
		return err
	}
	host.Argv[0], host.Preload = "server", library
	fmt.Print(demoIntroduction)
	if status, err := o.launch(options, host); err != nil {
		return err
	} else if status != 0 {
		return fmt.Errorf("the demo program failed with wait status %#x", status)
	}
	if err := printReport(os.Stdout, o.output); err != nil {
		return err
	}
	fmt.Print(demoConclusion)
	return nil
}
