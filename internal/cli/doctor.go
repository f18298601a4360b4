package cli

import (
	"fmt"

	"github.com/spf13/cobra"

	"nativehook/internal/text/printable"
)

func doctorCommand() *cobra.Command {
	o := new(recordOptions)
	command := &cobra.Command{
		Use:     "doctor [flags] [-p PID | -n NAME | -- PROGRAM]",
		Short:   "Say whether this system, a process or a program can be recorded, and if not, why",
		Long:    "Prints a line for each check, and exits 1 if one fails. On Linux, -p and -n stop one thread for a moment.",
		Example: "  nativehook doctor\n  nativehook doctor -p 1234\n  nativehook doctor -- ./app\n  nativehook doctor --device",
	}
	flags := command.Flags()
	flags.FuncP("pid", "p", "check the running process `PID`", o.addPIDs)
	flags.StringVarP(&o.name, "name", "n", "", "check the running process called `NAME`")
	flags.StringVar(&o.socket, "socket", "", "`PATH` of the stock client's hook socket")
	runHereOrOnDevice(command, "check an OpenHarmony device through hdc, and list its apps; KEY chooses among several", o.diagnose, o.diagnoseDevice)
	return command
}

// A checkup prints a line for each finding.
type checkup struct{ failed bool }

func (c *checkup) say(verdict, topic, text string) {
	fmt.Printf("%-4s  %s: %s\n", verdict, topic, printable.Line(text))
}

func (c *checkup) check(topic, good string, err error) {
	if err != nil {
		c.failed = true
		c.say("FAIL", topic, err.Error())
	} else {
		c.say("ok", topic, good)
	}
}
