package cli

import (
	"errors"
	"fmt"
	"io"
	"math"
	"os"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
	"golang.org/x/term"

	"nativehook/elf"
	"nativehook/internal/debuginfod"
	"nativehook/internal/formats/trace"
	"nativehook/internal/profile"
	"nativehook/internal/report"
	"nativehook/internal/text/decode"
	"nativehook/internal/text/terminal"
)

// reading holds the options of every command that reports on a recording.
type reading struct {
	report.Options
	symbolDirs, bases, suppressions []string
	pid                             int
	noLines, noSource               bool
	from, to                        moment

	finder *elf.Finder // set while a loader runs, and until the report is written
	files  *profile.Files
}

// A profileLoader reads the operands, or the files of --base.
type profileLoader func(paths []string) (*profile.Profile, error)

// declare adds the options that choose and name stacks.
func (o *reading) declare(flags *pflag.FlagSet) {
	flags.IntVar(&o.Top, "top", 0, "show only the first `N` entries")
	flags.IntVar(&o.Depth, "depth", 0, "show `N` frames of each stack in text")
	flags.IntVar(&o.pid, "pid", 0, "keep only the process with this `PID`")
	flags.BoolVar(&o.noLines, "no-lines", false, "do not read DWARF for source lines and inlined calls")
	flags.BoolVar(&o.noSource, "no-source", false, "do not show the text of source lines")
	flags.BoolVar(&o.Arguments, "arguments", false, "show the arguments of each process, which may hold secrets")
	flags.BoolVar(&o.FullNames, "full-names", false, "show whole names, with their template arguments and parameters")
	regexpFlag(flags, &o.Wrappers, "wrappers", "blame the callers of functions that match `REGEXP`, as for malloc and operator new")
	flags.StringArrayVar(&o.symbolDirs, "symbols", nil, "look for unstripped and debug files under `DIR`; may be repeated")
	flags.StringArrayVar(&o.bases, "base", nil, "subtract the recording in `FILE`; may be repeated for one that has several files")
	regexpFlag(flags, &o.Focus, "focus", "keep only stacks with a function, source file or library that matches `REGEXP`")
	regexpFlag(flags, &o.Ignore, "ignore", "drop stacks with a function, source file or library that matches `REGEXP`")
}

// declareForTraces adds the options that only a heap trace has.
func (o *reading) declareForTraces(command *cobra.Command) {
	flags := command.Flags()
	choiceFlag(command, &o.Memory, "memory", "which `KIND` of memory", "heap", "mappings", "anonymous", "file", "traced")
	flags.StringArrayVar(&o.suppressions, "suppressions", nil, "do not count as leaked what a leak:PATTERN line of `FILE` matches; may be repeated")
	timeFlag(flags, &o.from, "from", "start at a mark, or this `TIME` into the recording, such as 30s")
	timeFlag(flags, &o.to, "to", "end at a mark, or this `TIME` into the recording")
}

// fitTo gives text the width and the colours of a terminal, if the output is one.
func (o *reading) fitTo(output *os.File) {
	if !term.IsTerminal(int(output.Fd())) {
		return
	}
	o.Width, _, _ = term.GetSize(int(output.Fd())) // 0 if it is not known, which is the usual width
	o.Color = os.Getenv("NO_COLOR") == "" && terminal.Prepare(output)
}

// regexpFlag declares an option whose repeats are alternatives.
func regexpFlag(flags *pflag.FlagSet, into **regexp.Regexp, name, usage string) {
	flags.Func(name, usage, func(pattern string) error {
		compiled, err := regexp.Compile(pattern)
		if err == nil && *into != nil {
			compiled, err = regexp.Compile(fmt.Sprintf("(?:%s)|(?:%s)", *into, pattern))
		}
		*into = compiled
		return err
	})
}

// A moment is a time into the recording, or else the name of a mark.
type moment struct {
	time time.Duration
	mark string
}

func timeFlag(flags *pflag.FlagSet, into *moment, name, usage string) {
	flags.Func(name, usage, func(text string) (err error) {
		*into = moment{}
		if text != "" && !strings.ContainsAny(text[:1], "0123456789.+-") {
			into.mark = text
			return nil
		}
		if _, err := strconv.ParseFloat(text, 64); err == nil {
			text += "s"
		}
		into.time, err = time.ParseDuration(text)
		if err != nil || into.time < 0 || into.time == 0 && name == "to" {
			return errors.New("not a time after the start, such as 1.5s or 200ms")
		}
		return nil
	})
}

