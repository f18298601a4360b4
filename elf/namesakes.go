package elf

import (
	"cmp"
	goelf "debug/elf"
	"regexp"
	"strings"
)

// A namesake is a file below the symbol directories that has a module's name.
type namesake struct {
	path, id string
	machine  goelf.Machine
}

// abiFolder finds the folder in which an app keeps the libraries of one architecture.
var abiFolder = regexp.MustCompile(`\blibs?/([\w-]+)/[^/]+$`)

var machinesByABI = map[string]goelf.Machine{
	"arm64": goelf.EM_AARCH64, "arm64-v8a": goelf.EM_AARCH64,
	"arm": goelf.EM_ARM, "armeabi": goelf.EM_ARM, "armeabi-v7a": goelf.EM_ARM,
	"x86_64": goelf.EM_X86_64,
}

// onlyBuildNamed returns a file for a module that has no build id, if just one build can be meant.
// A project's output has several copies of each library, and one build for each architecture.
func (s *Finder) onlyBuildNamed(module string) []string {
	var machine goelf.Machine
	if abi := abiFolder.FindStringSubmatch(module); abi != nil {
		machine = machinesByABI[abi[1]]
	}
	var builds []string // a path for each
	seen := map[string]bool{}
	for _, file := range s.byName[baseName(module)] {
		build := cmp.Or(file.id, file.path)
		if !seen[build] && (machine == goelf.EM_NONE || file.machine == machine) {
			seen[build] = true
			builds = append(builds, file.path)
		}
	}
	if len(builds) > 1 {
		s.opts.warnf("the recording has no build id for %s, and there are %d builds of it, such as %s; give --symbols the folder of the one that ran",
			module, len(builds), strings.Join(builds[:2], " and "))
		return nil
	}
	return builds
}
