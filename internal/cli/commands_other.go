//go:build !linux

package cli

import (
	"fmt"
	"runtime"

	"github.com/spf13/cobra"
)

// recordingCommands only say where they do work.
func recordingCommands() []*cobra.Command {
	var commands []*cobra.Command
	for _, name := range []string{"demo", "record", "serve", "ctl", "doctor"} {
		commands = append(commands, &cobra.Command{
			Use:                name,
			Short:              "Not available on " + runtime.GOOS,
			DisableFlagParsing: true,
			RunE: action(func([]string) error {
				return fmt.Errorf("%s needs Linux or OpenHarmony, and this is %s; record there, and read the trace here with nativehook report", name, runtime.GOOS)
			}),
		})
	}
	return commands
}

func runStockCommandLine([]string) (isStock bool, err error) { return false, nil }
