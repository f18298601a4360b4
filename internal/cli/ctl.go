package cli

import (
	"flag"
	"fmt"
	"os"
	"slices"
	"strings"
	"text/tabwriter"
	"time"

	"nativehook/daemon"
	"nativehook/internal/text/bytesize"
	"nativehook/internal/text/printable"
)

var _ = register(command{
	name:    "ctl",
	rank:    61,
	summary: "start, stop and list the sessions of a running service",
	usage: `start|stop|status|mark [OPTION]...

  nativehook ctl start -c leaks -n com.example.app -o app.htrace
  nativehook ctl status
  nativehook ctl mark -n com.example.app warm
  nativehook ctl stop -n com.example.app

start takes the options of record. stop takes -p or -n, and returns when the files are complete.
mark takes -p or -n and a name, and marks this moment in the sessions that have that target.`,
	setup: func(flags *flag.FlagSet) func([]string) error {
		o := newRecordOptions(flags)
		socket := flags.String("socket", "", "`PATH` of the service's control socket")
		return func(operands []string) error {
			if len(operands) > 0 && operands[0] == "mark" {
				return o.controlMark(strings.Join(operands[1:], " "), *socket, flags)
			}
			verb := strings.Join(operands, " ")
			if err := o.checkFor(verb, flags); err != nil {
				return err
			}
			return o.control(verb, *socket)
		}
	},
})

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

func (o *recordOptions) controlMark(name, socket string, flags *flag.FlagSet) error {
	if err := o.checkFor("mark", flags); err != nil {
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

func (o *recordOptions) checkFor(verb string, flags *flag.FlagSet) (err error) {
	allowed, known := map[string][]string{"start": nil, "stop": {"socket", "p", "n"}, "mark": {"socket", "p", "n"}, "status": {"socket"}}[verb]
	switch {
	case !known:
		return usagef("say start, stop or status, or mark and a name; see nativehook ctl --help")
	case verb != "status" && len(o.pids) == 0 && o.name+o.startup+o.configPath == "" && len(o.assignments) == 0:
		return usagef("say what to %s: -p PID or -n NAME", verb)
	case o.name != "" && o.startup != "":
		return usagef("give either -n or --startup")
	}
	flags.Visit(func(f *flag.Flag) {
		if allowed != nil && !slices.Contains(allowed, f.Name) {
			err = usagef("ctl %s does not take the option %s", verb, f.Name)
		}
	})
	return err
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
