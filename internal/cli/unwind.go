package cli

import (
	"encoding/json"
	"flag"
	"os"

	"nativehook/elf"
	"nativehook/internal/formats/snapshot"
)

var _ = register(command{
	name:    "unwind",
	rank:    85,
	summary: "unwind a saved snapshot of registers and stack",
	usage: `DIR [--format text|json]

DIR holds regs.json, stack.bin, maps, and the mapped files under root/.`,
	setup: func(flags *flag.FlagSet) func([]string) error {
		format := flags.String("format", "text", "the output `FORMAT`: text or json")
		maxFrames := flags.Int("max-frames", 512, "stop after `N` frames")
		var symbols listFlag
		flags.Var(&symbols, "symbols", "look for debug files in `DIR`; may be repeated")
		return func(operands []string) error {
			switch {
			case len(operands) != 1:
				return usagef("unwind takes one snapshot directory; see nativehook unwind --help")
			case *format != "text" && *format != "json":
				return usagef("--format is %q, not text or json", *format)
			case *maxFrames < 1 || *maxFrames > maxFramesLimit:
				return usagef("--max-frames is %d, not between 1 and %d", *maxFrames, maxFramesLimit)
			}
			saved, err := snapshot.Load(operands[0], elf.Options{SymbolDirs: symbols, Warn: func(message string) { notef("%s", message) }})
			if err != nil {
				return err
			}
			defer saved.Close()
			stack := saved.Unwind(*maxFrames)
			if *format == "text" {
				return stack.WriteText(os.Stdout)
			}
			encoder := json.NewEncoder(os.Stdout)
			encoder.SetIndent("", "  ")
			return encoder.Encode(stack)
		}
	},
})
