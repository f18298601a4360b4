// Package cli is the command line: a file for each command, which parses its
// options and calls the package that does the work.
//
// Data goes to stdout and messages to stderr. Exit 0 is success, 1 failure, and
// 2 a usage or config error.
package cli

import (
	"cmp"
	"errors"
	"flag"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"runtime"
	"slices"
)

// version is set by scripts/release.
var version = "0.1.0-dev"

// A command is one verb of the command line.
type command struct {
	name    string
	rank    int    // its place in the help
	summary string // one line
	usage   string // what follows the name, then optional paragraphs of help
	// setup declares the options and returns the function that runs with them.
	setup func(*flag.FlagSet) func(operands []string) error
}

var commands []command

// register lets each command live wholly in its own file.
func register(c command) bool {
	commands = append(commands, c)
	slices.SortFunc(commands, func(a, b command) int { return cmp.Compare(a.rank, b.rank) })
	return true
}

// usageError marks a fault in the options or in a config, which exits 2.
type usageError struct{ error }

func (e usageError) Unwrap() error { return e.error }

func usagef(format string, args ...any) error { return usageError{fmt.Errorf(format, args...)} }

// exitStatus ends the process with that status and no further message.
type exitStatus int

func (s exitStatus) Error() string { return fmt.Sprintf("exit status %d", int(s)) }

// Main runs the command line in argv and returns the exit status.
func Main(argv []string) int {
	var err error
	switch name := filepath.Base(argv[0]); {
	case name == "native_daemon" && len(argv) == 1:
		err = runPlugin()
	case name == "native_daemon_client":
		err = runDaemonClient(argv[1:])
	default:
		err = dispatch(argv[1:])
	}
	var status exitStatus
	switch {
	case err == nil:
		return 0
	case errors.As(err, &status):
		return int(status)
	}
	notef("%v", err)
	if errors.As(err, new(usageError)) {
		return 2
	}
	return 1
}

func dispatch(args []string) error {
	if len(args) == 0 {
		printOverview(os.Stderr)
		return exitStatus(2)
	}
	switch args[0] {
	case "help", "-h", "-help", "--help":
		if len(args) > 1 {
			return dispatch([]string{args[1], "--help"})
		}
		printOverview(os.Stdout)
		return nil
	case "sa": // the stock daemon's word
		return dispatch(append([]string{"serve"}, args[1:]...))
	case "version", "-version", "--version":
		fmt.Printf("nativehook %s %s/%s\n", version, runtime.GOOS, runtime.GOARCH)
		return nil
	}
	if findStockFlag(args[0]) != nil {
		return runStandalone(args)
	}
	i := slices.IndexFunc(commands, func(c command) bool { return c.name == args[0] })
	if i < 0 {
		return usagef("unknown command %q; see nativehook --help", args[0])
	}
	return commands[i].run(args[1:])
}

func (c command) run(args []string) error {
	flags := flag.NewFlagSet(c.name, flag.ContinueOnError)
	flags.SetOutput(io.Discard)
	action := c.setup(flags)
	operands, err := parseInterleaved(flags, args)
	if errors.Is(err, flag.ErrHelp) {
		c.printHelp(os.Stdout, flags)
		return nil
	}
	if err != nil {
		return usagef("%v; see nativehook %s --help", err, c.name)
	}
	return action(operands)
}

// parseInterleaved accepts options before and after operands. All that follows
// "--" is an operand.
func parseInterleaved(flags *flag.FlagSet, args []string) ([]string, error) {
	var operands, literal []string
	if i := slices.Index(args, "--"); i >= 0 {
		args, literal = args[:i], args[i+1:]
	}
	for {
		if err := flags.Parse(args); err != nil {
			return nil, err
		}
		if flags.NArg() == 0 {
			return append(operands, literal...), nil
		}
		operands = append(operands, flags.Arg(0))
		args = flags.Args()[1:]
	}
}

// listFlag collects the values of an option that may be repeated.
type listFlag []string

func (l *listFlag) String() string { return "" }

func (l *listFlag) Set(value string) error {
	*l = append(*l, value)
	return nil
}
