package cli

import (
	"flag"
	"fmt"
	"os"

	"nativehook/internal/live"
	"nativehook/internal/live/top"
	"nativehook/internal/text/printable"
)

var _ = register(command{
	name:    "top",
	rank:    35,
	summary: "watch a recording that has --listen, in the terminal",
	usage: `URL

  nativehook record -p 1234 --listen :0    prints the URL
  nativehook top 'URL'

Keys: m sets a mark; l, r, c and g sort by live bytes, bytes a second, calls a second and
the gain since the last mark; q quits. Without a terminal it prints one screen.`,
	setup: func(*flag.FlagSet) func([]string) error {
		return func(operands []string) error {
			client, err := liveClient(operands, 1, "top takes the URL that --listen printed")
			if err != nil {
				return err
			}
			return top.Run(client, os.Stdin, os.Stdout)
		}
	},
})

var _ = register(command{
	name:    "mark",
	rank:    36,
	summary: "name this moment in a recording that has --listen",
	usage: `URL NAME

Prints the name that the mark was given, which has a number if NAME was taken.

  nativehook mark 'URL' warm
  nativehook mark 'URL' done
  nativehook report app.htrace --from warm --to done`,
	setup: func(*flag.FlagSet) func([]string) error {
		return func(operands []string) error {
			client, err := liveClient(operands, 2, "mark takes the URL that --listen printed, and a name")
			if err != nil {
				return err
			}
			given, err := client.Mark(operands[1])
			if err != nil {
				return err
			}
			_, err = fmt.Println(printable.Line(given))
			return err
		}
	},
})

func liveClient(operands []string, count int, usage string) (*live.Client, error) {
	if len(operands) != count {
		return nil, usagef("%s", usage)
	}
	client, err := live.NewClient(operands[0])
	if err != nil {
		return nil, usageError{err}
	}
	return client, nil
}
