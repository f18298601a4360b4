package main

import (
	"context"
	"encoding/json"
	"fmt"
	"log"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"time"

	"nativehook/internal/linux/procfs"
)

// A cost is seconds of CPU, for the command and all its children, and of wall time.
type cost struct{ cpu, wall float64 }

// limited keeps a profiler that runs away from taking the machine with it.
func limited(argv []string) (*exec.Cmd, context.CancelFunc) {
	ctx, cancel := context.WithTimeout(context.Background(), 5*time.Minute)
	cmd := exec.CommandContext(ctx, "prlimit", append([]string{"--data=8000000000"}, argv...)...)
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	cmd.Cancel = func() error { return syscall.Kill(-cmd.Process.Pid, syscall.SIGKILL) }
	return cmd, cancel
}

// removeOutput deletes what a profiler's command wrote last time, which is not its to pay for.
func removeOutput(argv []string) {
	isProfiler := slices.Contains([]string{"heaptrack", "nativehook"}, filepath.Base(argv[0]))
	if i := slices.Index(argv, "-o"); i > 0 && isProfiler {
		for _, path := range must(filepath.Glob(argv[i+1] + "*")) {
			check(os.Remove(path))
		}
	}
}

func timed(argv []string) cost {
	removeOutput(argv)
	cmd, cancel := limited(argv)
	defer cancel()
	began := time.Now()
	if err := cmd.Run(); err != nil {
		log.Panicf("%q: %v", argv, err)
	}
	return cost{(cmd.ProcessState.UserTime() + cmd.ProcessState.SystemTime()).Seconds(), time.Since(began).Seconds()}
}

// costs are those of one command, in each round.
type costs []cost

// inRounds runs the commands in turn, forwards and then backwards, again and again.
func inRounds(rounds int, commands ...[]string) []costs {
	all := make([]costs, len(commands))
	said := time.Time{}
	for round := range rounds {
		if time.Since(said) > 5*time.Second {
			said = time.Now()
			progress("  round %d of %d: %s", round+1, rounds, strings.Join(commands[0], " "))
		}
		for i := range commands {
			if round%2 == 1 {
				i = len(commands) - 1 - i
			}
			all[i] = append(all[i], timed(commands[i]))
		}
	}
	return all
}

func (c costs) cpu() float64  { return median(c.column(cpuOf)) }
func (c costs) wall() float64 { return median(c.column(wallOf)) }

// addedCPU is the median of how much more each run took than the bare one of its round.
func (c costs) addedCPU(bare costs) float64 {
	added := c.column(cpuOf)
	for i := range added {
		added[i] -= bare[i].cpu
	}
	return median(added)
}

func cpuOf(c cost) float64  { return c.cpu }
func wallOf(c cost) float64 { return c.wall }

func (c costs) column(of func(cost) float64) (values []float64) {
	for _, one := range c {
		values = append(values, of(one))
	}
	return values
}

// over formats how much more these cost than the base did in the same round, which takes out
// the machine's slower swings: the median, and the quartiles.
func (c costs) over(base costs, of func(cost) float64) string {
	var added []float64
	for i := range c {
		added = append(added, 100*(of(c[i])/of(base[i])-1))
	}
	middle := median(added)
	return fmt.Sprintf("%+.1f%% (%+.0f to %+.0f)", middle, added[len(added)/4], added[len(added)-1-len(added)/4])
}

// median sorts the values.
func median(values []float64) float64 {
	slices.Sort(values)
	return (values[len(values)/2] + values[(len(values)-1)/2]) / 2
}

// peakMemory runs a command, and returns the peak resident bytes of the process with
// this name. It polls, so it is a run of its own.
func peakMemory(argv []string, name string) (peak float64) {
	cmd, cancel := limited(argv)
	defer cancel()
	check(cmd.Start())
	done := make(chan error)
	go func() { done <- cmd.Wait() }()
	for watched := 0; ; {
		select {
		case err := <-done:
			check(err)
			return peak
		case <-time.After(time.Millisecond):
		}
		for _, pid := range procfs.IDs("/proc") {
			if watched == 0 && pid >= cmd.Process.Pid && procfs.Name(pid) == name && procfs.IsDescendant(pid, cmd.Process.Pid) {
				watched = pid
			}
		}
		for kib := procfs.Numbers(watched, "VmHWM"); kib != nil; kib = procfs.Numbers(watched, "VmHWM") {
			peak = float64(kib[0]) * 1024
			time.Sleep(time.Millisecond)
		}
	}
}

// onlyFile returns the one file that matches a pattern, and its size.
func onlyFile(pattern string) (string, float64) {
	paths := must(filepath.Glob(pattern))
	if len(paths) != 1 {
		log.Panicf("%s matches %q", pattern, paths)
	}
	return paths[0], float64(must(os.Stat(paths[0])).Size())
}

type totals struct {
	Allocations float64 `json:"allocations"`
	Bytes       float64 `json:"allocated_bytes"`
	Lost        float64 `json:"lost_events"`
}

// recorded returns the totals of a trace, which must have lost nothing.
func recorded(options ...string) totals { return recordedWithin(0, options...) }

// recordedWithin allows for the records that threads were writing when they were killed.
func recordedWithin(lost float64, options ...string) totals {
	var report struct{ Totals totals }
	check(json.Unmarshal([]byte(output(append([]string{"./nativehook", "report", "--format", "json", "--top", "1"}, options...)...)), &report))
	if report.Totals.Lost > lost {
		log.Panicf("%v events were lost", report.Totals.Lost)
	}
	return report.Totals
}

// numberAfter returns the number that follows a label in a program's output.
func numberAfter(label, text string) float64 {
	_, rest, _ := strings.Cut(text, label)
	return must(strconv.ParseFloat(append(strings.Fields(rest), "")[0], 64))
}

// against formats our figure with its share of the peer's.
func against(format string, our, their float64) string {
	return fmt.Sprintf(format+" (%.2f)", our, our/their)
}

const mib = 1 << 20
