package configs

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	"google.golang.org/protobuf/reflect/protoreflect"
)

// Target is the client that a config is resolved for.
type Target struct {
	Release Release // 0 is Newest
	Arch    string  // arm64 (also when empty), arm or amd64
	Native  bool    // our own client
	InApp   bool    // with Native: as OpenHarmony's hook, which is the same for every release
}

const (
	maxRingPages   = 1 << 18 // 1 GiB, which a 32-bit process can still map
	maxNativeDepth = 4096
)

// clocks is indexed by Linux clock id.
var clocks = []string{
	"realtime", "mono", "process_cputime_id", "thread_cputime_id", "mono_raw", "realtime_coarse",
	"mono_coarse", "boot", "realtime_alarm", "boot_alarm", "sgi_cycle", "tai",
}

// ClockName returns the config's word for a Linux clock id.
func ClockName(id int) (string, error) {
	if id < 0 || id >= len(clocks) {
		return "", fmt.Errorf("there is no clock %d", id)
	}
	return clocks[id], nil
}

// ClockID returns the Linux id of the clock that times the events.
func (c *Config) ClockID() int32 { return int32(max(0, slices.Index(clocks, c.Hook.Clock))) }

// introduced gives the first release of each field that 4.1 lacks.
var introduced = map[string]Release{
	"js_stack_report": Release500, "max_js_stack_depth": Release500, "filter_napi_name": Release500,
	"dump_nmd": Release60, "target_so_name": Release60,
	"restrace_tag": Release61, "async_stack_enable": Release61, "async_type": Release61,
}

// laterKeys are in the manuals of releases after the newest whose client is known. They are
// kept, so that a request which is written back for such a device still has them.
var laterKeys = []string{
	"unique_stack_table_size", "use_file_cache_mode", "file_cache_buffer_size", "allocator_sampling_enable",
	"native_orphansnapshots_enable", "nested_async_stack_enable", "filter_lib_list", "async_nesting_depth",
	"async_task_stack_depth", "arkui_mem_trace_enable", "discard_destroyed_traces",
}

// Resolve returns a copy of c with the defaults, clamps and implied settings of the
// target, each reported in Notes. A field that has no effect on the target is reported
// too, and keeps its value.
func (c *Config) Resolve(target Target) (*Config, error) {
	target.Release = cmp.Or(target.Release, Newest)
	target.Arch = cmp.Or(target.Arch, "arm64")
	if !slices.Contains([]string{"arm64", "arm", "amd64"}, target.Arch) {
		return nil, fmt.Errorf("unknown architecture %q; known are arm64, arm and amd64", target.Arch)
	}
	r := resolver{c.Clone(), target}
	if err := r.check(); err != nil {
		return nil, err
	}
	r.fillDefaults()
	r.imply()
	r.clamp()
	r.noteIneffective()
	return r.Config, nil
}

type resolver struct {
	*Config
	Target
}

func (r resolver) check() error {
	switch hook := r.Hook; {
	case hook.SmbPages < 0 || hook.SmbPages > maxRingPages:
		return fmt.Errorf("smb_pages is %d; it counts 4 KiB pages, from 1 to %d (1 GiB)", hook.SmbPages, maxRingPages)
	case hook.JsStackReport < 0 || hook.JsStackReport > 2:
		return fmt.Errorf("js_stack_report is %d; it must be 0, 1 or 2", hook.JsStackReport)
	case r.MaxFiles > 0 && r.MaxFileBytes == 0:
		return errors.New("max_files needs max_file_size")
	case r.InApp && len(r.Allocators) > 0:
		return errors.New("allocators need patching, which an app does not allow; it can report its pools with memtrace")
	case r.InApp:
		_, err := ResourceMask(hook.RestraceTag)
		return err
	}
	return nil
}

func (r resolver) fillDefaults() {
	hook := r.Hook
	// Nobody expects a stock daemon's defaults of our own client, so they are not worth a note there.
	if r.Native && !r.Has("smb_pages") {
		hook.SmbPages = cmp.Or(hook.SmbPages, defaultRingPages)
	} else if hook.SmbPages == 0 {
		r.change("smb_pages", int32(defaultRingPages), "the default")
	}
	if !r.Has("blocked") { // the stock daemon's false drops events, and nothing counts them
		hook.Blocked = true
	}
	if clock := strings.ToLower(hook.Clock); clock == "" || slices.Contains(clocks, clock) {
		hook.Clock = clock
	} else {
		r.change("clock", "realtime", fmt.Sprintf("the clocks are %s", strings.Join(clocks, ", ")))
	}
}

// change gives a field another value, and says why.
func (r resolver) change(key string, value any, why string) {
	message, field := r.Hook.ProtoReflect(), hookField(key)
	old := message.Get(field).Interface()
	switch {
	case old == value:
		return
	case r.Has(key) || message.Has(field):
		r.notef("%s is %v, not %v: %s", key, value, old, why)
	default:
		r.notef("%s is %v: %s", key, value, why)
	}
	message.Set(field, protoreflect.ValueOf(value))
}

func (r resolver) isSet(key string) bool { return r.Hook.ProtoReflect().Has(hookField(key)) }

