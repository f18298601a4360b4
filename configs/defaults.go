package configs

import "cmp"

// This file has every default of a recording. A config file means what it means to the stock
// daemon, so it gets few. Without one, the settings are those that answer most questions:
// exact, with whole stacks, and with statistics for each of them.

const (
	// defaultRingPages is for a config file. It is the stock tools' usual size.
	defaultRingPages = 16384

	// A ring this small stays in the processor's last cache. In a smaller one, threads
	// that take turns spend more of each turn warming their own.
	nativeRingPages = 1024
	nativeDepth     = 1024

	// A record may fill a quarter of the ring, so this takes stacks of up to 4 MiB.
	stockRingPages = 4096
	stockDepth     = 100
	// Below this, copied stacks of a quite ordinary depth no longer fit.
	smallRingPages = 256

	// An app that is left under test must not fill the disk.
	appFileBytes = 64 << 20
	appFiles     = 4
)

// PreferExactTotals sets what a recording with no config file leaves unsaid. It reports whether
// the length of the intervals is left to the recorder, which widens them as a process ages.
func (c *Config) PreferExactTotals() (wideningIntervals bool) {
	hook := c.Hook
	if !c.Has("callframe_compress") && !c.Has("string_compressed") {
		hook.CallframeCompress = true
	}
	if hook.CallframeCompress {
		c.turnOnUnlessGiven("string_compressed", &hook.StringCompressed)
	}
	c.turnOnUnlessGiven("record_accurately", &hook.RecordAccurately)
	if c.Has("statistics_interval") || hook.MallocFreeMatchingInterval > 0 {
		return false
	}
	hook.StatisticsInterval = 1
	return true
}

// DaemonClientDefaults returns those of OpenHarmony's native_daemon_client, as assignments.
func DaemonClientDefaults(responseLibraryMode bool) []string {
	ring := "smb_pages=16384"
	if responseLibraryMode {
		ring = "smb_pages=4096"
	}
	return []string{
		ring, "duration=20s", "max_stack_depth=30", "statistics_interval=0", "memtrace_enable=false",
		"string_compressed=true", "fp_unwind=true", "blocked=true", "record_accurately=true", "offline_symbolization=true", "callframe_compress=true",
	}
}

// LimitDiskUse sets the bounds of a recording that nobody watches, unless the config has its own.
func (c *Config) LimitDiskUse() {
	if !c.Has("max_file_size") {
		c.MaxFileBytes = appFileBytes
	}
	if !c.Has("max_files") && c.MaxFileBytes != 0 {
		c.MaxFiles = appFiles
	}
}

// ResolveForRecording is Resolve, with the defaults of the target's client.
func (c *Config) ResolveForRecording(target Target, fromFile bool) (*Config, error) {
	if target.Native {
		return c.resolveForNative(target, fromFile)
	}
	return c.resolveForStock(target, fromFile)
}

func (c *Config) resolveForNative(target Target, fromFile bool) (*Config, error) {
	resolved, err := c.Resolve(target)
	if err != nil {
		return nil, err
	}
	hook := resolved.Hook
	if !fromFile && !c.Has("smb_pages") {
		hook.SmbPages = nativeRingPages
	}
	hook.MaxStackDepth = cmp.Or(hook.MaxStackDepth, nativeDepth)
	c.turnOnUnlessGiven("memtrace_enable", &hook.MemtraceEnable)
	return resolved, nil
}

func (c *Config) resolveForStock(target Target, fromFile bool) (*Config, error) {
	c = c.Clone()
	if !fromFile {
		if !c.Has("max_stack_depth") {
			c.Hook.MaxStackDepth = stockDepth
		}
		c.Hook.SmbPages = cmp.Or(c.Hook.SmbPages, stockRingPages)
		c.turnOnUnlessGiven("memtrace_enable", &c.Hook.MemtraceEnable)
		if target.Arch == "amd64" { // where the client cannot copy a stack
			c.turnOnUnlessGiven("fp_unwind", &c.Hook.FpUnwind)
		}
	}
	resolved, err := c.Resolve(target)
	if err != nil {
		return nil, err
	}
	if hook := resolved.Hook; !hook.FpUnwind && hook.SmbPages < smallRingPages {
		resolved.notef("smb_pages is small for copies of the stack: one above %d KiB can be lost, or stall its thread", hook.SmbPages)
	}
	return resolved, nil
}

func (c *Config) turnOnUnlessGiven(key string, setting *bool) {
	if !c.Has(key) {
		*setting = true
	}
}
