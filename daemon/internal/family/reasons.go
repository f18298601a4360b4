package family

import (
	"cmp"
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strings"

	"nativehook/hook"
	"nativehook/internal/linux/libraries"
	"nativehook/internal/linux/procfs"
)

// This file says why a program has no client. By now it has often ended, so its file is all that is left to ask.

const (
	changedEnvironment = "its environment has lost LD_PRELOAD or NATIVEHOOK_SOCKET"
	afterAttach        = "an attach follows forked children, but not the programs that they run"
)

// evidentReason returns "" for a program that should be able to connect.
func (w *Watcher) evidentReason(e *expectation) string {
	if !e.isExamined {
		e.isExamined = true
		e.reason = w.reasonFor(e.file(), e.WithoutClient)
	}
	return e.reason
}

func (w *Watcher) reasonFor(file string, isWithoutClient bool) string {
	if w.options.IsAttached { // then the path is not to be opened with our rights
		return afterAttach
	}
	arch, err := libraries.PreloadableArch(file)
	if refusal, isRefusal := errors.AsType[*libraries.Refusal](err); isRefusal {
		return refusal.Phrase
	}
	switch {
	case isWithoutClient:
		return changedEnvironment
	case err == nil && arch != runtime.GOARCH:
		return "another architecture"
	}
	return ""
}

// file guesses where the program is: a search uses our PATH, which is usually its parent's too.
func (e *expectation) file() string {
	if len(e.Command) == 0 {
		return ""
	}
	path := string(e.Command[0])
	if !strings.Contains(path, "/") {
		found, _ := exec.LookPath(path)
		path = cmp.Or(found, path)
	}
	if filepath.IsAbs(path) {
		return path
	}
	return filepath.Join(e.dir, path)
}

// workingDirOf is "" for our own, which is the best guess once both processes have gone.
func workingDirOf(notice hook.Notice) string {
	if len(notice.Command) == 0 || filepath.IsAbs(string(notice.Command[0])) {
		return ""
	}
	for _, pid := range []int{notice.PID, notice.Poster} {
		if dir, err := os.Readlink(procfs.Path(pid, "cwd")); err == nil {
			return dir
		}
	}
	return ""
}

func commandOfFork(notice hook.Notice) [][]byte {
	if command := procfs.Command(notice.PID); command != nil {
		return command
	}
	return procfs.Command(notice.Poster)
}

// onlyAsksLoader reports that the loader is run for an answer, as by ldd, and starts no program.
func onlyAsksLoader(command [][]byte) bool {
	questions := []string{"--version", "--verify", "--list", "--help", "--list-tunables", "--list-diagnostics"}
	return len(command) > 1 && libraries.IsLoader(string(command[0])) && slices.Contains(questions, string(command[1]))
}
