// Package procfs reads what /proc says about a process.
package procfs

import (
	"bytes"
	"fmt"
	"os"
	"strconv"
	"strings"
)

// Path returns the path of a file in a process's directory.
func Path(pid int, name string) string { return fmt.Sprintf("/proc/%d/%s", pid, name) }

// A StatusFile is the text of a process's status file, which is empty if it has gone.
type StatusFile string

// ReadStatus reads it once, for several of its lines.
func ReadStatus(pid int) StatusFile {
	text, _ := os.ReadFile(Path(pid, "status"))
	return StatusFile(text)
}

// Words returns those of one line, or nil.
func (s StatusFile) Words(key string) []string {
	for line := range strings.Lines(string(s)) {
		if rest, found := strings.CutPrefix(line, key+":"); found {
			return strings.Fields(rest)
		}
	}
	return nil
}

// Numbers returns the decimal numbers on one line.
func (s StatusFile) Numbers(key string) []int {
	var numbers []int
	for _, word := range s.Words(key) {
		if n, err := strconv.Atoi(word); err == nil {
			numbers = append(numbers, n)
		}
	}
	return numbers
}

// Bytes returns a size that the file gives in kB, or 0.
func (s StatusFile) Bytes(key string) uint64 { return uint64(append(s.Numbers(key), 0)[0]) << 10 }

// Stat returns the fields of a process's stat file. Their indexes are the numbers in proc_pid_stat(5); the first three are empty.
func Stat(pid int) []string {
	text, _ := os.ReadFile(Path(pid, "stat"))
	afterName := text[bytes.LastIndexByte(text, ')')+1:]
	return append(make([]string, 3), strings.Fields(string(afterName))...)
}

// ZombieStatus returns what waiting for a process would give, if it has ended and nobody has waited yet.
func ZombieStatus(pid int) (status uint32, isZombie bool) {
	const state, exitCode = 3, 52
	fields := Stat(pid)
	if len(fields) <= exitCode || fields[state] != "Z" {
		return 0, false
	}
	number, err := strconv.ParseUint(fields[exitCode], 10, 32)
	return uint32(number), err == nil
}

// Status returns the words of one line of the status file, or nil.
func Status(pid int, key string) []string { return ReadStatus(pid).Words(key) }

// Numbers returns the decimal numbers on one line of the status file.
func Numbers(pid int, key string) []int { return ReadStatus(pid).Numbers(key) }

// Comm returns the kernel's name for a process, or "".
func Comm(pid int) string {
	text, _ := os.ReadFile(Path(pid, "comm"))
	return strings.TrimSuffix(string(text), "\n")
}

// Command returns a process's arguments, or nil if it has gone.
func Command(pid int) [][]byte {
	text, _ := os.ReadFile(Path(WithMemory(pid), "cmdline"))
	if len(text) == 0 {
		return nil
	}
	return bytes.Split(bytes.TrimRight(text, "\x00"), []byte{0})
}

// Name returns the last path part of a process's first argument, or "".
func Name(pid int) string {
	command := Command(pid)
	if command == nil {
		return ""
	}
	// A title, such as "redis-server unixsocket:/run/redis.sock", may end in a path that is not the program's.
	firstWord, _, isTitle := strings.Cut(string(command[0]), " ")
	program := lastPart(strings.TrimSuffix(firstWord, ":"))
	if isTitle {
		comm := Comm(pid)
		if comm != "" && strings.HasPrefix(program, strings.TrimSpace(comm)) {
			return program
		}
	}
	return lastPart(string(command[0]))
}

func lastPart(path string) string { return path[strings.LastIndexByte(path, '/')+1:] }

// Resident returns a process's resident size in bytes, or 0.
func Resident(pid int) uint64 {
	if bytes := residentOf(pid); bytes != 0 {
		return bytes
	}
	return residentOf(WithMemory(pid))
}

func residentOf(id int) uint64 {
	text, _ := os.ReadFile(Path(id, "statm"))
	var size, pages uint64
	_, _ = fmt.Sscan(string(text), &size, &pages)
	return pages * uint64(os.Getpagesize())
}

// IsDescendant reports whether pid is a child of ancestor, or a child's child, and so on.
func IsDescendant(pid, ancestor int) bool {
	for pid > 0 && pid != ancestor {
		parent := Numbers(pid, "PPid")
		if parent == nil {
			return false
		}
		pid = parent[0]
	}
	return pid == ancestor
}

// IDs returns the numbers in a directory such as /proc or /proc/PID/task.
func IDs(dir string) []int {
	entries, _ := os.ReadDir(dir)
	var ids []int
	for _, entry := range entries {
		if id, err := strconv.Atoi(entry.Name()); err == nil {
			ids = append(ids, id)
		}
	}
	return ids
}

// InOtherPIDNamespace reports whether a process knows itself by another pid than we do.
func InOtherPIDNamespace(pid int) bool {
	return len(Numbers(pid, "NSpid")) > len(Numbers(os.Getpid(), "NSpid"))
}

// InnerPID returns a process's number in its own pid namespace.
func InnerPID(pid int) int {
	numbers := Numbers(pid, "NStgid")
	if len(numbers) == 0 {
		return pid
	}
	return numbers[len(numbers)-1]
}

// InnerTID returns a thread's number in its own pid namespace, or 0 if it has ended.
func InnerTID(tid int) uint32 {
	numbers := Numbers(tid, "NSpid")
	if len(numbers) == 0 {
		return 0
	}
	return uint32(numbers[len(numbers)-1])
}
