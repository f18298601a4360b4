package cli

import (
	"cmp"
	"os"

	"github.com/spf13/cobra"

	"nativehook/configs"
	"nativehook/internal/linux/procfs"
)

func inspectCommand() *cobra.Command {
	command := &cobra.Command{
		Use:   "inspect -p PID [-o FILE]",
		Short: "Say what holds the memory of a process that was never recorded",
		Long: `Stops a process while its memory is read, and loads nothing into it. With glibc's allocator the trace
has the holders, types and sizes of its blocks, and what is lost. With any other it has the resident memory.`,
		Example: `  nativehook inspect -p 1234 -o server.htrace
  nativehook report server.htrace --by retained`,
	}
	o, flags := new(recordOptions), command.Flags()
	flags.FuncP("pid", "p", "inspect the running process `PID`", o.addPIDs)
	flags.StringVarP(&o.output, "output", "o", "", "write to `FILE` (default: named after the process)")
	flags.StringArrayVar(&o.assignments, "set", nil, "set one `KEY=VALUE` of the config, such as max_memory=4G; may be repeated")
	flags.BoolVarP(&o.quiet, "quiet", "q", false, "write the trace, and print no report")
	command.RunE = action(o.inspect)
	return command
}

func (o *recordOptions) inspect(operands []string) error {
	if len(o.pids) != 1 || len(operands) > 0 {
		return usagef("give one process, as -p PID")
	}
	pid := int(o.pids[0])
	o.leakCheck = true
	options, err := o.nativeOptions()
	if err != nil {
		return err
	}
	options.Format = configs.Trace
	session, err := o.openSession(options, cmp.Or(procfs.Name(pid), "process"))
	if err != nil {
		return err
	}
	if err := session.Inspect(pid); err != nil || o.quiet {
		return err
	}
	if info, err := os.Stat(session.Paths()[0]); err != nil || !info.Mode().IsRegular() { // a pipe cannot be read back
		return nil
	}
	defer notef("next: nativehook report %s --by retained", shellWord(session.Paths()[0]))
	return printReport(os.Stdout, session.Paths()...)
}
