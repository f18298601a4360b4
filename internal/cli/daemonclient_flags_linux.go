package cli

import (
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"nativehook/configs"
	"nativehook/internal/openharmony/device"
)

// A clientFlag is one flag of OpenHarmony's native_daemon_client.
type clientFlag struct {
	short, long string
	value       string // what it takes, or "" for a switch
	// sets is the config key that takes the value, or a switch's whole assignment.
	// Without it, the flag has a case in apply, and help says what it does.
	sets, help string
}

const listValue = "..."

var clientFlags = []clientFlag{
	{short: "-s", long: "--start", help: "start a session"},
	{short: "-k", long: "--stop", help: "stop the session of the target"},
	{short: "-p", long: "--pid", value: numberValue, help: "the target"},
	{short: "-pn", long: "--processName", value: "NAME", help: "the target, without -p"},
	{short: "-pe", long: "--pidExtend", value: listValue, help: "several pids, with a session for each"},
	{short: "-pne", long: "--processNameExtend", value: listValue, help: "several names, likewise"},
	{short: "-f", long: "--filePath", value: "PATH", help: "the output"},
	{short: "-dd", long: "--dumpData", help: "write " + dumpFile},
	{short: "-nmd", long: "--printNmd", help: "write the allocator's statistics of -p to " + statisticsDumpFile},
	{short: "-hsa", long: "--hookstandalone", help: "write textproto"},
	{short: "-os", long: "--offlineSymbolization", help: "turn offline_symbolization on; from 6.0, off"},
	{short: "-c", long: "--clockId", value: numberValue, help: "the Linux clock of the events"},
	{short: "-tm", long: "--traceMask", value: numberValue, help: "accepted and unused"},
	{short: "-d", long: "--duration", value: numberValue, help: "the duration, in seconds"},
	{short: "-fs", long: "--filterSize", value: numberValue, sets: "filter_size"},
	{short: "-sms", long: "--shareMemorySize", value: numberValue, sets: "smb_pages"},
	{short: "-msd", long: "--maxStackDepth", value: numberValue, sets: "max_stack_depth"},
	{short: "-spi", long: "--sampleInterval", value: numberValue, sets: "sample_interval"},
	{short: "-si", long: "--statisticsInterval", value: numberValue, sets: "statistics_interval"},
	{short: "-mfmi", long: "--mallocFreeMatchingInterval", value: numberValue, sets: "malloc_free_matching_interval"},
	{short: "-mfmc", long: "--mallocFreeMatchingCnt", value: numberValue, sets: "malloc_free_matching_cnt"},
	{short: "-jr", long: "--jsStackReport", value: numberValue, sets: "js_stack_report"},
	{short: "-mjsd", long: "--maxJsStackDepth", value: numberValue, sets: "max_js_stack_depth"},
	{short: "-fnapi", long: "--filterNapiName", value: "NAME", sets: "filter_napi_name"},
	{short: "-fn", long: "--fileName", value: "PATH", sets: "file_name"},
	{short: "-sf", long: "--save_file", sets: "save_file=true"},
	{short: "-sm", long: "--startupMode", sets: "startup_mode=true"},
	{short: "-mad", long: "--mallocDisable", sets: "malloc_disable=true"},
	{short: "-mmd", long: "--mmapDisable", sets: "mmap_disable=true"},
	{short: "-fsd", long: "--freeStackData", sets: "free_stack_report=true"},
	{short: "-musd", long: "--munmapStackData", sets: "munmap_stack_report=true"},
	{short: "-me", long: "--memtraceEnable", sets: "memtrace_enable=true"},
	{short: "-r", long: "--responseLibraryMode", sets: "response_library_mode=true"},
	{short: "-ae", long: "--asyncStackEnable", sets: "async_stack_enable=true"},
	{short: "-cc", long: "--callframeCompress", sets: "callframe_compress=true"},
	{short: "-df", long: "--dwarf", sets: "fp_unwind=false"},
	{short: "-b", long: "--disable_blocked", sets: "blocked=false"},
	{short: "-sc", long: "--disable_stringCompressed", sets: "string_compressed=false"},
	{short: "-ra", long: "--disable_recordAccurately", sets: "record_accurately=false"},
	{long: "--onlineSymbolization", sets: "offline_symbolization=false"},
	{long: "--socket", value: "PATH", help: "the service's control socket"},
}

// parse takes in the first flag, and returns the arguments after it and its values.
func (c *daemonClient) parse(args []string) (rest []string, err error) {
	name, rest := args[0], args[1:]
	i := slices.IndexFunc(clientFlags, func(f clientFlag) bool { return name != "" && (name == f.short || name == f.long) })
	if i < 0 {
		fmt.Println("error arg:", name)
		return nil, usagef("%q is not a flag; see native_daemon_client -h", name)
	}
	flag := clientFlags[i]
	count := 1
	switch flag.value {
	case "":
		return rest, c.apply(flag, name)
	case listValue:
		count = len(rest)
		if nextFlag := slices.IndexFunc(rest, func(arg string) bool { return strings.HasPrefix(arg, "-") }); nextFlag >= 0 {
			count = nextFlag
		}
	}
	if count == 0 || len(rest) == 0 {
		return nil, usagef("%s needs a value", name)
	}
	for _, value := range rest[:count] {
		if err := c.apply(flag, value); err != nil {
			return nil, usagef("%s: %w", name, err)
		}
	}
	return rest[count:], nil
}

// apply takes a flag's value. That of a switch is the spelling by which it was given.
func (c *daemonClient) apply(flag clientFlag, value string) error {
	number, notNumber := strconv.ParseInt(value, 10, 32)
	if notNumber != nil && (flag.value == numberValue || flag.short == "-pe") {
		return fmt.Errorf("%q is not a decimal number", value)
	}
	switch {
	case flag.sets != "" && flag.value == "":
		c.set(flag.sets)
	case flag.sets != "":
		c.set(flag.sets + "=" + value)
	}
	switch flag.long {
	case "--start":
		c.starts = true
	case "--stop":
		c.stops = true
	case "--pid":
		c.target.pid = int32(number)
	case "--processName":
		c.target.name = value
	case "--pidExtend":
		c.several = append(c.several, clientTarget{pid: int32(number)})
	case "--processNameExtend":
		c.several = append(c.several, clientTarget{name: value})
	case "--filePath":
		c.output = value
	case "--dumpData":
		c.output = dumpFile
	case "--printNmd":
		c.wantsStatistics = true
	case "--hookstandalone":
		c.format = configs.Textproto
	case "--socket":
		c.socket = value
	case "--traceMask":
		notef("the resource mask has no effect")
	case "--offlineSymbolization":
		release, _ := device.This.Release() // elsewhere it keeps its first meaning
		c.set(fmt.Sprint("offline_symbolization=", value == flag.long || release < configs.Release60))
	case "--clockId":
		clock, err := configs.ClockName(int(number))
		c.set("clock=" + clock)
		return err
	case "--duration":
		if number == 0 {
			return errors.New("a session needs a duration, in seconds")
		}
		c.set("duration=" + value + "s")
	}
	return nil
}

func printClientHelp() {
	fmt.Println("Usage: native_daemon_client -s|-k (-p PID | -pn NAME) [FLAG]...")
	for _, flag := range clientFlags {
		meaning := flag.help
		if flag.sets != "" {
			meaning = "sets " + flag.sets
		}
		fmt.Printf("  %-6s %-32s %s\n", flag.short, flag.long+" "+flag.value, meaning)
	}
}
