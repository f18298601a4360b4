package elf

import (
	"bytes"
	"encoding/hex"
	"errors"
	"hash/crc32"
	"io/fs"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
)

const systemDebugDir = "/usr/lib/debug"

// debugFile returns the separate debug file, or nil.
func (f *File) debugFile() *File {
	f.debugOnce.Do(func() { f.guard(func() { f.debug = f.findDebugFile() }) })
	return f.debug
}

// findDebugFile looks by build id, then by .gnu_debuglink, then for an
// unstripped copy in the symbol directories, and at last fetches.
func (f *File) findDebugFile() *File {
	dirs := append(slices.Clone(f.opts.SymbolDirs), systemDebugDir)
	var paths []string
	for _, dir := range dirs {
		paths = append(paths, buildIDPaths(dir, f.buildID)...)
	}
	link, checksum, linked := f.debugLink()
	if linked {
		home := filepath.Dir(f.name)
		paths = append(paths, filepath.Join(home, link), filepath.Join(home, ".debug", link))
		for _, dir := range dirs {
			paths = append(paths, under(dir, filepath.Join(home, link)), filepath.Join(dir, link))
		}
	}
	if f.buildID != nil {
		for _, dir := range f.opts.SymbolDirs {
			paths = append(paths, under(dir, f.name), filepath.Join(dir, baseName(f.name)))
		}
	}
	for path := range f.opts.thenFetched(paths, f.buildID) {
		if path == f.name {
			continue
		}
		candidate := openCandidate(path, f.opts)
		switch {
		case candidate == nil:
		case f.buildID != nil && !f.opts.vouch(candidate, f.name, f.buildID):
		case f.buildID == nil && candidate.checksum() != checksum:
			f.opts.warnf("%s is not the debug file of %s: its checksum differs", path, f.name)
		case candidate.detail() > 0:
			return candidate
		}
		candidate.Close()
	}
	return nil
}

func (f *File) debugLink() (name string, checksum uint32, ok bool) {
	link := f.Section(".gnu_debuglink").Bytes
	name = string(cString(link, 0, maxNameSize))
	at := (len(name) + 4) &^ 3
	if name == "" || strings.Contains(name, "/") || len(link) < at+4 {
		return "", 0, false
	}
	return name, le.Uint32(link[at:]), true
}

func (f *File) checksum() uint32 {
	defer f.Release()
	return crc32.ChecksumIEEE(f.region.Bytes)
}

// How much a file tells about its functions.
const (
	stripped = iota
	withSymbols
	withLines
)

func (f *File) detail() int {
	switch {
	case f.section(".debug_info") != nil:
		return withLines
	case f.section(".symtab") != nil:
		return withSymbols
	}
	return stripped
}

func buildIDPaths(dir string, id []byte) []string {
	if len(id) < 2 {
		return nil
	}
	path := filepath.Join(dir, ".build-id", hex.EncodeToString(id[:1]), hex.EncodeToString(id[1:]))
	return []string{path + ".debug", path}
}

// under joins an untrusted path to dir, so that it cannot climb out.
func under(dir, name string) string {
	return filepath.Join(dir, path.Clean("/"+filepath.ToSlash(name)))
}

// splitArchive splits "PATH.hap!SONAME", or Android's "PATH.apk!/lib/NAME".
func splitArchive(name string) (archive, library string, ok bool) {
	i := strings.LastIndexByte(name, '!')
	if i < 0 {
		return "", "", false
	}
	return name[:i], strings.TrimPrefix(name[i+1:], "/"), true
}

func baseName(name string) string {
	if _, library, ok := splitArchive(name); ok {
		name = library
	}
	return filepath.Base(name)
}

// openCandidate opens a file, or a library in an archive, that may well not exist.
func openCandidate(path string, opts Options) *File {
	pick := func(member) bool { return false }
	f, err := opts.open(path)
	if archive, library, ok := splitArchive(path); ok && err != nil {
		path = archive
		pick = func(m member) bool { return m.name == library || filepath.Base(m.name) == library }
		f, err = opts.open(path)
	}
	var file *File
	if err == nil {
		defer f.Close()
		file, err = load(f, path, opts, pick)
	}
	if err != nil && !errors.Is(err, fs.ErrNotExist) && !errors.Is(err, syscall.ENOTDIR) {
		opts.warnf("%v", err)
	}
	return file
}

// sameBuild compares build ids, allowing for the zeros with which perf pads them to 20 bytes.
func sameBuild(a, b []byte) bool {
	return bytes.Equal(bytes.TrimRight(a, "\x00"), bytes.TrimRight(b, "\x00"))
}

// vouch reports whether candidate has the module's build id, and warns if not.
func (o Options) vouch(candidate *File, module string, id []byte) bool {
	switch {
	case sameBuild(candidate.buildID, id):
		return true
	case candidate.buildID == nil:
		o.warnf("not using %s for %s: it has no build id, and %x is needed", candidate.name, module, id)
	default:
		o.warnf("not using %s for %s: its build id is %x, not %x", candidate.name, module, candidate.buildID, id)
	}
	return false
}
