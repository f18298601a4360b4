// Command nativehook is a native heap profiler for OpenHarmony and Linux.
package main

import (
	"os"

	"nativehook/internal/cli"
)

func main() {
	os.Exit(cli.Main(os.Args))
}
