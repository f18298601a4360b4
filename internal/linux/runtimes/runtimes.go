// Package runtimes knows the script runtimes whose frames can be shown: what turns
// those on, which files are each runtime's, and what it leaves behind.
package runtimes

import (
	"fmt"
	"os"
	"path"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"nativehook/internal/formats/perfmap"
)

// settings are added to what the user has set. A JVM that lacks one of its options still starts.
// It keeps its old compiled code, since only what is there at its exit gets a name.
var settings = []struct{ variable, value, asksForMap string }{
	{"PYTHONPERFSUPPORT", "1", "1"},
	{"NODE_OPTIONS", "--perf-basic-prof --interpreted-frames-native-stack", "--perf-basic-prof"},
	{"JAVA_TOOL_OPTIONS", "-XX:+IgnoreUnrecognizedVMOptions -XX:+PreserveFramePointer -XX:-MethodFlushing -XX:+UnlockDiagnosticVMOptions -XX:+DumpPerfMapAtExit", "+DumpPerfMapAtExit"},
}

// WithScriptFrames returns an environment in which each runtime keeps frame pointers and writes its perf map.
func WithScriptFrames(environment []string) []string {
	environment = slices.Clone(environment)
	for _, s := range settings {
		prefix := s.variable + "="
		i := slices.IndexFunc(environment, func(variable string) bool { return strings.HasPrefix(variable, prefix) })
		switch {
		case i < 0:
			environment = append(environment, prefix+s.value)
		case strings.HasPrefix(s.value, "-"): // a list of options
			environment[i] += " " + s.value
		default:
			environment[i] = prefix + s.value
		}
	}
	return environment
}

// userWantsMaps reports whether our own environment asks for perf maps, which are then the user's to keep.
func userWantsMaps() bool {
	for _, s := range settings {
		if strings.Contains(os.Getenv(s.variable), s.asksForMap) {
			return true
		}
	}
	return false
}

// A Runtime is a kind of interpreter or virtual machine.
type Runtime struct {
	Name  string // "" for a file of none
	minor int    // of Python 3; 0 if it is not known
}

var (
	pythonFile = regexp.MustCompile(`^(?:lib)?python(?:3(?:\.(\d+)[dmt]*)?)?(?:\.so.*)?$`)
	nodeFile   = regexp.MustCompile(`^(?:node|nodejs|libnode\.so.*)$`)
)

// Of returns the runtime whose interpreter a file is.
func Of(file string) Runtime {
	name := path.Base(file)
	if match := pythonFile.FindStringSubmatch(name); match != nil {
		minor, _ := strconv.Atoi(match[1])
		return Runtime{"Python", minor}
	}
	switch {
	case nodeFile.MatchString(name):
		return Runtime{Name: "JavaScript"}
	case name == "libjvm.so":
		return Runtime{Name: "Java"}
	}
	return Runtime{}
}

// Advice says what a reader should know about the runtime's frames, or "".
func (r Runtime) Advice(askedForFrames, hasMap bool) string {
	const firstWithTrampolines = 12
	switch {
	case r.Name == "Java" && hasMap:
		return "the JVM names only the methods that are compiled when it exits; an interpreted one shows as Interpreter"
	case r.Name == "" || hasMap:
		return ""
	case r.minor != 0 && r.minor < firstWithTrampolines:
		return fmt.Sprintf("to see Python functions in the stacks, use Python 3.12 or later with `record --script-frames`; this is 3.%d", r.minor)
	case askedForFrames:
		return fmt.Sprintf("a %s runtime wrote no perf map, so its functions have no names; it may ignore its environment, or have been killed", r.Name)
	}
	return fmt.Sprintf("to see %s functions in the stacks, start the program with `record --script-frames`", r.Name)
}

// Files are those that a runtime can be asked to write.
type Files struct{ Map, Log bool }

var (
	asksForMap = regexp.MustCompile(`^--perf[-_]basic[-_]prof|\+DumpPerfMapAtExit$|^(-X)?perf$`)
	asksForLog = regexp.MustCompile(`^--(prof|ll[-_]prof|log|trace[-_](ic|maps))`)
)

// AskedFor returns the files that the user, and not we, asked a process for. environment is the text of its environ file.
func AskedFor(command [][]byte, environment []byte) (asked Files) {
	asked.Map = userWantsMaps()
	var options []string
	for _, word := range command {
		options = append(options, string(word))
	}
	for variable := range strings.SplitSeq(string(environment), "\x00") {
		for _, s := range settings {
			if value, isOurs := strings.CutPrefix(variable, s.variable+"="); isOurs {
				options = append(options, strings.Fields(strings.Replace(value, s.value, "", 1))...)
			}
		}
	}
	asked.Map = asked.Map || slices.ContainsFunc(options, asksForMap.MatchString)
	asked.Log = slices.ContainsFunc(options, asksForLog.MatchString)
	return asked
}

// Leftovers returns the files that a process may have made only for us: its perf map, and
// the logs that V8 then opens in the working directory. pid is as the process knows it.
func Leftovers(pid int, workingDir string, asked Files) (files []string) {
	if !asked.Map {
		files = append(files, perfmap.Path(pid))
	}
	if asked.Log {
		return files
	}
	isLog := regexp.MustCompile(fmt.Sprintf(`^isolate-0x[0-9a-f]+-%d-v8\.log$`, pid))
	entries, _ := os.ReadDir(workingDir)
	for _, entry := range entries {
		if isLog.MatchString(entry.Name()) {
			files = append(files, filepath.Join(workingDir, entry.Name()))
		}
	}
	return files
}
