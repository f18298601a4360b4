// Package cgroup reads a process's memory control group, in version 1 or 2.
package cgroup

import (
	"math"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"nativehook/internal/linux/procfs"
)

// A Group is a memory control group. One that cannot be read has no limit and no kills.
type Group struct {
	// dirs are its own and those above it. Inside a container, only the last may exist.
	dirs                  []string
	limitFile, eventsFile string
}

// Of returns the group that a process is in now.
func Of(pid int) Group {
	text, _ := os.ReadFile(procfs.Path(pid, "cgroup")) // without it, only the root is looked at
	return parse(string(text), "/sys/fs/cgroup")
}

// parse reads lines of the form ID:CONTROLLERS:PATH. Where both versions are mounted, memory is version 1's.
func parse(text, mount string) Group {
	g := Group{limitFile: "memory.max", eventsFile: "memory.events"}
	path := "/"
	for line := range strings.Lines(text) {
		fields := strings.SplitN(strings.TrimSpace(line), ":", 3)
		if len(fields) < 3 {
			continue
		}
		if slices.Contains(strings.Split(fields[1], ","), "memory") {
			g = Group{limitFile: "memory.limit_in_bytes", eventsFile: "memory.oom_control"}
			mount, path = filepath.Join(mount, "memory"), fields[2]
			break
		}
		if fields[0] == "0" {
			path = fields[2]
		}
	}
	for path = filepath.Clean("/" + path); path != "/"; path = filepath.Dir(path) {
		g.dirs = append(g.dirs, filepath.Join(mount, path))
	}
	g.dirs = append(g.dirs, mount)
	return g
}

// Limit returns the lowest limit on memory of the group and those above it.
func (g Group) Limit() uint64 {
	lowest := uint64(math.MaxUint64)
	for _, dir := range g.dirs {
		text, _ := os.ReadFile(filepath.Join(dir, g.limitFile))
		if limit, err := strconv.ParseUint(strings.TrimSpace(string(text)), 10, 64); err == nil {
			lowest = min(lowest, limit)
		}
	}
	return lowest
}

// Kills returns how many of the group's processes the kernel has killed for lack of memory.
func (g Group) Kills() uint64 {
	for _, dir := range g.dirs {
		text, _ := os.ReadFile(filepath.Join(dir, g.eventsFile))
		words := strings.Fields(string(text))
		if i := slices.Index(words, "oom_kill"); i >= 0 && i+1 < len(words) {
			count, _ := strconv.ParseUint(words[i+1], 10, 64) // the kernel writes a number
			return count
		}
	}
	return 0
}
