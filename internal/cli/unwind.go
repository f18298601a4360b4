package cli

import (
	"encoding/json"
	"os"

	"github.com/spf13/cobra"

	"nativehook/elf"
	"nativehook/internal/formats/snapshot"
)

func unwindCommand() *cobra.Command {
	command := &cobra.Command{
		Use:     "unwind DIR",
		Short:   "Unwind a saved snapshot of registers and stack",
		Long:    "Prints the stack of a snapshot. DIR holds regs.json, stack.bin, maps, and the mapped files under root/.",
		Example: "  nativehook unwind crash --symbols out/lib.unstripped",
		Args:    operandsBetween(1, 1),
	}
	format := "text"
	choiceFlag(command, &format, "format", "the output `FORMAT`", "text", "json")
	maxFrames := command.Flags().Int("max-frames", 512, "stop after `N` frames")
	symbols := command.Flags().StringArray("symbols", nil, "look for debug files in `DIR`; may be repeated")
	command.RunE = action(func(operands []string) error {
		if *maxFrames < 1 || *maxFrames > maxFramesLimit {
			return usagef("--max-frames is %d, not between 1 and %d", *maxFrames, maxFramesLimit)
		}
		saved, err := snapshot.Load(operands[0], elf.Options{SymbolDirs: *symbols, Warn: func(message string) { notef("%s", message) }})
		if err != nil {
			return err
		}
		defer saved.Close()
		stack := saved.Unwind(*maxFrames)
		if format == "text" {
			return stack.WriteText(os.Stdout)
		}
		encoder := json.NewEncoder(os.Stdout)
		encoder.SetIndent("", "  ")
		return encoder.Encode(stack)
	})
	return command
}
