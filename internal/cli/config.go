package cli

import (
	"cmp"
	"flag"
	"os"
	"strings"

	"nativehook/configs"
)

var _ = register(command{
	name:    "config",
	rank:    50,
	summary: "check a config, and print the settings that record would use",
	usage: "[FILE | PRESET] [OPTION]...\n\nFILE is TOML, JSON, textproto or a whole hiprofiler_cmd request. The presets are " +
		strings.Join(configs.Presets(), ", ") + ".\nImplied, clamped and ineffective settings are reported on stderr.",
	setup: setupConfig,
})

func setupConfig(flags *flag.FlagSet) func([]string) error {
	var assignments listFlag
	flags.Var(&assignments, "set", "override one `KEY=VALUE`; may be repeated")
	format := flags.String("format", "toml", "`FORMAT` of the output: toml, textproto, json, or request for hiprofiler_cmd")
	dialect := flags.String("dialect", configs.Newest.String(), "resolve for this OpenHarmony `RELEASE`")
	arch := flags.String("arch", "arm64", "resolve for this `ARCH`: arm64, arm or amd64")
	client := flags.String("client", "stock", "resolve for this `CLIENT`: stock, or native for a Linux program")
	return func(operands []string) error {
		if len(operands) > 1 {
			return usagef("config takes one file, not %d", len(operands))
		}
		if *client != "stock" && *client != "native" {
			return usagef("--client is stock or native, not %q", *client)
		}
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
		config, err = config.ResolveForRecording(configs.Target{Release: release, Arch: *arch, Native: *client == "native"}, fromFile)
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
	}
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
