package cli

import (
	"fmt"
	"os"

	"github.com/spf13/cobra"

	"nativehook/internal/live"
	"nativehook/internal/live/top"
	"nativehook/internal/text/printable"
)

func topCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "top URL",
		Short: "Watch a recording that has --listen, in the terminal",
		Long: `Shows the recording at the URL that --listen printed. Without a terminal it prints one screen.

Keys: m sets a mark; l, r, c and g sort by live bytes, bytes a second, calls a second and
the gain since the last mark; q quits.`,
		Example: "  nativehook record -p 1234 --listen :0\n  nativehook top 'URL'",
		Args:    operandsBetween(1, 1),
		RunE: action(func(operands []string) error {
			client, err := live.NewClient(operands[0])
			if err != nil {
				return usageError{err}
			}
			return top.Run(client, os.Stdin, os.Stdout)
		}),
	}
}

func markCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "mark URL NAME",
		Short: "Name this moment in a recording that has --listen",
		Long:  "Sets a mark, and prints the name that it was given, which has a number if NAME was taken.",
		Example: `  nativehook mark 'URL' warm
  nativehook mark 'URL' done
  nativehook report app.htrace --from warm --to done`,
		Args: operandsBetween(2, 2),
		RunE: action(func(operands []string) error { return setMark(operands[0], operands[1]) }),
	}
}

func setMark(address, name string) error {
	client, err := live.NewClient(address)
	if err != nil {
		return usageError{err}
	}
	given, err := client.Mark(name)
	if err != nil {
		return err
	}
	_, err = fmt.Println(printable.Line(given))
	return err
}
