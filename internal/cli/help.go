package cli

import (
	"flag"
	"fmt"
	"io"
	"strings"
	"text/tabwriter"
)

func printOverview(w io.Writer) {
	fmt.Fprint(w, `nativehook is a native heap profiler for OpenHarmony and Linux.

  nativehook record -o app.htrace -- PROGRAM [ARG]...
  nativehook report app.htrace

Commands:
`)
	for _, c := range commands {
		fmt.Fprintf(w, "  %-8s %s\n", c.name, c.summary)
	}
	fmt.Fprint(w, "\nnativehook COMMAND --help lists a command's options; nativehook --version prints the version.\n")
}

func (c command) printHelp(w io.Writer, flags *flag.FlagSet) {
	fmt.Fprintf(w, "nativehook %s: %s\n\nUsage: nativehook %s %s\n", c.name, c.summary, c.name, c.usage)
	table := tabwriter.NewWriter(w, 0, 0, 2, ' ', 0)
	heading := "\nOptions:\n"
	flags.VisitAll(func(f *flag.Flag) {
		value, text := flag.UnquoteUsage(f)
		switch f.DefValue {
		case "", "0", "0s", "false":
		default:
			text += " (default " + f.DefValue + ")"
		}
		dashes := strings.Repeat("-", min(len(f.Name), 2))
		fmt.Fprintf(table, "%s  %s%s %s\t%s\n", heading, dashes, f.Name, value, text)
		heading = ""
	})
	_ = table.Flush()
}
