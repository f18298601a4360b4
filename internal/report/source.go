package report

import (
	"bytes"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"nativehook/internal/mapped"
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

// sourceOf returns the text of a call's line, or "" if that is not wanted or not at hand.
func (r *Report) sourceOf(c call) string {
	if !r.options.ShowSource || c.Source == "" || c.Line.Line < 1 {
		return ""
	}
	module, path := r.moduleOf(c.frame).Path, c.Source
	if !filepath.IsAbs(path) {
		path = filepath.Join(filepath.Dir(module), path)
	}
	text, read := r.sources[path]
	if !read {
		text = readSource(path)
		r.sources[path] = text
		if text != nil && isNewer(path, module) {
			r.Notef("%s has changed since %s was built, so the lines shown from it may be the wrong ones", path, filepath.Base(module))
		}
	}
	number := 0
	for line := range bytes.Lines(text) {
		number++
		if number == c.Line.Line {
			words := strings.Fields(strings.TrimPrefix(string(line), "\uFEFF"))
			return layout.Elide(strings.Join(words, " "), maxSourceWidth)
		}
	}
	return ""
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
