package cli

import (
	"cmp"
	"os"
	"strings"

	"github.com/spf13/cobra"

	"nativehook/configs"
)

func configCommand() *cobra.Command {
	command := &cobra.Command{
		Use:   "config [FILE | PRESET]",
		Short: "Check a config, and print the settings that record would use",
		Long: "FILE is TOML, JSON, textproto or a whole hiprofiler_cmd request. The presets are " +
			strings.Join(configs.Presets(), ", ") + ".\nImplied, clamped and ineffective settings are reported on stderr.",
		Example: "  nativehook config leaks --dialect 5.0.0\n  nativehook config app.toml --format request",
		Args:    operandsBetween(0, 1),
	}
	flags := command.Flags()
	var assignments []string
	flags.StringArrayVar(&assignments, "set", nil, "override one `KEY=VALUE`; may be repeated")
	format := flags.String("format", "toml", "`FORMAT` of the output: toml, textproto, json, or request for hiprofiler_cmd")
	dialect := flags.String("dialect", configs.Newest.String(), "resolve for this OpenHarmony `RELEASE`")
	arch := flags.String("arch", "arm64", "resolve for this `ARCH`: arm64, arm or amd64")
	client := "stock"
	choiceFlag(command, &client, "client", "resolve for OpenHarmony's `CLIENT`, or for ours in a Linux program", "stock", "native")
	command.RunE = action(func(operands []string) error {
		release, err := configs.ParseRelease(*dialect)
		if err != nil {
			return usageError{err}
		}
		path := strings.Join(operands, "")
		config, err := configWithOverrides(path, assignments)
		if err != nil {
			return err
		}
		fromFile := path != ""
		if !fromFile {
			config.PreferExactTotals()
		}
		config, err = config.ResolveForRecording(configs.Target{Release: release, Arch: *arch, Native: client == "native"}, fromFile)
		if err != nil {
			return usagef("%s: %w", cmp.Or(path, "--set"), err)
		}
		text, err := config.Marshal(strings.ToLower(*format))
		if err != nil {
			return usageError{err}
		}
		for _, note := range config.Notes {
			notef("%s", note)
		}
		_, err = os.Stdout.Write(text)
		return err
	})
	return command
}

// configWithOverrides loads a file or preset, if one is named, and applies the values of --set.
func configWithOverrides(path string, assignments []string) (config *configs.Config, err error) {
	config = configs.New()
	if path != "" {
		config, err = configs.Load(path)
		if err != nil {
			return nil, usageError{err}
		}
	}
	for _, assignment := range assignments {
		if err := config.Set(assignment); err != nil {
			return nil, usagef("--set: %w", err)
		}
	}
	return config, nil
}
