package family

import (
	"bytes"
	"cmp"
	"os"
	"slices"

	"nativehook/internal/linux/procfs"
)

// A scanner looks through /proc for the descendants that nobody has announced.
type scanner struct {
	roots []int
	seen  map[int]*sighting // by pid, at the latest scan
}

type sighting struct {
	isDescendant bool
	program      string // its executable
	scans        int    // in how many it has had that
}

// addRoot leaves out the processes that exist already, such as the older children of an attached one.
func (s *scanner) addRoot(pid int) {
	if s.seen == nil {
		s.seen = map[int]*sighting{}
		for _, older := range procfs.IDs("/proc") {
			s.seen[older] = new(sighting)
		}
	}
	s.roots = append(s.roots, pid)
}

func (s *scanner) descends(pid int) bool {
	parent := procfs.Numbers(pid, "PPid")
	if len(parent) == 0 || parent[0] <= 1 && !slices.Contains(s.roots, parent[0]) {
		return false
	}
	if slices.Contains(s.roots, parent[0]) {
		return true
	}
	if known := s.seen[parent[0]]; known != nil {
		return known.isDescendant
	}
	return s.descends(parent[0])
}

// settled returns the descendants that have now run one program for two scans. Each comes once for each program.
func (s *scanner) settled() (pids []int) {
	if s.seen == nil {
		return nil
	}
	seen := make(map[int]*sighting, len(s.seen))
	for _, pid := range procfs.IDs("/proc") {
		process := s.seen[pid]
		if process == nil {
			process = &sighting{isDescendant: s.descends(pid)}
		}
		seen[pid] = process
		if !process.isDescendant {
			continue
		}
		program, _ := os.Readlink(procfs.Path(pid, "exe")) // a setuid one hides it
		if program != process.program {
			process.program, process.scans = program, 0
		}
		process.scans++
		if process.scans == 2 {
			pids = append(pids, pid)
		}
	}
	s.seen = seen
	return pids
}

// listFound lists the descendants that have no client mapped, and are not accounted for.
func (w *Watcher) listFound() {
	for _, pid := range w.scanner.settled() {
		// One that hides its maps may be a recorded child that is not dumpable. If it is setuid, its exec was announced.
		maps, _ := procfs.MapsText(pid)
		if len(maps) == 0 || hasClient(maps) {
			continue
		}
		w.readBoards() // it may have been announced just now
		if w.isAccountedFor(pid) {
			continue
		}
		environment, _ := os.ReadFile(procfs.Path(pid, "environ"))
		hasVariables := bytes.Contains(environment, []byte("LD_PRELOAD=")) && bytes.Contains(environment, []byte("NATIVEHOOK_SOCKET="))
		reason := w.reasonFor(procfs.Path(pid, "exe"), !hasVariables)
		w.list(pid, procfs.Command(pid), cmp.Or(reason, "it has not loaded the client"))
	}
}

func hasClient(maps []byte) bool {
	return bytes.Contains(maps, []byte("libnativehook-")) || bytes.Contains(maps, []byte("/memfd:nativehook"))
}

func (w *Watcher) isAccountedFor(pid int) bool {
	return slices.ContainsFunc(lookAt(pid).known, func(known int) bool { return w.expected[known] != nil || !w.listedAt[known].IsZero() })
}
