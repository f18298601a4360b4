package perfdata

import (
	"bytes"
	goelf "debug/elf"
	"encoding/hex"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"

	"nativehook/elf"
	"nativehook/unwind"
)

// A mapping is one map record.
type mapping struct {
	path          string
	start, offset uint64
	buildID       []byte
	isJIT         bool
}

// binaries finds the files behind mappings, on this machine or inside the recording.
type binaries struct {
	opts       elf.Options
	finder     *elf.Finder
	embedded   map[string][]byte
	kernel     *unwind.Arch
	sameKernel bool // the recording was made under the kernel release that runs here
	found      map[binaryKey]*elf.File
	own        []*elf.File // those that the finder does not close
	upcoming   chan *elf.File
	preparing  sync.WaitGroup
}

type binaryKey struct {
	path, buildID string
	offset        uint64 // only in an archive
}

func newBinaries(f *file, finder *elf.Finder, opts elf.Options) *binaries {
	hostRelease, err := os.ReadFile("/proc/sys/kernel/osrelease") // only Linux has it
	sameKernel := err == nil && f.text(featureRelease) == strings.TrimSpace(string(hostRelease))
	return &binaries{
		opts: opts, finder: finder, embedded: f.debugFiles(), kernel: f.kernelArch(),
		sameKernel: sameKernel, found: map[binaryKey]*elf.File{},
	}
}

// prepareLines has another processor index the DWARF of each file that is found
// from now until close, since that can take as long as all the unwinding.
func (b *binaries) prepareLines() {
	b.upcoming = make(chan *elf.File, 64)
	b.preparing.Go(func() {
		for file := range b.upcoming {
			file.Lines(0)
		}
	})
}

func (b *binaries) close() {
	if b.upcoming != nil {
		close(b.upcoming)
		for range b.upcoming { // drop those not yet begun
		}
		b.preparing.Wait()
	}
	for _, file := range b.own {
		file.Close()
	}
}

func isArchive(path string) bool {
	return slices.Contains([]string{".hap", ".hsp", ".hqf", ".apk", ".zip"}, strings.ToLower(filepath.Ext(path)))
}

// open returns the file of a mapping, or nil.
func (b *binaries) open(m *mapping) *elf.File {
	key := binaryKey{path: m.path, buildID: string(m.buildID)}
	if isArchive(m.path) {
		key.offset = m.offset
	}
	file, searched := b.found[key]
	if !searched && !m.isJIT {
		file = b.search(m)
		if file != nil && !b.runs(file.Machine()) {
			b.opts.Warn("not using " + file.Name() + " for " + m.path + ": it is for another architecture")
			file = nil
		}
		b.found[key] = file
	}
	return file
}

func (b *binaries) runs(machine goelf.Machine) bool {
	isX86 := machine == goelf.EM_X86_64 || machine == goelf.EM_386
	return b.kernel == nil || isX86 == (b.kernel == unwind.AMD64)
}

func (b *binaries) search(m *mapping) *elf.File {
	if image := b.embedded[m.path]; image != nil {
		if file := b.adopt(elf.FromBytes(m.path, image)); file != nil {
			return file
		}
	}
	switch {
	case m.path == "[vdso]":
		return b.vdso(m)
	case !(unwind.Mapping{Path: m.path}).HasFile():
		return nil
	case isArchive(m.path):
		for _, dir := range b.opts.SymbolDirs {
			for _, name := range []string{filepath.Clean("/" + m.path), filepath.Base(m.path)} {
				if file := b.adopt(elf.Open(filepath.Join(dir, name), m.offset, b.opts)); file != nil {
					return file
				}
			}
		}
		return b.adopt(elf.Open(m.path, m.offset, b.opts))
	}
	if file := b.finder.Find(m.path, m.buildID); file != nil {
		select {
		case b.upcoming <- file:
		default: // the report will read its lines when it needs them
		}
		return file
	}
	return b.cached(m.buildID, "elf")
}

// adopt keeps a file that may well have failed to open.
func (b *binaries) adopt(file *elf.File, err error) *elf.File {
	if err == nil {
		b.own = append(b.own, file)
	}
	return file
}

// cached looks where perf record keeps a copy of each file that it saw.
func (b *binaries) cached(buildID []byte, name string) *elf.File {
	home, err := os.UserHomeDir()
	if err != nil || len(buildID) < 2 {
		return nil
	}
	id := hex.EncodeToString(buildID)
	file := b.adopt(elf.Open(filepath.Join(home, ".debug", ".build-id", id[:2], id[2:], name), 0, b.opts))
	if file == nil || !bytes.Equal(file.BuildID(), buildID) {
		return nil
	}
	return file
}

// vdso prefers our own, if it is the one that was recorded.
func (b *binaries) vdso(m *mapping) *elf.File {
	own := b.adopt(elf.FromBytes(m.path, ownVDSO()))
	if own != nil && (bytes.Equal(own.BuildID(), m.buildID) || m.buildID == nil && b.sameKernel) {
		return own
	}
	if file := b.finder.Find(m.path, m.buildID); file != nil {
		return file
	}
	return b.cached(m.buildID, "vdso")
}

// ownVDSO returns a copy of this process's vdso, or nil.
func ownVDSO() []byte {
	text, _ := os.ReadFile("/proc/self/maps")
	mappings, _ := unwind.ParseMaps(text)
	i := slices.IndexFunc(mappings, func(m unwind.Mapping) bool { return m.Path == "[vdso]" })
	memory, err := os.Open("/proc/self/mem")
	if err != nil {
		return nil
	}
	defer memory.Close()
	if i < 0 {
		return nil
	}
	image := make([]byte, mappings[i].End-mappings[i].Start)
	size, _ := memory.ReadAt(image, int64(mappings[i].Start))
	return image[:size]
}
