package cli

import (
	"errors"
	"slices"
	"strings"
	"testing"

	"github.com/spf13/cobra"
)

// helpOf returns what a command line prints, and its error.
func helpOf(line string) (string, error) {
	var printed strings.Builder
	root := NewCommand()
	root.SetOut(&printed)
	err := execute(root, strings.Fields(line))
	return printed.String(), err
}

func TestAMistakeIsAUsageErrorThatSaysWhatWasMeant(t *testing.T) {
	for line, want := range map[string]string{
		"reprot a":                   "did you mean report?",
		"profile":                    `unknown command "profile"; see nativehook --help`,
		"ctl sotp -p 1":              "did you mean stop?",
		"ctl":                        "say one of start, stop, status, mark",
		"record --leakcheck -- true": "did you mean --leak-check?",
		"check a --max-leak 0":       "did you mean --max-leaked?",
		"report a --FOCUS x":         "did you mean --focus?",
		"report a --zzzzzz":          "report does not take the option --zzzzzz; see nativehook report --help",
		"ctl stop -p 1 --events":     "ctl stop does not take the option --events;",
		"report a --format xml":      "the choices are text, json",
		"mark URL":                   "expected nativehook mark URL NAME, but got 1 operand",
	} {
		if _, err := helpOf(line); !errors.As(err, new(usageError)) || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %s", line, err, want)
		}
	}
}

func TestHelpListsOnlyACommandsOwnOptions(t *testing.T) {
	for _, line := range []string{"ctl stop --help", "help ctl stop", "ctl stop -h", "ctl stop -help"} {
		help, err := helpOf(line)
		_, options, _ := strings.Cut(help, "Flags:")
		if err != nil || strings.Count(options, " --") != 4 || !strings.Contains(options, "-p, --pid PID") {
			t.Errorf("%s: want --help, --name, --pid and --socket; got %v\n%s", line, err, help)
		}
	}
}

func TestEveryExampleParses(t *testing.T) {
	var visit func(command *cobra.Command)
	visit = func(command *cobra.Command) {
		if command.Example == "" {
			t.Errorf("%s has no example", command.CommandPath())
		}
		for line := range strings.Lines(command.Example) {
			example, args, err := NewCommand().Find(strings.Fields(strings.Replace(line, "--version", "version", 1))[1:])
			if err := errors.Join(err, example.ParseFlags(args), example.ValidateArgs(example.Flags().Args())); err != nil {
				t.Errorf("%s: %v", line, err)
			}
		}
		for _, child := range command.Commands() {
			visit(child)
		}
	}
	visit(NewCommand())
}

func TestALongOptionMayHaveOneDash(t *testing.T) {
	got := withLongOptionsSpelledOut(perfCommand(), strings.Fields("a -overlap 2 -o -top -expand -top=3 -ofile -- -top"))
	if want := strings.Fields("a --overlap 2 -o -top --expand --top=3 -ofile -- -top"); !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestCompletion(t *testing.T) {
	for line, want := range map[string]string{"completion bash": "__start_nativehook", "__complete report --by te": "temporary", "__complete check --max-p": "--max-peak"} {
		if got, err := helpOf(line); err != nil || !strings.Contains(got, want) {
			t.Errorf("%s: %v; no %q in %.300s", line, err, want, got)
		}
	}
}
