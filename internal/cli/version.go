package cli

import (
	"cmp"
	"fmt"
	"runtime"
	"runtime/debug"

	"github.com/spf13/cobra"
)

// These are set by scripts/release. It names the commit itself, since Go notes none in a linked worktree.
var (
	version = "0.1.0-dev"
	commit  string
)

func versionCommand() *cobra.Command {
	return &cobra.Command{
		Use:     "version",
		Short:   "Print the version",
		Example: "  nativehook --version",
		RunE: action(func([]string) error {
			build, _ := debug.ReadBuildInfo()
			line := fmt.Sprintf("nativehook %s %s/%s", version, runtime.GOOS, runtime.GOARCH)
			if commit := cmp.Or(commit, commitOf(build)); commit != "" {
				line += " (commit " + commit + ")"
			}
			_, err := fmt.Println(line)
			return err
		}),
	}
}

// commitOf gives the commit that Go notes in a program built in a checkout, or "".
func commitOf(build *debug.BuildInfo) string {
	var revision, changes string
	for _, setting := range build.Settings {
		if setting.Key == "vcs.revision" {
			revision = setting.Value
		} else if setting.Key == "vcs.modified" && setting.Value == "true" {
			changes = "-dirty"
		}
	}
	return fmt.Sprintf("%.12s%s", revision, changes)
}