// imply follows the stock daemon's order, since each step can feed the next.
func (r resolver) imply() {
	implies := func(cause string, keys ...string) {
		for _, key := range keys {
			if r.isSet(cause) {
				r.change(key, true, "implied by "+cause)
			}
		}
	}
	if !r.Native {
		if r.Arch == "arm" {
			r.change("fp_unwind", false, "32-bit arm has no frame-pointer walk")
			r.change("response_library_mode", false, "32-bit arm has no frame-pointer walk")
		}
		implies("response_library_mode", "fp_unwind")
	}
	implies("response_library_mode", "offline_symbolization")
	implies("offline_symbolization", "callframe_compress")
	if r.Release >= Release500 {
		if r.Hook.MallocFreeMatchingInterval > 0 {
			r.change("statistics_interval", uint32(0), "implied by malloc_free_matching_interval")
		}
		implies("malloc_free_matching_interval", "callframe_compress", "record_accurately")
		if r.Hook.ResponseLibraryMode {
			r.change("js_stack_report", int32(0), "implied by response_library_mode")
		}
		if (r.InApp || !r.Native && r.Hook.FpUnwind) && r.Hook.JsStackReport > 0 && r.Hook.MaxJsStackDepth == 0 {
			r.change("max_js_stack_depth", uint32(10), "implied by js_stack_report")
		}
	}
	implies("statistics_interval", "callframe_compress", "record_accurately")
	implies("callframe_compress", "string_compressed")
}

func (r resolver) clamp() {
	hook := r.Hook
	switch depth := hook.MaxStackDepth; {
	case r.Native:
		r.change("max_stack_depth", min(max(depth, 0), maxNativeDepth), fmt.Sprintf("the range is 1 to %d, or 0 for the default", maxNativeDepth))
	case depth < 5:
		r.change("max_stack_depth", int32(5), "the least allowed")
	case depth > 102 || depth > 100 && hook.FpUnwind:
		r.change("max_stack_depth", int32(100), "the most allowed")
	}
	if !r.Native {
		r.change("filter_size", min(hook.FilterSize, 65535), "the most allowed")
	}
	if !r.Native || r.InApp {
		r.change("max_js_stack_depth", min(hook.MaxJsStackDepth, 255), "the most allowed")
	}
	longestMatching := uint32(3600)
	if r.Release < Release500 {
		longestMatching = 2000
	}
	r.change("malloc_free_matching_interval", min(hook.MallocFreeMatchingInterval, longestMatching), "the most allowed")
	r.change("malloc_free_matching_cnt", min(hook.MallocFreeMatchingCnt, 1000), "the most allowed")
}

// ClearIneffective unsets the fields that Resolve reported as having no effect.
func (c *Config) ClearIneffective() {
	for _, key := range c.ineffective {
		c.Hook.ProtoReflect().Clear(hookField(key))
	}
}

func (r resolver) noteIneffective() {
	r.ineffective = nil
	for _, key := range hookKeys {
		if why := r.whyIneffective(key); r.isSet(key) && why != "" {
			r.notef("%s has no effect: %s", key, why)
			r.ineffective = append(r.ineffective, key)
		}
	}
	hook := r.Hook
	if hook.FilterSize < 0 {
		r.notef("filter_size is negative, so no malloc is recorded")
	}
	if hook.MallocDisable && hook.MmapDisable && !hook.MemtraceEnable {
		r.notef("malloc_disable and mmap_disable are both set, so nothing is recorded")
	}
	if hook.Pid < 0 || slices.ContainsFunc(hook.ExpandPids, func(pid int32) bool { return pid <= 0 }) {
		r.notef("a pid or expand_pids of 0 or less selects no process")
	}
}

// whyIneffective returns what keeps a field from acting, or "" if it acts.
func (r resolver) whyIneffective(key string) string {
	hook := r.Hook
	since, isNewer := introduced[key]
	switch {
	case slices.Contains(laterKeys, key):
		return fmt.Sprintf("it is for releases after %v, and nativehook does nothing with it", Newest)
	case r.Native && key == "fp_unwind":
		return "the native client always walks by unwind rules, which need no frame pointers"
	case r.Native && !r.InApp && isNewer && key != "target_so_name":
		return "it is for OpenHarmony's apps"
	case r.Release < since:
		return fmt.Sprintf("it came with %v, and the target is %v", since, r.Release)
	case r.InApp && key == "restrace_tag" && !hook.MemtraceEnable && r.Has("memtrace_enable"):
		return "it needs memtrace_enable"
	case since == Release61 && (!r.InApp || key != "restrace_tag"):
		return "nativehook does not pass it to the client"
	case key == "malloc_free_matching_cnt":
		return "no release uses it"
	case key == "malloc_free_matching_interval" && r.Release < Release500:
		return "4.1 does not use it"
	case key == "malloc_free_matching_interval" && hook.SaveFile:
		return "nothing is matched with save_file"
	case key == "file_name" && !hook.SaveFile:
		return "it needs save_file"
	case key == "startup_mode" && hook.ProcessName == "":
		return "it needs process_name"
	case since == Release500 && key != "js_stack_report" && hook.JsStackReport == 0:
		return "it needs js_stack_report"
	case since == Release500 && !hook.FpUnwind && !r.InApp:
		return "without fp_unwind, ArkTS frames need the device's libark_jsruntime.so, which nativehook cannot call"
	case key == "filter_napi_name" && len(hook.FilterNapiName) > 63:
		return "the client takes at most 63 bytes"
	case key == "target_so_name" && !r.Native && strings.ContainsAny(hook.TargetSoName, "\"'\n"):
		return "it holds a quote or a newline"
	case key == "target_so_name" && !r.Native && !hook.FpUnwind:
		return "it needs fp_unwind"
	}
	return ""
}
