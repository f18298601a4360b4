//go:build !linux

package cli

import (
	"fmt"
	"runtime"

	"github.com/spf13/cobra"
)

func recordingCommands() []*cobra.Command {
	return []*cobra.Command{recordCommand(), doctorCommand(), unavailable("inspect"), unavailable("demo"), unavailable("serve"), unavailable("ctl")}
}

// unavailable returns a command that only says where it does work.
func unavailable(name string) *cobra.Command {
	return &cobra.Command{
		Use:                name,
		Short:              "Not available on " + runtime.GOOS,
		DisableFlagParsing: true,
		RunE:               action(func([]string) error { return needsLinux(name) }),
	}
}

func needsLinux(what string) error {
	return fmt.Errorf("%s needs Linux or OpenHarmony, and this is %s; from here, `nativehook record --device` records an app through hdc, "+
		"and `nativehook doctor --device` checks the device", what, runtime.GOOS)
}

func (o *recordOptions) record([]string) error { return needsLinux("record without --device") }

func (o *recordOptions) diagnose([]string) error { return needsLinux("doctor without --device") }

func runStockCommandLine([]string) (isStock bool, err error) { return false, nil }
