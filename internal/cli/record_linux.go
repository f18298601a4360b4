package cli

import (
	"cmp"
	"fmt"
	"os"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"nativehook/configs"
	"nativehook/daemon"
	"nativehook/internal/formats/pb"
	"nativehook/internal/linux/procfs"
	"nativehook/internal/text/bytesize"
)

func recordCommand() *cobra.Command {
	command := &cobra.Command{
		Use:   "record [flags] (-- PROGRAM [ARG]... | -p PID | -n NAME | --startup NAME)",
		Short: "Record the heap of a program or a running process",
		Long:  "Records a heap. A PROGRAM keeps its input, output, signals and exit status, and its children are recorded too.",
		Example: `  nativehook record -o app.htrace -- ./app --flag
  nativehook record --leak-check -- ./app
  nativehook record --sample 512K --duration 10m -p 1234
  nativehook record -c leaks --startup com.example.app`,
	}
	o, flags := newRecordOptions(command), command.Flags()
	flags.StringVar(&o.socket, "socket", "", "`PATH` of the stock client's hook socket")
	flags.BoolVar(&o.leakCheck, "leak-check", false, "at the end, tell lost blocks from those still reachable")
	flags.StringArrayVar(&o.allocators, "allocator", nil, "record the program's own `ALLOC:FREE` functions as pools, such as 'take(_, size):drop(_, ptr)'; may be repeated")
	flags.BoolVar(&o.scriptFrames, "script-frames", false, "show the Python, JavaScript and Java functions of PROGRAM in its stacks")
	flags.BoolVar(&o.checkWalks, "check-walks", false, "compare every in-process stack walk with the full unwinder (slow)")
	flags.BoolVar(&o.noWait, "no-wait", false, "stop when PROGRAM exits, even if its children run on")
	flags.BoolVarP(&o.quiet, "quiet", "q", false, "say nothing unless there is an error, or the trace lacks events or processes")
	o.listening.declare(flags)
	command.RunE = action(o.record)
	return command
}

func (o *recordOptions) record(program []string) error {
	done, err := o.listening.bind()
	if err != nil {
		return err
	}
	defer done()
	if len(program) == 0 && o.scriptFrames {
		return usagef("--script-frames sets variables for a program that record starts; a running one shows its frames if it writes a perf map")
	}
	if len(program) == 0 {
		return o.recordRunning()
	}
	if len(o.pids) > 0 || o.name != "" || o.startup != "" || o.client == "stock" {
		return usagef("give either a program to run, or -p, -n or --startup")
	}
	return o.recordProgram(program)
}

// remark is for what is good to know, and no sign of a fault. --quiet leaves it out.
func (o *recordOptions) remark(message string) {
	if !o.quiet {
		noteLine(message)
	}
}

// recordOptions are shared by the commands that start a recording.
type recordOptions struct {
	configPath, output      string
	format                  configs.OutputFormat
	assignments, allocators []string
	events, expand          bool
	duration                time.Duration

	pids                    []int32
	all                     bool
	name, startup           string
	client, dialect, socket string

	leakCheck, scriptFrames, checkWalks, noWait, quiet bool

	listening listening

	announce func(config *configs.Config, pids []int, awaited string) // if set, says that recording has begun
}

func newRecordOptions(command *cobra.Command) *recordOptions {
	o, flags := new(recordOptions), command.Flags()
	flags.StringVarP(&o.configPath, "config", "c", "", "`CONFIG` file (TOML, textproto or a hiprofiler_cmd request), or a preset: "+strings.Join(configs.Presets(), ", "))
	flags.StringArrayVar(&o.assignments, "set", nil, "override one `KEY=VALUE` of the config; may be repeated")
	flags.StringVarP(&o.output, "output", "o", "", "write to `FILE` (default: named after the target)")
	choiceFlag(command, &o.format, "format", "`FORMAT` of the file", configs.OutputFormats...)
	flags.BoolVar(&o.events, "events", false, "keep every event, not totals for each interval")
	flags.BoolVar(&o.expand, "expand", false, "complete cut stacks from the thread's earlier ones; they are marked as guesses")
	flags.DurationVar(&o.duration, "duration", 0, "stop after this `TIME`, such as 30s")
	flags.Func("sample", "record one block in about every `SIZE` bytes, such as 512K, and estimate the totals", o.setSampling)
	flags.FuncP("pid", "p", "record the running process `PID`; may be repeated, or a list with commas", o.addPIDs)
	flags.StringVarP(&o.name, "name", "n", "", "record the running process called `NAME`")
	flags.BoolVar(&o.all, "all", false, "with -n, record every process of that name, and not only the lowest pid")
	flags.StringVar(&o.startup, "startup", "", "wait for the process called `NAME` to start (OpenHarmony)")
	choiceFlag(command, &o.client, "client", "`CLIENT` by which -p and -n attach", "stock", "native")
	flags.StringVar(&o.dialect, "dialect", "", "speak the stock wire of this OpenHarmony `RELEASE` (default: the device's)")
	return o
}

