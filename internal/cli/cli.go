// Package cli is the command line: a file for each command, which parses its
// options and calls the package that does the work. What records on this machine is in
// the files whose names end in _linux.go; the others build on any system.
//
// Data goes to stdout and messages to stderr. Exit 0 is success, 1 failure, and
// 2 a usage or config error.
package cli

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/spf13/cobra"
)

// The headings of the overview.
const (
	recordingGroup = "recording"
	readingGroup   = "reading"
	otherGroup     = "other"
)

func init() { cobra.EnableCommandSorting = false } // the most used commands come first

// NewCommand returns the tree of all commands.
func NewCommand() *cobra.Command {
	root := &cobra.Command{
		Use:     "nativehook",
		Short:   "A native heap profiler for OpenHarmony and Linux",
		Long:    "nativehook is a native heap profiler for OpenHarmony and Linux.",
		Example: "  nativehook record -o app.htrace -- ./app --flag\n  nativehook report app.htrace",

		SilenceErrors:              true,
		SilenceUsage:               true,
		DisableAutoGenTag:          true,
		SuggestionsMinimumDistance: mostTypos,
	}
	root.AddGroup(
		&cobra.Group{ID: recordingGroup, Title: "Recording, on Linux and OpenHarmony, or from any system with --device:"},
		&cobra.Group{ID: readingGroup, Title: "Reading, on any system:"},
		&cobra.Group{ID: otherGroup, Title: "Other commands:"},
	)
	addToGroup(root, recordingGroup, recordingCommands()...)
	addToGroup(root, readingGroup, reportCommand(), checkCommand(), topCommand(), markCommand(), configCommand(), perfCommand(), unwindCommand(), apCommand())
	addToGroup(root, otherGroup, versionCommand())
	root.SetHelpCommandGroupID(otherGroup)
	root.SetCompletionCommandGroupID(otherGroup)
	root.SetFlagErrorFunc(explainOptionError)
	registerOffers(root)
	return root
}

func addToGroup(parent *cobra.Command, group string, commands ...*cobra.Command) {
	for _, command := range commands {
		command.GroupID = group
		parent.AddCommand(command)
	}
}

// Main runs the command line in argv and returns the exit status.
func Main(argv []string) int {
	isStock, err := runStockCommandLine(argv)
	if !isStock {
		err = execute(NewCommand(), argv[1:])
	}
	return explain(err)
}

// explain prints an error that has not been told yet, and returns the exit status for it.
func explain(err error) int {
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

func execute(root *cobra.Command, args []string) error {
	root.InitDefaultHelpCmd()
	root.InitDefaultCompletionCmd()
	if len(args) == 0 {
		root.SetOut(root.ErrOrStderr())
		return errors.Join(root.Help(), exitStatus(2))
	}
	if args[0] == "--version" || args[0] == "-version" {
		args = slices.Concat([]string{"version"}, args[1:])
	}
	command, _, err := root.Find(args)
	if err != nil && args[0] != cobra.ShellCompRequestCmd && args[0] != cobra.ShellCompNoDescRequestCmd {
		return unknownCommand(root, args[0])
	}
	args = withLongOptionsSpelledOut(command, args)
	root.SetArgs(args)
	err = root.ExecuteContext(context.WithValue(context.Background(), commandLineKey{}, args))
	if failure := new(actionError); errors.As(err, failure) {
		return failure.error
	} else if err != nil {
		return usageError{err}
	}
	return nil
}

// An actionError comes from a command's work. Any other error of cobra's is about the command line.
type actionError struct{ error }

// action makes run the work of a command.
func action(run func(operands []string) error) func(*cobra.Command, []string) error {
	return func(_ *cobra.Command, operands []string) error {
		if err := run(operands); err != nil {
			return actionError{err}
		}
		return nil
	}
}

// usageError marks a fault in the options or in a config, which exits 2.
type usageError struct{ error }

func (e usageError) Unwrap() error { return e.error }

func usagef(format string, args ...any) error { return usageError{fmt.Errorf(format, args...)} }

// exitStatus ends the process with that status and no further message.
type exitStatus int

func (s exitStatus) Error() string { return fmt.Sprintf("exit status %d", int(s)) }
