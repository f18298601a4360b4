package e2e

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"nativehook/internal/testing/testkit"
)

func TestChildrenAreRecordedApart(t *testing.T) {
	t.Parallel()
	program := buildProgram(t, "lifetime.c")
	wrapper := filepath.Join(t.TempDir(), "wrapper")
	if err := os.WriteFile(wrapper, []byte("#!/bin/sh\n\"$1\" after_exec\nexec \"$1\" after_exec\n"), 0o700); err != nil {
		t.Fatal(err)
	}
	for name, tc := range map[string]struct {
		argv      []string
		want      map[string]blocks
		processes int
	}{
		"fork while a thread allocates": {[]string{program, "forks"}, map[string]blocks{"in_parent": {2, 200, 200}, "in_child": {20, 4000, 4000}}, 21},
		"clone without handlers":        {[]string{program, "raw_forks"}, map[string]blocks{"in_parent": {2, 200, 200}, "in_child": {1, 200, 200}}, 2},
		"vfork, posix_spawn and exec":   {[]string{program, "spawns"}, map[string]blocks{"in_parent": {2, 200, 200}, "after_exec": {3, 900, 900}}, 4},
		"daemonizing":                   {[]string{program, "daemonizes"}, map[string]blocks{"in_parent": {1, 100, 100}, "in_child": {1, 200, 200}}, 2},
		"a wrapper script":              {[]string{wrapper, program}, map[string]blocks{"after_exec": {2, 600, 600}}, 3},
	} {
		for _, options := range [][]string{nil, {"--events"}, {"--set", "offline_symbolization=true"}} {
			t.Run(name, func(t *testing.T) {
				report, _ := recordAsBare(t, options, tc.argv...)
				report.expectSound(t)
				report.expectThrough(t, tc.want)
				if len(report.Processes) < tc.processes {
					t.Errorf("%d processes, want at least %d", len(report.Processes), tc.processes)
				}
				for _, child := range report.stacksThrough("malloc", "in_child") {
					if child.Allocations != 1 || child.PID == report.stacksThrough("malloc", "in_parent")[0].PID {
						t.Errorf("a child's stack is %+v", child)
					}
				}
			})
		}
	}
}

func TestProgramThatClosesDescriptorsAndDropsPrivileges(t *testing.T) {
	report, _ := recordAsBare(t, nil, buildProgram(t, "lifetime.c"), "closes_descriptors", filepath.Join(t.TempDir(), "own"))
	report.expectSound(t)
	report.expectThrough(t, map[string]blocks{"in_parent": {100001, 10000100, 10000100}})
	if len(report.Processes) != 2 || report.Processes[1].Totals.LeakedBytes != 200 {
		t.Errorf("processes: %+v", report.Processes)
	}
}

func TestChildThatGoesOnAsAnotherUser(t *testing.T) {
	testkit.Need(t, "setpriv")
	testkit.NeedRoot(t)
	report, _ := recordAsBare(t, nil, "XDG_CACHE_HOME=", "TMPDIR=", "setpriv", "--reuid=65534", "--regid=65534", "--clear-groups", "sort", "/etc/passwd")
	if last := report.Processes[len(report.Processes)-1]; last.Name != "sort" || last.Totals.Allocations == 0 || report.completeShare() < 1 {
		t.Errorf("processes: %+v", report.Processes)
	}
}

func TestProcessesAreListedInTheOrderOfTheirStart(t *testing.T) {
	report, _ := recordAsBare(t, nil, "env", "nice", "env", "nice", "env", "nice", "sort", "/dev/null")
	var names []string
	for _, process := range report.Processes {
		names = append(names, process.Name)
	}
	if got, want := strings.Join(names, " "), "env nice env nice env nice sort"; got != want {
		t.Errorf("got %s, want %s", got, want)
	}
}

func TestBeforeMainAndAfterExit(t *testing.T) {
	report, _ := recordAsBare(t, []string{"--check-walks"}, buildProgram(t, "lifetime.c"), "edges")
	report.expectSound(t)
	report.expectThrough(t, map[string]blocks{
		"before_libc": {1, 11, 0}, "before_main": {1, 12, 12}, "at_thread_exit": {3, 39, 39}, "at_exit": {1, 14, 14}, "for_later": {1, 15, 0},
	})
}

func TestLibrariesThatShareAnAddressOrAPath(t *testing.T) {
	t.Parallel()
	for _, compiler := range []string{"cc", "musl-gcc"} {
		t.Run(compiler, func(t *testing.T) {
			// The two have their calls at the same offsets, and frames of different sizes.
			program := buildProgramWith(t, compiler, "lifetime.c")
			one := buildProgramWith(t, compiler, "plugin.c", "-shared", "-fPIC", "-DNAME=plugin_one", "-DFRAME_BYTES=16")
			two := buildProgramWith(t, compiler, "plugin.c", "-shared", "-fPIC", "-DNAME=plugin_two", "-DFRAME_BYTES=96")
			scenarios := map[uint64][]string{10: {"reloads", one, two}}
			if compiler == "cc" { // musl never unloads
				scenarios[1] = []string{"replaces", one, two, filepath.Join(t.TempDir(), "a plugin.so")}
			}
			for rounds, args := range scenarios {
				for _, options := range [][]string{nil, {"--check-walks"}, {"--set", "offline_symbolization=true"}} {
					report, _ := recordAsBare(t, options, append([]string{program}, args...)...)
					report.expectSound(t)
					for i, function := range []string{"plugin_one", "plugin_two"} {
						stacks := slices.DeleteFunc(report.stacksThrough("malloc", function), func(s heapStack) bool {
							return s.Frames[0].Function != function || !slices.Contains(s.functions(), "main")
						})
						if got := sumStacks(stacks); got.Allocations != 500*rounds || got.Bytes != 500*rounds*uint64(1000+i) {
							t.Errorf("%s %v: %s has %+v", args[0], options, function, got)
						}
					}
				}
			}
		})
	}
}
