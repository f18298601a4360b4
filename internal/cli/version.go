package cli

import (
	"fmt"
	"runtime"
	"runtime/debug"

	"github.com/spf13/cobra"
)

// version is set by scripts/release.
var version = "0.1.0-dev"

func versionCommand() *cobra.Command {
	return &cobra.Command{
		Use:     "version",
		Short:   "Print the version",
		Example: "  nativehook --version",
		RunE: action(func([]string) error {
			build, _ := debug.ReadBuildInfo()
			_, err := fmt.Printf("nativehook %s %s/%s%s\n", version, runtime.GOOS, runtime.GOARCH, commitOf(build))
			return err
		}),
	}
}

// commitOf gives the commit that Go notes in a program built in a checkout, or "".
func commitOf(build *debug.BuildInfo) string {
	var commit, changes string
	for _, setting := range build.Settings {
		if setting.Key == "vcs.revision" {
			commit = setting.Value
		} else if setting.Key == "vcs.modified" && setting.Value == "true" {
			changes = ", with changes"
		}
	}
	if commit == "" {
		return ""
	}
	return fmt.Sprintf(" (commit %.12s%s)", commit, changes)
}
