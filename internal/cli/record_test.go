package cli

import (
	"strings"
	"testing"

	"github.com/spf13/cobra"
)

func TestSettingsApplyInTheOrderGiven(t *testing.T) {
	for line, wantInterval := range map[string]uint32{
		"--sample 4K --set max_stack_depth=9":                          4096,
		"--set max_stack_depth=9 --sample 4K":                          4096,
		"--sample 4K --set max_stack_depth=9 --set sample_interval=64": 64,
	} {
		command := new(cobra.Command)
		o := newRecordOptions(command)
		if err := command.ParseFlags(strings.Fields(line)); err != nil {
			t.Fatal(err)
		}
		config, _, err := o.config()
		if err != nil || config.Hook.SampleInterval != wantInterval || config.Hook.MaxStackDepth != 9 {
			t.Errorf("%s gives %v, %v", line, config.Hook, err)
		}
	}
}
