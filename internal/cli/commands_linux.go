package cli

import (
	"path/filepath"

	"github.com/spf13/cobra"
)

func recordingCommands() []*cobra.Command {
	return []*cobra.Command{demoCommand(), recordCommand(), inspectCommand(), serveCommand(), ctlCommand(), doctorCommand()}
}

// runStockCommandLine runs argv if it is for one of OpenHarmony's own programs, whose flags follow other rules than ours.
func runStockCommandLine(argv []string) (isStock bool, err error) {
	switch name := filepath.Base(argv[0]); {
	case name == "native_daemon" && len(argv) == 1:
		return true, runPlugin()
	case name == "native_daemon_client":
		return true, runDaemonClient(argv[1:])
	case len(argv) > 1 && findStockFlag(argv[1]) != nil:
		return true, runStandalone(argv[1:])
	}
	return false, nil
}
