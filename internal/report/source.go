package report

import (
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"nativehook/internal/mapped"
	"nativehook/internal/profile"
	"nativehook/internal/text/decode"
	"nativehook/internal/text/layout"
)

// The path of a source file comes from an untrusted binary, and reports get shared. So only regular
// files with one of these extensions are read, whatever links lead to them.
var sourceExtensions = strings.Fields(`.c .h .cc .cpp .cxx .c++ .hh .hpp .hxx .h++ .inl .ipp .tcc .tpp .cppm .ixx .cu .cuh .m .mm
	.rs .go .zig .swift .d .f .f90 .f95 .s .y .l .pyx .ets .ts .js`)

const (
	maxSourceBytes = 16 << 20
	maxSourceWidth = 200
)

// sources has the lines of the source files that were looked for.
type sources struct {
	*profile.Profile
	wanted  bool
	files   map[string][]string
	lacking map[string][]string // the modules of own frames that have no line, by the reason
}

// sourceOf returns the text of a call's line, or "" if that is not wanted or not at hand.
func (s *sources) sourceOf(c call) string {
	s.noticeMissingLine(c)
	if !s.wanted || c.Source == "" || c.Line.Line < 1 {
		return ""
	}
	name := c.Source
	if !filepath.IsAbs(name) { // modules in different folders may mean different files by it
		name = filepath.Dir(s.Modules[s.Frames[c.frame].Module].Path) + "\x00" + name
	}
	lines, read := s.files[name]
	if !read {
		lines = s.readLines(c)
		s.files[name] = lines
	}
	if c.Line.Line > len(lines) {
		return ""
	}
	return layout.Elide(strings.Join(strings.Fields(lines[c.Line.Line-1]), " "), maxSourceWidth)
}

func (s *sources) readLines(c call) []string {
	places, binary := s.SourcePlaces(c.frame, c.Source)
	for _, path := range places {
		text := readSource(path)
		if len(text) == 0 {
			continue
		}
		if isNewer(path, binary) {
			s.Notef("%s has changed since %s was built, so the lines shown from it may be the wrong ones", path, filepath.Base(binary))
		}
		return slices.Collect(strings.Lines(decode.Text(text)))
	}
	return nil
}

func (s *sources) noticeMissingLine(own call) {
	if own.Source != "" || own.origin == plumbing {
		return
	}
	why, module := s.LacksLines(own.frame), s.Modules[s.Frames[own.frame].Module].Name()
	if why != "" && len(s.lacking[why]) < mostListed && !slices.Contains(s.lacking[why], module) {
		s.lacking[why] = append(s.lacking[why], module)
	}
}

func (s *sources) noteMissingLines() {
	for _, why := range slices.Sorted(maps.Keys(s.lacking)) {
		s.Notef("no source lines for %s: %s", strings.Join(s.lacking[why], ", "), why)
	}
}

func readSource(path string) []byte {
	target, err := filepath.EvalSymlinks(path)
	if err != nil || !hasSourceExtension(path) || !hasSourceExtension(target) {
		return nil
	}
	info, err := os.Lstat(target)
	if err != nil || !info.Mode().IsRegular() { // merely opening a device can have effects
		return nil
	}
	text, _ := mapped.ReadFile(target, maxSourceBytes) // an unreadable file is not at hand
	return text
}

func hasSourceExtension(path string) bool {
	return slices.Contains(sourceExtensions, strings.ToLower(filepath.Ext(path)))
}

func isNewer(path, than string) bool {
	a, errA := os.Stat(path)
	b, errB := os.Stat(than)
	return errA == nil && errB == nil && a.ModTime().After(b.ModTime())
}
