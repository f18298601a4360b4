package remote

import (
	"path"
	"path/filepath"
	"regexp"
	"strings"
)

// traceStem is the name under which a trace is recorded. The recorder adds to it for parts and further processes.
const traceStem = "trace"

// Trace returns where the command should write its trace.
func (j *Job) Trace(extension string) string { return j.Dir + "/" + traceStem + extension }

// IsTrace reports whether the result is the trace, or one of its files.
func (r Result) IsTrace() bool { return strings.HasPrefix(r.Name, traceStem) }

// unportable finds what cannot be in a file's name on every system.
var unportable = regexp.MustCompile(`[\x00-\x1f\\/:*?"<>|\x{FFFD}]`)

// PortableName replaces those characters.
func PortableName(name string) string { return unportable.ReplaceAllString(name, "_") }

// LocalPath returns where the result would be if the command had written its trace to output, on this machine.
func (r Result) LocalPath(output string) string {
	name := PortableName(r.Name)
	if suffix, ok := strings.CutPrefix(strings.TrimSuffix(name, path.Ext(name)), traceStem); ok {
		extension := filepath.Ext(output)
		return strings.TrimSuffix(output, extension) + suffix + extension
	}
	if strings.HasPrefix(name, "nmd_") { // the allocator's report
		return filepath.Join(filepath.Dir(output), name)
	}
	return output + "." + name // a device does not choose which of our files to replace
}
