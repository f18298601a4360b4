package remote

import (
	"context"
	"fmt"
	"strconv"
	"strings"

	"nativehook/internal/remote/hdc"
)

// A Command is a program to run on the device, and whom to tell of its progress.
type Command struct {
	Arguments   []string
	Environment map[string]string
	StopSignal  string // that ends it in good order, such as "TERM"
	// MustOutliveLink is for a program that would die of writing to a lost link.
	MustOutliveLink bool

	OnLine    func(line string)
	OnSize    func(bytes uint64) // of the job's folder, every second
	OnRefusal func()             // the device would not let us send StopSignal
}

// supervisor runs a command and stops it when the link drops: hdcd then sends SIGTERM to this shell
// alone, and closes its output. Either is enough. The script removes itself, since it may hold a token.
// The ticker gets SIGKILL, because a subshell that has only just begun can lose a signal that its parent traps.
const supervisor = `rm -f @DIR/.script
trap 'kill -@SIGNAL $child; exit' TERM HUP
@COMMAND </dev/null &
child=$!
(
	trap '' PIPE
	while echo "@DIR:" $child $(du -sk @DIR); do sleep 1 >/dev/null; done
	kill -@SIGNAL $child
) 2>/dev/null &
ticker=$!
wait $child
status=$?
exec 2>/dev/null
kill -KILL $ticker
(exit $status)
`

func (j *Job) script(c Command) string {
	var script strings.Builder
	if c.MustOutliveLink {
		script.WriteString("trap '' PIPE\n")
	}
	for name, value := range c.Environment {
		fmt.Fprintf(&script, "export %s=%s\n", name, hdc.Quote(value))
	}
	script.WriteString(strings.NewReplacer("@DIR", j.Dir, "@SIGNAL", c.StopSignal, "@COMMAND", hdc.Quote(c.Arguments...)).Replace(supervisor))
	return script.String()
}

// Run runs the command to its end, and returns its status. When stop ends, the command is told to.
// When ctx ends, the link is dropped.
func (j *Job) Run(ctx, stop context.Context, c Command) (status int, err error) {
	script, err := j.Put(stop, "script", []byte(j.script(c)))
	if err != nil {
		return 0, err
	}
	running, ended := context.WithCancel(ctx)
	defer ended()
	j.holdsResults = true
	isWatched := false
	return j.device.link.Stream(ctx, ". "+script, func(line string) {
		text, tick, _ := strings.Cut(line, j.Dir+": ") // it may follow a line that has no end yet
		pid, kibibytes, isTick := parseTick(tick)
		if !isTick {
			c.OnLine(line)
			return
		}
		if text != "" {
			c.OnLine(text)
		}
		if !isWatched {
			isWatched = true
			go j.signalAtStop(running, stop, pid, c)
		}
		c.OnSize(kibibytes << 10)
	})
}

// parseTick reads "PID KIBIBYTES PATH". The size is missing if du has failed.
func parseTick(tick string) (pid, kibibytes uint64, ok bool) {
	words := append(strings.Fields(tick), "", "")
	pid, err := strconv.ParseUint(words[0], 10, 31)
	kibibytes, _ = strconv.ParseUint(words[1], 10, 50)
	return pid, kibibytes, err == nil && pid > 1
}

func (j *Job) signalAtStop(running, stop context.Context, pid uint64, c Command) {
	select {
	case <-running.Done():
	case <-stop.Done():
		// A process that has just ended refuses nothing.
		command := fmt.Sprintf("kill -%s %d || [ ! -e /proc/%d ]", c.StopSignal, pid, pid)
		if status, err := j.device.link.Stream(running, command, func(string) {}); err == nil && status != 0 {
			c.OnRefusal()
		}
	}
}
