package main

import (
	"flag"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
)

var peerFolders = flag.String("peers", "", "folders, joined with ':', that have further programs: another heaptrack, or memray")

// installed returns each program of this name: the one on PATH, and those in the peers' folders.
func installed(name string) (paths []string) {
	candidates := []string{name}
	for _, folder := range filepath.SplitList(*peerFolders) {
		candidates = append(candidates, filepath.Join(folder, name))
	}
	for _, candidate := range candidates {
		path, err := exec.LookPath(candidate)
		if err == nil && !slices.Contains(paths, path) {
			paths = append(paths, path)
		}
	}
	return paths
}

// A heaptrack is one installed version of that profiler.
type heaptrack struct{ path, version string }

func heaptracks() (all []heaptrack) {
	for _, path := range installed("heaptrack") {
		version := strings.TrimPrefix(strings.TrimSpace(output(path, "--version")), "heaptrack ")
		all = append(all, heaptrack{path, version})
	}
	if len(all) == 0 {
		check(&exec.Error{Name: "heaptrack", Err: os.ErrNotExist})
	}
	return all
}

func (h heaptrack) record(argv ...string) []string {
	return append([]string{h.path, "-o", h.prefix()}, argv...)
}

func (h heaptrack) prefix() string { return "theirs-" + h.version }

// file returns what the last recording wrote, and its size.
func (h heaptrack) file() (string, float64) { return onlyFile(h.prefix() + ".*") }

func (h heaptrack) print(options ...string) []string {
	file, _ := h.file()
	return slices.Concat([]string{h.path + "_print"}, options, []string{file})
}

// cheapest returns the index of the runs that added least CPU.
func cheapest(all []costs, bare costs) int {
	best := 0
	for i, c := range all {
		if c.addedCPU(bare) < all[best].addedCPU(bare) {
			best = i
		}
	}
	return best
}
