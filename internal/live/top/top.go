// Package top shows a running recording in a terminal.
package top

import (
	"bufio"
	"fmt"
	"os"
	"os/signal"
	"strings"
	"syscall"
	"time"

	"golang.org/x/term"

	"nativehook/internal/live"
	"nativehook/internal/report"
	"nativehook/internal/text/terminal"
)

const refresh = time.Second

// The terminal's control sequences.
const (
	enterScreen = "\x1b[?1049h\x1b[?25l" // the alternate screen, with no cursor
	leaveScreen = "\x1b[?25h\x1b[?1049l"
	home        = "\x1b[H"
	clearLine   = "\x1b[K"
	clearBelow  = "\x1b[J"
)

const controlC, controlD = 3, 4

// Run shows the recording until the user quits. Without a terminal it prints one screen.
func Run(client *live.Client, in, out *os.File) error {
	first, err := client.Overview()
	if err != nil {
		return err
	}
	s := newScreen(first)
	if !term.IsTerminal(int(in.Fd())) || !terminal.Prepare(out) {
		return printOnce(client, s, out)
	}
	saved, err := term.MakeRaw(int(in.Fd()))
	if err != nil {
		return err
	}
	defer func() { _ = term.Restore(int(in.Fd()), saved) }() // a terminal that has gone needs nothing
	fmt.Fprint(out, enterScreen)
	defer fmt.Fprint(out, leaveScreen)
	follow(client, s, readKeys(in), out)
	return nil
}

func printOnce(client *live.Client, s *screen, out *os.File) error {
	time.Sleep(refresh) // rates need two looks
	second, err := client.Overview()
	if err != nil {
		return err
	}
	s.update(second)
	lines := s.lines(120, 30)
	_, err = fmt.Fprintln(out, strings.TrimRight(strings.Join(lines[:len(lines)-1], "\n"), "\n")) // the last lists the keys
	return err
}

// readKeys gives each key, and controlD once the input has ended.
func readKeys(in *os.File) <-chan byte {
	keys := make(chan byte)
	go func() {
		for reader := bufio.NewReader(in); ; {
			key, err := reader.ReadByte()
			if err != nil {
				keys <- controlD
				return
			}
			keys <- key
		}
	}()
	return keys
}

// An answer is what one exchange with the server has brought.
type answer struct {
	overview *report.Overview
	mark     string // the name of a mark that was set just before
	err      error
}

// poll talks to the server, so that the keys work while it is slow.
func poll(client *live.Client, marks <-chan struct{}, answers chan<- answer) {
	for {
		var a answer
		select {
		case <-time.After(refresh):
		case <-marks:
			a.mark, a.err = client.Mark("")
		}
		if a.err == nil {
			a.overview, a.err = client.Overview()
		}
		answers <- a
	}
}

func follow(client *live.Client, s *screen, keys <-chan byte, out *os.File) {
	signals := make(chan os.Signal, 1)
	signal.Notify(signals, syscall.SIGINT, syscall.SIGTERM, syscall.SIGHUP)
	resized := make(chan os.Signal, 1)
	notifyOfResize(resized)
	defer signal.Stop(resized)
	defer signal.Stop(signals)
	marks, answers := make(chan struct{}, 1), make(chan answer)
	go poll(client, marks, answers)
	for {
		width, height, _ := term.GetSize(int(out.Fd())) // 0 where it is not known, as on a serial line
		fmt.Fprint(out, home, strings.Join(s.lines(width, height), clearLine+"\r\n"), clearBelow)
		select {
		case a := <-answers:
			s.take(a)
		case <-resized:
		case <-signals:
			return
		case key := <-keys:
			if key == 'q' || key == controlC || key == controlD {
				return
			}
			if key == 'm' && len(marks) == 0 {
				marks <- struct{}{}
			}
			s.sortBy(key)
		}
	}
}
