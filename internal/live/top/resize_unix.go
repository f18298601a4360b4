//go:build unix

package top

import (
	"os"
	"os/signal"
	"syscall"
)

func notifyOfResize(resized chan<- os.Signal) { signal.Notify(resized, syscall.SIGWINCH) }
