// Package configs loads, checks and resolves the settings of a recording.
//
// Every syntax (TOML, JSON, textproto, a hiprofiler_cmd request, KEY=VALUE) is read
// into the same entries, so one piece of code checks keys and values. A loaded Config
// holds what was written; Resolve gives what that means for one release and architecture.
package configs

import (
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"
	"time"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"

	"nativehook/internal/formats/pb"
)

// Config is the settings of one recording. Zero values leave the choice to the recorder.
type Config struct {
	Hook           *pb.NativeHookConfig
	Output         string        // the key "output": the trace's path
	Duration       time.Duration // "duration"
	MaxFileBytes   uint64        // "max_file_size": a new file is started at this size
	MaxFiles       int           // "max_files": how many of those are kept
	MaxMemoryBytes uint64        // "max_memory": how much of the daemon's memory one process may take
	Allocators     []string      // "allocators": the program's own, as "take(_, size):drop(_, ptr)"
	NoCensus       bool          // "census = false": resident memory is not accounted for
	Notes          []string      // warnings, and implied and clamped values

	given       map[string]bool
	ineffective []string
}

// New returns a Config with nothing set.
func New() *Config { return &Config{Hook: new(pb.NativeHookConfig)} }

// FromProto returns a Config with a copy of hook, whose non-zero fields count as given.
func FromProto(hook *pb.NativeHookConfig) *Config {
	c := New()
	proto.Merge(c.Hook, hook)
	c.Hook.ProtoReflect().Range(func(field protoreflect.FieldDescriptor, _ protoreflect.Value) bool {
		c.markGiven(string(field.Name()))
		return true
	})
	if len(c.Hook.ProtoReflect().GetUnknown()) > 0 {
		c.notef("the config has fields of a release after %v, which have no effect", Newest)
		c.Hook.ProtoReflect().SetUnknown(nil)
	}
	return c
}

// Clone returns a copy that shares nothing with c.
func (c *Config) Clone() *Config {
	clone := *c
	clone.Hook = proto.CloneOf(c.Hook)
	clone.Notes = slices.Clone(c.Notes)
	clone.given = maps.Clone(c.given)
	clone.Allocators = slices.Clone(c.Allocators)
	return &clone
}

// Has reports whether a key was given explicitly, even as zero or false.
func (c *Config) Has(key string) bool { return c.given[key] }

// listItem ends at a comma outside parentheses.
var listItem = regexp.MustCompile(`(?:\([^)]*\)|[^,])+`)

// Set applies "key=value". A list's values are separated by commas, and replace the old ones.
func (c *Config) Set(assignment string) error {
	written, value, ok := strings.Cut(assignment, "=")
	if !ok {
		return fmt.Errorf("%q is not KEY=VALUE", assignment)
	}
	key, err := findKey(strings.TrimSpace(written), allKeys)
	if err != nil {
		return err
	}
	values := []string{value}
	if isList(key) {
		values = listItem.FindAllString(value, -1)
	}
	return c.assign(key, values)
}

func (c *Config) markGiven(key string) {
	if c.given == nil {
		c.given = map[string]bool{}
	}
	c.given[key] = true
}

// maxNotes keeps a file with thousands of faults from taking long, or filling the terminal.
const maxNotes = 100

func (c *Config) notef(format string, args ...any) {
	if len(c.Notes) > maxNotes {
		return
	}
	note := fmt.Sprintf(format, args...)
	if len(c.Notes) == maxNotes {
		note = fmt.Sprintf("the config has more than %d notes, and the rest are left out", maxNotes)
	}
	if !slices.Contains(c.Notes, note) {
		c.Notes = append(c.Notes, note)
	}
}
