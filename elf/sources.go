package elf

import (
	"path"
	"path/filepath"
	"regexp"
	"strings"
)

// windowsRoot starts a whole path of Windows: a drive, or a share.
var windowsRoot = regexp.MustCompile(`^(?:[A-Za-z]:[\\/]|\\\\)`)

// sourcePath completes the name of a file in debug information, and gives one of Windows forward slashes.
// debug/dwarf leaves out the compilation directory in DWARF 5.
func sourcePath(compileDir, name string) string {
	if windowsRoot.MatchString(compileDir) && !windowsRoot.MatchString(name) && !path.IsAbs(name) {
		name = compileDir + "/" + name
	}
	switch {
	case strings.HasPrefix(name, `\\`):
		return "/" + path.Clean(strings.ReplaceAll(name, `\`, "/"))
	case windowsRoot.MatchString(name):
		return path.Clean(strings.ReplaceAll(name, `\`, "/"))
	case path.IsAbs(compileDir) && !path.IsAbs(name):
		return path.Join(compileDir, name)
	case strings.HasPrefix(compileDir, "./") && strings.HasPrefix(name, "../"): // a reproducible build's other names include it already
		return path.Join(compileDir, name)
	}
	return strings.ReplaceAll(name, `\`, "/")
}

// SourcePlaces returns where a module's source file may be, the likeliest first: where it was
// compiled, and then below each symbol directory, for a project that was built somewhere else.
func (s *Finder) SourcePlaces(module, source string) (places []string) {
	switch {
	case strings.HasPrefix(source, "//") && filepath.VolumeName(source) != "": // a binary does not choose which servers we contact
	case filepath.IsAbs(source):
		places = append(places, source)
	default:
		places = append(places, filepath.Join(filepath.Dir(module), source))
	}
	// A file's name alone proves too little, so the name of its folder has to agree too.
	const deepest = 64
	parts := strings.Split(path.Clean("/" + source)[1:], "/")
	for first := max(0, len(parts)-deepest); first < len(parts); first++ {
		for _, dir := range s.opts.SymbolDirs {
			whole, _ := filepath.Abs(dir)
			if first == 0 || first < len(parts)-1 || parts[first-1] == filepath.Base(whole) {
				places = append(places, under(dir, path.Join(parts[first:]...)))
			}
		}
	}
	return places
}
