package scripts

import (
	"os"
	"time"

	"nativehook/daemon/internal/subject"
	"nativehook/internal/coverage"
	"nativehook/internal/formats/perfmap"
	"nativehook/internal/frames"
	"nativehook/internal/linux/procfs"
)

// PerfMaps says where a process's generated code is named. It takes each ancestor that runs
// the same program for one that the process was forked from.
func PerfMaps(s *subject.Subject) (where frames.PerfMaps) {
	const mostAncestors = 4
	if s.Info.Attached == "launch" {
		where.NotBefore = s.SessionBegan.Add(-time.Second) // a file's time comes from a coarser clock
	}
	pid := s.PID
	program, _ := os.Readlink(procfs.Path(pid, "exe"))
	where.Paths = []string{perfmap.Path(procfs.InnerPID(pid))}
	mayBeForked := s.Coverage().Has(coverage.Inherited, coverage.Earlier)
	for mayBeForked && len(where.Paths) <= mostAncestors {
		parent := procfs.Numbers(pid, "PPid")
		if len(parent) == 0 {
			break
		}
		pid = parent[0]
		if theirs, err := os.Readlink(procfs.Path(pid, "exe")); err != nil || theirs != program {
			break
		}
		where.Paths = append(where.Paths, perfmap.Path(procfs.InnerPID(pid)))
	}
	return where
}
