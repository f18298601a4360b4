package cli

import (
	"cmp"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"nativehook/configs"
	"nativehook/internal/text/bytesize"
)

func recordCommand() *cobra.Command {
	command := &cobra.Command{
		Use:   "record [flags] (-- PROGRAM [ARG]... | -p PID | -n NAME | --startup NAME)",
		Short: "Record the heap of a program or a running process",
		Long: "Records a heap. A PROGRAM keeps its input, output, signals and exit status, and its children are recorded too.\n" +
			"With --device, the processes are a device's, and the files are this machine's.",
		Example: `  nativehook record -o app.htrace -- ./app --flag
  nativehook record --leak-check -- ./app
  nativehook record --sample 512K --duration 10m -p 1234
  nativehook record -c leaks --startup com.example.app
  nativehook record --device -n com.example.app -o app.htrace`,
	}
	o, flags := newRecordOptions(command), command.Flags()
	flags.StringVar(&o.socket, "socket", "", "`PATH` of the stock client's hook socket")
	flags.BoolVar(&o.leakCheck, "leak-check", false, "at the end, tell lost blocks from those still reachable, and say what holds each")
	flags.Func("inspect-at", "as --leak-check, and also check when the resident size first passes `SIZE`", o.setInspectAt)
	flags.StringArrayVar(&o.allocators, "allocator", nil, "record the program's own `ALLOC:FREE` functions as pools, such as 'take(_, size):drop(_, ptr)'; may be repeated")
	flags.BoolVar(&o.scriptFrames, "script-frames", false, "show the Python, JavaScript and Java functions of PROGRAM in its stacks")
	flags.BoolVar(&o.checkWalks, "check-walks", false, "compare every in-process stack walk with the full unwinder (slow)")
	flags.BoolVar(&o.noWait, "no-wait", false, "stop when PROGRAM exits, even if its children run on")
	flags.BoolVarP(&o.quiet, "quiet", "q", false, "say nothing unless there is an error, or the trace lacks events or processes")
	o.listening.declare(flags)
	runHereOrOnDevice(command, "record on an OpenHarmony device, through hdc; KEY chooses among several", o.record, o.recordOnDevice)
	return command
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

	inspectAt                                          uint64
	leakCheck, scriptFrames, checkWalks, noWait, quiet bool

	listening listening

	announce func(config *configs.Config, pids []int, awaited string) // if set, says that recording has begun
}

func newRecordOptions(command *cobra.Command) *recordOptions {
	o, flags := new(recordOptions), command.Flags()
	flags.StringVarP(&o.configPath, "config", "c", "", "`CONFIG` file (TOML, textproto or a hiprofiler_cmd request), or a preset: "+strings.Join(configs.Presets(), ", "))
	flags.Func("set", "override one `KEY=VALUE` of the config; may be repeated", o.assign)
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

func (o *recordOptions) setInspectAt(text string) error {
	size, err := bytesize.Parse(text)
	o.inspectAt, o.leakCheck = max(size, 1), true
	return err
}

// assign keeps what other options have assigned, which the flag library's own lists would drop.
func (o *recordOptions) assign(assignment string) error {
	o.assignments = append(o.assignments, assignment)
	return nil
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

// config joins the command line with the config, which is left unresolved.
func (o *recordOptions) config() (*configs.Config, configs.OutputFormat, error) {
	if len(o.allocators) > 0 {
		o.assignments = append(o.assignments, "allocators="+strings.Join(o.allocators, ","))
	}
	config, err := configWithOverrides(o.configPath, o.assignments)
	if err != nil {
		return nil, "", err
	}
	if o.duration < 0 {
		return nil, "", usagef("--duration is negative")
	}
	hook, format := config.Hook, o.format
	config.Output = cmp.Or(o.output, config.Output)
	config.Duration = cmp.Or(o.duration, config.Duration)
	if hook.SaveFile {
		config.Output = cmp.Or(o.output, hook.FileName, config.Output)
		format = cmp.Or(o.format, stockTextFormat(config))
	}
	if len(o.pids) > 0 || o.name != "" || o.startup != "" {
		hook.Pid = 0
		hook.ExpandPids = o.pids
		hook.ProcessName = cmp.Or(o.startup, o.name)
		hook.StartupMode = o.startup != ""
	}
	return config, format, nil
}

// chooseIntervals chooses between totals and events. It reports whether the intervals are to widen as a process ages.
func (o *recordOptions) chooseIntervals(config *configs.Config, format configs.OutputFormat) (widening bool) {
	if o.configPath == "" {
		widening = config.PreferExactTotals()
	}
	if o.events || format == configs.Text {
		config.Hook.StatisticsInterval = 0
		return false
	}
	return widening
}

// stockTextFormat is the stock daemon's choice: the semicolon text cannot hold ids or totals.
func stockTextFormat(config *configs.Config) configs.OutputFormat {
	if h := config.Hook; h.StatisticsInterval > 0 || h.OfflineSymbolization || h.CallframeCompress || h.StringCompressed ||
		h.ResponseLibraryMode || h.JsStackReport > 0 || h.MallocFreeMatchingInterval > 0 {
		return configs.Textproto
	}
	return configs.Text
}
