package cli

import (
	"runtime/debug"
	"slices"
	"strings"
	"testing"

	"github.com/spf13/cobra"
)

func TestAnyOptionIsForwardedAsItWasGiven(t *testing.T) {
	root, command := &cobra.Command{Use: "nativehook"}, &cobra.Command{Use: "record"}
	root.AddCommand(command)
	command.Flags().Func("new", "", func(string) error { return nil })
	command.Flags().BoolP("quiet", "q", false, "")
	command.Flags().StringP("output", "o", "", "")
	var key string
	var got []string
	runHereOrOnDevice(command, "", nil, func(call *deviceCall) error {
		key, got = call.key, call.forwarded("output")
		return nil
	})
	err := execute(root, strings.Fields("record --new --device -qo x -device=abc -new=1,2 -- ./app --device"))
	if want := strings.Fields("--new=--device --quiet=true --new=1,2 -- ./app --device"); err != nil || key != "abc" || !slices.Equal(got, want) {
		t.Errorf("device %q got %q, %v; want %q", key, got, err, want)
	}
}

func TestPathsForAWindowsShell(t *testing.T) {
	for path, want := range map[string]string{`C:\traces\app.htrace`: `C:\traces\app.htrace`, `我的 it's.htrace`: `"我的 it's.htrace"`, `$it's.htrace`: `'$it''s.htrace'`} {
		if got := windowsWord(path); got != want {
			t.Errorf("%s: got %s, want %s", path, got, want)
		}
	}
}

func TestTheVersionNamesTheCommit(t *testing.T) {
	build := &debug.BuildInfo{Settings: []debug.BuildSetting{{Key: "vcs.revision", Value: "0123456789abcdef"}, {Key: "vcs.modified", Value: "true"}}}
	if got := commitOf(build); got != "0123456789ab-dirty" {
		t.Errorf("got %q", got)
	}
}
