package elf

import (
	"bytes"
	"io/fs"
	"path/filepath"
	"sync"
)

// A Finder finds the files of a recording's modules, perhaps on another machine
// than the one that recorded. It belongs to one goroutine.
type Finder struct {
	opts  Options
	found map[wanted]*File
	// What a walk of the symbol directories saw, once one was needed.
	byID   map[string][]string
	byName map[string][]namesake
}

type wanted struct{ path, buildID string }

// NewFinder returns a Finder that searches opts.SymbolDirs, and gives each warning once.
func NewFinder(opts Options) *Finder {
	if warn := opts.Warn; warn != nil {
		given := map[string]bool{}
		var mutex sync.Mutex // the files warn from whichever goroutine uses them
		opts.Warn = func(message string) {
			mutex.Lock()
			defer mutex.Unlock()
			if !given[message] {
				given[message] = true
				warn(message)
			}
		}
	}
	return &Finder{opts: opts, found: map[wanted]*File{}}
}

// Find returns the best file for a module ("PATH" or "PATH.hap!SONAME"), or nil.
// The Finder owns the file.
//
// It tries each symbol directory by its .build-id layout, the module's path and
// its base name; then every file below them; then the path itself and
// /usr/lib/debug; and then Options.Fetch. A file whose build id differs is refused with a warning.
// Without a build id, names alone decide.
func (s *Finder) Find(path string, buildID []byte) *File {
	key := wanted{path, string(buildID)}
	file, searched := s.found[key]
	if !searched {
		file = s.search(path, buildID)
		s.found[key] = file
	}
	return file
}

// Close closes every file that Find returned.
func (s *Finder) Close() {
	for _, file := range s.found {
		file.Close()
	}
	clear(s.found)
}

// search pairs the first file that has the code with the one that tells most about it.
func (s *Finder) search(path string, id []byte) *File {
	var code, debug *File
	for candidatePath := range s.candidates(path, &id) {
		candidate := openCandidate(candidatePath, s.opts)
		if candidate == nil {
			continue
		}
		first := code == nil && debug == nil
		switch {
		case len(id) > 0 && !s.opts.vouch(candidate, path, id), len(id) == 0 && !first:
			candidate.Close()
		case code == nil && candidate.hasCode():
			code = candidate
		case debug == nil || candidate.detail() > debug.detail():
			debug.Close()
			debug = candidate
		default:
			candidate.Close()
		}
		if len(id) == 0 && first {
			id = candidate.buildID // whatever else is used has to agree with this one
		}
		if code != nil && (code.detail() == withLines || debug != nil && debug.detail() == withLines) {
			break
		}
	}
	switch {
	case code == nil && debug == nil:
		return s.fetch(path, id)
	case code == nil:
		return debug
	case debug != nil && debug.detail() > code.detail():
		code.debugOnce.Do(func() { code.debug = debug })
	default:
		debug.Close()
	}
	return code
}

// fetch is for a module of which there is no file here. A file that is here fetches its own debug file, when it needs one.
func (s *Finder) fetch(module string, id []byte) *File {
	for path := range s.opts.thenFetched(nil, id) {
		file := openCandidate(path, s.opts)
		if file != nil && s.opts.vouch(file, module, id) {
			return file
		}
		file.Close()
	}
	return nil
}

// hasCode is false for a debug file, whose segments have lost their contents and offsets.
func (f *File) hasCode() bool {
	for _, s := range f.segments {
		if s.isCode() && s.fileSize == s.memorySize {
			return true
		}
	}
	return false
}

// candidates yields the paths to try. The search may learn the id on the way.
func (s *Finder) candidates(path string, id *[]byte) func(func(string) bool) {
	return func(yield func(string) bool) {
		tried := map[string]bool{}
		try := func(paths ...string) bool {
			for _, p := range paths {
				if !tried[p] && !yield(p) {
					return false
				}
				tried[p] = true
			}
			return true
		}
		for _, dir := range s.opts.SymbolDirs {
			if !try(buildIDPaths(dir, *id)...) || !try(under(dir, path), filepath.Join(dir, baseName(path))) {
				return
			}
		}
		s.walk()
		if len(*id) == 0 && !try(s.onlyBuildNamed(path)...) {
			return
		}
		_ = try(s.byID[idKey(*id)]...) && (!filepath.IsAbs(path) || try(path)) &&
			try(s.byID[idKey(*id)]...) && try(buildIDPaths(systemDebugDir, *id)...)
	}
}

func idKey(id []byte) string { return string(bytes.TrimRight(id, "\x00")) }

func (s *Finder) walk() {
	if s.byID != nil {
		return
	}
	s.byID, s.byName = map[string][]string{}, map[string][]namesake{}
	note := func(path string, entry fs.DirEntry, err error) error {
		if err != nil {
			s.opts.warnf("searching for symbols: %v", err)
		} else if entry.IsDir() {
			return nil
		} else if file, err := Open(path, 0, s.opts); err == nil {
			if key := idKey(file.buildID); key != "" {
				s.byID[key] = append(s.byID[key], path)
			}
			s.byName[entry.Name()] = append(s.byName[entry.Name()], namesake{path, idKey(file.buildID), file.machine})
			file.Close()
		}
		return nil
	}
	for _, dir := range s.opts.SymbolDirs {
		_ = filepath.WalkDir(dir+"/", note) // note returns no error; the slash follows a link to a directory
	}
}
