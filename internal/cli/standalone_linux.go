package cli

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"nativehook/configs"
	"nativehook/internal/openharmony/device"
)

// A stockFlag is one flag of the stock daemon's own command line. Each takes a value.
type stockFlag struct {
	name, value, help string
	key               string // the config key that takes the value as it is
	echo              string // what the stock daemon prints for it, before " mode:VALUE"
}

const (
	numberValue  = "N"
	booleanValue = "true|false"
)

var stockFlags = []stockFlag{
	{name: "-o", value: "FILE", help: "output (default /data/local/tmp/data.txt)", key: "file_name"},
	{name: "-p", value: "PID,...", help: "processes to record"},
	{name: "-n", value: "NAME", help: "process to record, awaited if it is not running"},
	{name: "-s", value: numberValue, help: "ring size in bytes, a multiple of 4096"},
	{name: "-f", value: numberValue, help: "smallest block recorded", key: "filter_size"},
	{name: "-d", value: numberValue, help: "stack depth (default 100)", key: "max_stack_depth"},
	{name: "-u", value: "fp|dwarf", help: "how stacks are walked (default dwarf)", echo: "unwind"},
	{name: "-S", value: numberValue, help: "seconds between statistics; 0 writes every event", key: "statistics_interval"},
	{name: "-i", value: numberValue, help: "mean bytes between samples", key: "sample_interval"},
	{name: "-O", value: booleanValue, help: "offline symbolization", key: "offline_symbolization", echo: "offlineSymbolization"},
	{name: "-C", value: booleanValue, help: "write each stack once", key: "callframe_compress", echo: "callframeCompress"},
	{name: "-c", value: booleanValue, help: "write each name once", key: "string_compressed", echo: "stringCompressed"},
	{name: "-r", value: booleanValue, help: "write textproto", echo: "rawString"},
	{name: "-so", value: booleanValue, help: "response-library mode", key: "response_library_mode", echo: "responseLibraryMode"},
	{name: "-js", value: numberValue, help: "ArkTS frames: 0, 1 or 2", key: "js_stack_report"},
	{name: "-jsd", value: numberValue, help: "ArkTS depth", key: "max_js_stack_depth"},
	{name: "-jn", value: "NAME", help: "native calls that get no ArkTS stack", key: "filter_napi_name"},
	{name: "-mfm", value: numberValue, help: "matching interval in seconds", key: "malloc_free_matching_interval"},
	{name: "-L", value: numberValue, help: "accepted and unused"},
	{name: "-F", value: "FILE", help: "accepted and unused"},
	{name: "--socket", value: "PATH", help: "as for record"},
	{name: "--dialect", value: "RELEASE", help: "as for record"},
}

func findStockFlag(name string) *stockFlag {
	if i := slices.IndexFunc(stockFlags, func(f stockFlag) bool { return f.name == name }); i >= 0 {
		return &stockFlags[i]
	}
	return nil
}

// runStandalone records as the stock daemon does when it is run with flags. Scripts read
// its messages, so those go to stdout in its words.
func runStandalone(args []string) error {
	o := &recordOptions{announce: announceAsStock, assignments: []string{
		"save_file=true", "file_name=/data/local/tmp/data.txt", "statistics_interval=0", "fp_unwind=false", "memtrace_enable=false",
	}}
	given := map[string]bool{}
	for i := 0; i < len(args); i += 2 {
		flag := findStockFlag(args[i])
		if flag == nil {
			return standaloneUsage(fmt.Errorf("args[%d] = %s is not a flag", i, args[i]))
		} else if i+1 == len(args) {
			return standaloneUsage(fmt.Errorf("%s needs a value", flag.name))
		} else if err := o.applyStockFlag(flag, args[i+1]); err != nil {
			return standaloneUsage(fmt.Errorf("%s: %w", flag.name, err))
		}
		given[flag.key] = true
	}
	if len(o.pids) == 0 && o.name == "" {
		return standaloneUsage(fmt.Errorf("-p or -n is needed"))
	}
	if !given["callframe_compress"] {
		o.assignments = append(o.assignments, "callframe_compress=false")
	}
	o.pids = slices.DeleteFunc(o.pids, func(pid int32) bool {
		_, err := device.Find(int(pid))
		if err != nil {
			fmt.Println("process does not exist", pid)
		}
		return err != nil
	})
	if len(o.pids) == 0 && o.name == "" {
		fmt.Println("all process does not exist")
		return exitStatus(1)
	}
	return o.recordRunning()
}

func (o *recordOptions) applyStockFlag(flag *stockFlag, value string) error {
	n, notNumber := strconv.ParseUint(value, 10, 31)
	if flag.value == numberValue && notNumber != nil {
		return fmt.Errorf("%q is not a decimal number below 2147483648", value)
	} else if choices := strings.Split(flag.value, "|"); len(choices) > 1 && !slices.Contains(choices, value) {
		return fmt.Errorf("%q is not %s", value, strings.Join(choices, " or "))
	}
	if flag.echo != "" {
		fmt.Printf("set %s mode:%s\n", flag.echo, value)
	}
	set := func(key string, value any) { o.assignments = append(o.assignments, fmt.Sprintf("%s=%v", key, value)) }
	switch flag.name {
	case "-p":
		return o.addPIDs(value)
	case "-n":
		o.name = value
	case "-s":
		if n%4096 != 0 {
			fmt.Println("Please configure a multiple of 4096 for the shared memory size")
			return fmt.Errorf("%d is not a multiple of 4096", n)
		}
		set("smb_pages", n/4096)
	case "-u":
		set("fp_unwind", value == "fp")
	case "-r":
		o.format = map[string]configs.OutputFormat{"true": configs.Textproto}[value]
	case "--socket":
		o.socket = value
	case "--dialect":
		o.dialect = value
	}
	if flag.key != "" {
		set(flag.key, value)
	}
	return nil
}

func standaloneUsage(cause error) error {
	fmt.Println("Usage: native_daemon FLAG VALUE [FLAG VALUE]...")
	for _, flag := range stockFlags {
		fmt.Printf("  %-20s %s\n", flag.name+" "+flag.value, flag.help)
	}
	return usageError{cause}
}

func announceAsStock(config *configs.Config, pids []int, awaited string) {
	hook := config.Hook
	fmt.Printf("Record file = %s, apply sharememory size = %d\n", config.Output, int64(hook.SmbPages)*4096)
	for _, pid := range pids {
		fmt.Printf("hook target process %d start\n", pid)
	}
	if awaited != "" {
		fmt.Println("startup mode ,Please start process", awaited)
	}
	fmt.Printf("depth greater than %d will not display\n", cmp.Or(hook.MaxStackDepth, 100))
	if hook.FilterSize > 0 {
		fmt.Printf("malloc size smaller than %d will not record\n", hook.FilterSize)
	}
}
