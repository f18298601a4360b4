// Command manpages writes a man page for each command of nativehook into a directory.
package main

import (
	"log"
	"os"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/cobra/doc"
	"github.com/spf13/pflag"

	"nativehook/internal/cli"
)

func main() {
	if len(os.Args) != 2 {
		log.Fatal("usage: manpages DIR")
	}
	if err := write(os.Args[1]); err != nil {
		log.Fatal(err)
	}
}

func write(dir string) error {
	if err := os.MkdirAll(dir, 0o777); err != nil {
		return err
	}
	root := cli.NewCommand()
	nameValues(root)
	return doc.GenManTree(root, &doc.GenManHeader{Section: "1", Source: "nativehook", Manual: "nativehook manual"}, dir)
}

// nameValues puts the name of each option's value, such as FILE, where cobra would print its empty default.
func nameValues(command *cobra.Command) {
	command.DisableFlagsInUseLine = true
	command.Use = strings.ReplaceAll(command.Use, "[", `\[`) // the page is made from Markdown
	command.LocalFlags().VisitAll(func(option *pflag.Flag) {
		value, usage := pflag.UnquoteUsage(option)
		if value == "" && option.Value.Type() != "bool" { // its value may be left out
			value = option.NoOptDefVal
		}
		if value == "" {
			return
		}
		if !slices.Contains([]string{"", "0", "0s", "[]"}, option.DefValue) {
			usage += " (default " + option.DefValue + ")"
		}
		option.DefValue, option.Usage = value, usage
	})
	for _, child := range command.Commands() {
		nameValues(child)
	}
}
