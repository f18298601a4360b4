package cli

import (
	"github.com/spf13/pflag"

	"nativehook/internal/live"
)

// listening is the option --listen, of record and of serve.
type listening struct {
	address string
	server  *live.Server // nil without the option
}

func (l *listening) declare(flags *pflag.FlagSet) {
	flags.StringVar(&l.address, "listen", "", "serve the live page, reports and pprof at `ADDRESS`: HOST:PORT, :PORT for loopback, or unix:PATH")
}
