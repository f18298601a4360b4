package perfdata

import (
	"fmt"
	"path/filepath"

	"nativehook/internal/formats/perfmap"
	"nativehook/internal/mapped"
	"nativehook/internal/profile"
	"nativehook/unwind"
)

// generatedEntry looks an address up in a process's perf map. The map has no times, so the last line for an address counts.
func (a *analysis) generatedEntry(pid uint32, address uint64) (perfmap.Entry, bool) {
	if a.perfMaps == nil {
		a.perfMaps = map[uint32]*perfmap.Map{}
	}
	if a.perfMaps[pid] == nil {
		a.perfMaps[pid] = a.readPerfMap(int(pid))
	}
	return a.perfMaps[pid].Find(address)
}

// readPerfMap looks in the folders of symbols first, for a recording from another machine.
func (a *analysis) readPerfMap(pid int) *perfmap.Map {
	var paths []string
	for _, dir := range a.binaries.opts.SymbolDirs {
		paths = append(paths, filepath.Join(dir, filepath.Base(perfmap.Path(pid))))
	}
	if a.binaries.sameKernel {
		paths = append(paths, perfmap.Path(pid))
	}
	m := new(perfmap.Map)
	for _, path := range paths {
		file, err := mapped.Open(path)
		if err != nil {
			continue
		}
		defer file.Close()
		if _, err := m.Update(file); err != nil {
			a.binaries.opts.Warn(fmt.Sprintf("%s is read only in part: %v", path, err))
		}
		break
	}
	return m
}

func (a *analysis) fixedFramesIn(pid uint32) func(pc uint64) unwind.FixedFrame {
	return func(pc uint64) unwind.FixedFrame {
		entry, found := a.generatedEntry(pid, pc)
		if !found {
			return unwind.FixedFrame{}
		}
		return entry.FixedFrame(pc)
	}
}

// nameGenerated gives a frame in no file its name from the perf map, if that has one.
func (a *analysis) nameGenerated(frame profile.Frame, pid uint32, site uint64) profile.Frame {
	entry, found := a.generatedEntry(pid, site)
	if !found {
		return frame
	}
	function := entry.Function()
	frame.Function = function.Name
	if function.Position != "" {
		frame.Kind = profile.Script
		frame.Address = 0
		frame.Module = a.profile.Module(profile.Module{Path: function.Position})
	}
	return frame
}