func (o *recordOptions) setSampling(text string) error {
	interval, err := bytesize.Parse(text)
	o.assignments = append(o.assignments, fmt.Sprintf("sample_interval=%d", interval))
	return err
}

func (o *recordOptions) addPIDs(list string) error {
	for word := range strings.SplitSeq(list, ",") {
		pid, err := strconv.ParseInt(strings.TrimSpace(word), 10, 32)
		if err != nil || pid <= 0 {
			return fmt.Errorf("%q is not a process id", word)
		}
		o.pids = append(o.pids, int32(pid))
	}
	return nil
}

// sessionOptions joins the command line with the config, which is left unresolved.
func (o *recordOptions) sessionOptions() (daemon.Options, error) {
	if len(o.allocators) > 0 {
		o.assignments = append(o.assignments, "allocators="+strings.Join(o.allocators, ","))
	}
	config, err := configWithOverrides(o.configPath, o.assignments)
	if err != nil {
		return daemon.Options{}, err
	}
	if o.duration < 0 {
		return daemon.Options{}, usagef("--duration is negative")
	}
	hook := config.Hook
	options := daemon.Options{
		Config: config, Format: o.format, Expand: o.expand, CheckWalks: o.checkWalks, LeakCheck: o.leakCheck,
		Version: version, Warn: newMergingWarner(o.remark),
	}
	config.Output = cmp.Or(o.output, config.Output)
	config.Duration = cmp.Or(o.duration, config.Duration)
	if hook.SaveFile {
		config.Output = cmp.Or(o.output, hook.FileName, config.Output)
		options.Format = cmp.Or(o.format, stockTextFormat(config))
	}
	if len(o.pids) > 0 || o.name != "" || o.startup != "" {
		hook.Pid = 0
		hook.ExpandPids = o.pids
		hook.ProcessName = cmp.Or(o.startup, o.name)
		hook.StartupMode = o.startup != ""
	}
	if o.all {
		if err := chooseAllNamed(hook); err != nil {
			return options, err
		}
	}
	if o.configPath == "" {
		options.WideningIntervals = config.PreferExactTotals()
	}
	if o.events || options.Format == configs.Text {
		hook.StatisticsInterval, options.WideningIntervals = 0, false
	}
	return options, nil
}

// chooseAllNamed also goes by the kernel's name, since a server's workers often rewrite their arguments.
func chooseAllNamed(hook *pb.NativeHookConfig) error {
	name := hook.ProcessName
	if name == "" || hook.StartupMode {
		return usagef("--all goes with -n NAME")
	}
	var named []int32
	for _, pid := range slices.Sorted(slices.Values(procfs.IDs("/proc"))) {
		ownName := procfs.Name(pid) // a zombie or a kernel thread has none
		if pid != os.Getpid() && ownName != "" && (ownName == name || procfs.Comm(pid) == name) {
			named = append(named, int32(pid))
		}
	}
	if len(named) == 0 {
		return fmt.Errorf("no process is called %s", name)
	}
	hook.ExpandPids = append(hook.ExpandPids, named...)
	hook.ProcessName = ""
	return nil
}

// stockTextFormat is the stock daemon's choice: the semicolon text cannot hold ids or totals.
func stockTextFormat(config *configs.Config) configs.OutputFormat {
	if h := config.Hook; h.StatisticsInterval > 0 || h.OfflineSymbolization || h.CallframeCompress || h.StringCompressed ||
		h.ResponseLibraryMode || h.JsStackReport > 0 || h.MallocFreeMatchingInterval > 0 {
		return configs.Textproto
	}
	return configs.Text
}

// openSession reports on the resolved config and opens the output, which by default is named after the target.
func (o *recordOptions) openSession(options daemon.Options, target string) (*daemon.Session, error) {
	if err := o.listening.checkOutput(options); err != nil {
		return nil, err
	}
	for _, note := range options.Config.Notes {
		o.remark(note)
	}
	options.Config.Output = cmp.Or(options.Config.Output, daemon.DefaultOutput(target, os.Getpid(), options.Format))
	daemon.KeepHeapSmallLater()
	session, err := daemon.NewSession(options)
	if err == nil {
		o.listening.serve(session.Watch())
	}
	return session, err
}

// nativeOptions are the session's options, resolved for our own client.
func (o *recordOptions) nativeOptions() (daemon.Options, error) {
	options, err := o.sessionOptions()
	if err != nil {
		return options, err
	}
	options.Config, err = daemon.ResolveNative(options.Config, o.configPath != "")
	if err != nil {
		return options, usagef("%s: %w", cmp.Or(o.configPath, "--set"), err)
	}
	if hook := options.Config.Hook; o.leakCheck && (hook.SampleInterval > 1 || hook.FilterSize != 0 || hook.MallocDisable || hook.TargetSoName != "") {
		return options, usagef("--leak-check has to see every block, so it cannot go with sampling or a filter")
	}
	return options, nil
}