// with loads the files, applies the options and hands the report to use.
func (o *reading) with(paths []string, load profileLoader, use func(*report.Report) error) error {
	if err := o.check(paths); err != nil {
		return usageError{err}
	}
	var suppressed []profile.Suppression
	for _, path := range o.suppressions {
		inFile, err := loadSuppressions(path)
		if err != nil {
			return usagef("--suppressions %s: %w", path, err)
		}
		suppressed = append(suppressed, inFile...)
	}
	o.finder = newFinder(o.symbolDirs)
	defer o.finder.Close()
	o.files = &profile.Files{Finder: o.finder, ByName: len(o.symbolDirs) > 0, NoLines: o.noLines}

	p, err := o.prepare(paths, load, o.pid, suppressed)
	if err != nil {
		return err
	}
	o.Title, o.ShowSource = paths[0], !o.noSource
	if len(paths) > 1 {
		o.Title += fmt.Sprintf(" and %d more", len(paths)-1)
	}
	if len(o.bases) > 0 {
		base, err := o.prepare(o.bases, load, 0, suppressed)
		if err != nil {
			return fmt.Errorf("--base: %w", err)
		}
		if o.pid != 0 && len(base.Processes) > 1 { // pids differ between runs, and names do not
			name := p.Processes[len(p.Processes)-1].Name
			base.KeepProcesses(func(process *profile.Process) bool { return process.Name == name })
		}
		p.Subtract(base)
	}
	r, err := report.New(p, o.Options)
	if err != nil {
		return err
	}
	return use(r)
}

// newFinder returns a Finder that turns to debuginfod for what is not on this machine.
func newFinder(symbolDirs []string) *elf.Finder {
	warn := func(message string) { notef("warning: %s", message) }
	servers := debuginfod.FromEnvironment(warn, showDownload)
	return elf.NewFinder(elf.Options{SymbolDirs: symbolDirs, Warn: warn, Fetch: servers.Find})
}

func (o *reading) check(paths []string) error {
	if len(paths) == 0 {
		return errors.New("no file to read was given")
	}
	return o.checkChoices()
}

func (o *reading) checkChoices() error {
	switch {
	case o.to.time > 0 && o.to.time <= o.from.time:
		return fmt.Errorf("--to %v is not after --from %v", o.to.time, o.from.time)
	case o.pid < 0 || o.pid > math.MaxInt32:
		return fmt.Errorf("--pid %d is no process id", o.pid)
	case o.Group == "thread" && len(o.suppressions) > 0:
		return errors.New("threads have no stacks, so --group thread excludes --suppressions")
	}
	for _, dir := range o.symbolDirs {
		if _, err := os.Stat(dir); err != nil {
			return fmt.Errorf("--symbols: %w", err)
		}
	}
	return o.Check()
}

func (o *reading) prepare(paths []string, load profileLoader, pid int, suppressed []profile.Suppression) (*profile.Profile, error) {
	p, err := load(paths)
	if err != nil {
		return nil, err
	}
	p.UseSymbols(o.files)
	if pid != 0 {
		if err := keepProcess(p, int32(pid)); err != nil {
			return nil, err
		}
	}
	if suppressed != nil {
		p.Suppress(suppressed)
	}
	return p, nil
}

// keepProcess applies --pid.
func keepProcess(p *profile.Profile, pid int32) error {
	const mostListed = 20
	var pids []string
	for _, process := range p.Processes[:min(len(p.Processes), mostListed)] {
		pids = append(pids, strconv.Itoa(int(process.PID)))
	}
	p.KeepProcesses(func(process *profile.Process) bool { return process.PID == pid })
	p.Unrecorded = slices.DeleteFunc(p.Unrecorded, func(missed profile.Unrecorded) bool { return missed.PID != pid })
	switch {
	case len(p.Processes) > 0:
		return nil
	case len(p.Unrecorded) > 0:
		return fmt.Errorf("--pid %d was not recorded: %s", pid, p.Unrecorded[0].Reason)
	}
	return fmt.Errorf("--pid %d is not in the recording, which has %s", pid, strings.Join(slices.Compact(pids), ", "))
}

func loadSuppressions(path string) ([]profile.Suppression, error) {
	const limit = 256 << 10
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	text, err := io.ReadAll(io.LimitReader(file, limit+1))
	if err != nil {
		return nil, err
	} else if len(text) > limit {
		return nil, fmt.Errorf("the file is larger than %d KiB", limit>>10)
	}
	return profile.ParseSuppressions(decode.Text(text))
}

// loadTraces is the profileLoader for .htrace files.
func (o *reading) loadTraces(paths []string) (*profile.Profile, error) {
	progress, done := showProgress("reading")
	defer done()
	return o.readTraces(paths, trace.Options{Progress: progress})
}

// readTraces adds the window to options.
func (o *reading) readTraces(paths []string, options trace.Options) (*profile.Profile, error) {
	options.From, options.FromMark = o.from.time, o.from.mark
	options.To, options.ToMark = o.to.time, o.to.mark
	options.AddressOf = o.files.AddressOf
	p, err := trace.Read(paths, options)
	if errors.Is(err, trace.ErrMark) {
		return nil, usageError{err}
	}
	return p, err
}
