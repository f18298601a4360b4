package cli

import (
	"fmt"
	"os"
	"strings"
	"text/tabwriter"
	"time"

	"github.com/spf13/cobra"

	"nativehook/daemon"
	"nativehook/internal/text/bytesize"
	"nativehook/internal/text/printable"
)

func ctlCommand() *cobra.Command {
	ctl := &cobra.Command{
		Use:     "ctl",
		Short:   "Start, stop and list the sessions of a running service",
		Example: "  nativehook ctl start -c leaks -n com.example.app -o app.htrace\n  nativehook ctl stop -n com.example.app",
	}
	socket := ctl.PersistentFlags().String("socket", "", "`PATH` of the service's control socket")
	return withVerbs(ctl, ctlStartCommand(socket), ctlStopCommand(socket), ctlStatusCommand(socket), ctlMarkCommand(socket))
}

func ctlStartCommand(socket *string) *cobra.Command {
	command := &cobra.Command{
		Use:     "start [flags] (-p PID | -n NAME | --startup NAME)",
		Short:   "Have the service record a process",
		Example: "  nativehook ctl start -c leaks -n com.example.app -o app.htrace",
	}
	return newRecordOptions(command).runAsVerb(command, socket)
}

func ctlStopCommand(socket *string) *cobra.Command {
	command := &cobra.Command{
		Use:     "stop [flags] (-p PID | -n NAME)",
		Short:   "Stop the sessions of a process, and return when their files are complete",
		Example: "  nativehook ctl stop -n com.example.app",
	}
	return newSessionChoice(command).runAsVerb(command, socket)
}

func ctlStatusCommand(socket *string) *cobra.Command {
	return &cobra.Command{
		Use:     "status",
		Short:   "List the sessions",
		Example: "  nativehook ctl status",
		Args:    operandsBetween(0, 0),
		RunE:    action(func([]string) error { return new(recordOptions).control("status", *socket) }),
	}
}

func ctlMarkCommand(socket *string) *cobra.Command {
	command := &cobra.Command{
		Use:     "mark [flags] (-p PID | -n NAME) MARK",
		Short:   "Name this moment in the sessions of a process",
		Example: "  nativehook ctl mark -n com.example.app warm",
	}
	o := newSessionChoice(command)
	command.RunE = action(func(name []string) error { return o.controlMark(strings.Join(name, " "), *socket) })
	return command
}

// newSessionChoice declares the options that choose among the sessions which are running.
func newSessionChoice(command *cobra.Command) *recordOptions {
	o := new(recordOptions)
	command.Flags().FuncP("pid", "p", "the sessions of the process `PID`; may be repeated, or a list with commas", o.addPIDs)
	command.Flags().StringVarP(&o.name, "name", "n", "", "the sessions of the process called `NAME`")
	return o
}

// runAsVerb has the command send its own name to the service, with the target that o chooses.
func (o *recordOptions) runAsVerb(command *cobra.Command, socket *string) *cobra.Command {
	command.Args = operandsBetween(0, 0)
	command.RunE = action(func([]string) error {
		if err := o.checkTarget(command.Name()); err != nil {
			return err
		}
		return o.control(command.Name(), *socket)
	})
	return command
}

// control sends one request to the service, and shows its reply.
func (o *recordOptions) control(verb, socket string) error {
	request, err := o.request(verb)
	if err != nil {
		return err
	}
	reply, err := daemon.Call(socket, request)
	for _, note := range reply.Notes {
		noteLine(note)
	}
	if reply.BadConfig {
		return usageError{err}
	}
	if verb == "status" && err == nil {
		return printStatus(reply)
	}
	for _, session := range reply.Sessions {
		switch {
		case verb == "start":
			notef("session %d is recording %s into %s", session.ID, session.Name, strings.Join(session.Paths, " "))
		case err == nil || sumOf(session.Processes).Events > 0:
			warnOfUnrecorded(session.Unrecorded)
			o.summarizeFiles(session.Processes, session.Paths, session.Format)
		}
	}
	return err
}

func (o *recordOptions) controlMark(name, socket string) error {
	if err := o.checkTarget("mark"); err != nil {
		return err
	}
	request, err := o.request("mark")
	if err != nil {
		return err
	}
	request.Mark = name
	reply, err := daemon.Call(socket, request)
	for _, given := range reply.Marks {
		fmt.Println(printable.Line(given))
	}
	return err
}

func (o *recordOptions) checkTarget(verb string) error {
	switch {
	case len(o.pids) == 0 && o.name+o.startup+o.configPath == "" && len(o.assignments) == 0:
		return usagef("say what to %s: -p PID or -n NAME", verb)
	case o.name != "" && o.startup != "":
		return usagef("give either -n or --startup")
	}
	return nil
}

// request reads the config here, so that the service opens no file of the caller's choosing.
func (o *recordOptions) request(verb string) (daemon.Request, error) {
	options, err := o.sessionOptions()
	if err != nil {
		return daemon.Request{}, err
	}
	for _, note := range options.Config.Notes {
		noteLine(note)
	}
	config, err := options.Config.Marshal("textproto")
	if err != nil {
		return daemon.Request{}, err
	}
	dir, _ := os.Getwd() // without one, the service refuses a relative path
	return daemon.Request{
		Verb: verb, Config: string(config), FromFile: o.configPath != "", Dir: dir, Format: options.Format,
		Client: o.client, Dialect: o.dialect, WideningIntervals: options.WideningIntervals, Expand: options.Expand,
	}, nil
}

func printStatus(reply daemon.Reply) error {
	fmt.Printf("service: pid %d, %d goroutines, %d sessions\n", reply.PID, reply.Goroutines, len(reply.Sessions))
	table := tabwriter.NewWriter(os.Stdout, 0, 0, 2, ' ', 0)
	heading := "ID\tUSER\tSTATE\tPIDS\tNAME\tTIME\tALLOCATIONS\tLIVE\tLOST\tFILES\n"
	for _, s := range reply.Sessions {
		state, sum := "recording", sumOf(s.Processes)
		if len(s.Processes) == 0 {
			state = "waiting"
		}
		fmt.Fprintf(table, "%s%d\t%d\t%s\t%s\t%s\t%v\t%d\t%s\t%d\t%s\n", heading, s.ID, s.User, state, strings.Trim(fmt.Sprint(s.PIDs), "[]"), printable.Line(s.Name),
			s.Age.Round(time.Second), sum.Heap.Allocations, bytesize.Format(sum.Heap.LiveBytes), sum.Lost, printable.Line(strings.Join(s.Paths, " ")))
		heading = ""
	}
	return table.Flush()
}
