// Package snapshot reads and unwinds a stopped thread that was saved in a
// directory: regs.json, stack.bin, maps, and the mapped files under root/.
package snapshot

import (
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"

	"nativehook/elf"
	"nativehook/internal/mapped"
	"nativehook/internal/text/decode"
	"nativehook/unwind"
)

const maxFileSize = 256 << 20

// A Snapshot is one thread, ready to be unwound.
type Snapshot struct {
	Space *unwind.Space
	Regs  []uint64
	Stack []byte // from sp
	files []*elf.File
}

// Hex is a number that JSON holds as a string such as "0x1f".
type Hex uint64

// MarshalText implements encoding.TextMarshaler.
func (h Hex) MarshalText() ([]byte, error) { return fmt.Appendf(nil, "%#x", uint64(h)), nil }

// UnmarshalText implements encoding.TextUnmarshaler.
func (h *Hex) UnmarshalText(text []byte) error {
	value, err := strconv.ParseUint(strings.TrimPrefix(strings.ToLower(string(text)), "0x"), 16, 64)
	if err != nil {
		return fmt.Errorf("%.40q is not a 64-bit hexadecimal number", text)
	}
	*h = Hex(value)
	return nil
}

type registerFile struct {
	Arch       string         `json:"arch"`
	StackStart *Hex           `json:"stack_start"`
	PACMask    Hex            `json:"pac_mask"`
	Regs       map[string]Hex `json:"regs"`
}

// Load reads the snapshot in dir. Mapped files are opened as they are needed.
func Load(dir string, opts elf.Options) (*Snapshot, error) {
	var contents [3][]byte
	for i, name := range []string{"regs.json", "stack.bin", "maps"} {
		var err error
		contents[i], err = mapped.ReadFile(filepath.Join(dir, name), maxFileSize)
		if err != nil {
			return nil, err
		}
	}
	s := &Snapshot{Stack: contents[1]}
	open := func(m unwind.Mapping) *elf.File { return s.open(filepath.Join(dir, "root"), m, opts) }
	if err := s.setRegisters(contents[0], open); err != nil {
		return nil, fmt.Errorf("%s: %w", filepath.Join(dir, "regs.json"), err)
	}
	mappings, err := unwind.ParseMaps(contents[2])
	if err != nil {
		return nil, fmt.Errorf("%s: %w", filepath.Join(dir, "maps"), err)
	}
	for _, m := range mappings {
		s.Space.Map(m)
	}
	return s, nil
}

func (s *Snapshot) setRegisters(text []byte, open func(unwind.Mapping) *elf.File) error {
	var saved registerFile
	if err := json.Unmarshal([]byte(decode.Text(text)), &saved); err != nil {
		return err
	}
	arch := unwind.ArchByName(strings.ToLower(saved.Arch))
	if arch == nil {
		return fmt.Errorf("arch is %q, not amd64, arm64 or arm", saved.Arch)
	}
	values := map[string]Hex{}
	for name, value := range saved.Regs {
		values[strings.ToLower(name)] = value
	}
	for _, name := range registerNames(arch) {
		value, ok := values[name]
		if !ok {
			return fmt.Errorf("register %s is missing", name)
		}
		s.Regs = append(s.Regs, uint64(value))
	}
	if saved.StackStart == nil {
		return errors.New("stack_start is missing")
	}
	sp, start := s.Regs[arch.SP], uint64(*saved.StackStart)
	if sp-start > uint64(len(s.Stack)) {
		return fmt.Errorf("sp %#x lies outside the %d bytes of stack.bin at %#x", sp, len(s.Stack), start)
	}
	s.Stack = s.Stack[sp-start:]
	s.Space = unwind.NewSpace(arch, open)
	s.Space.SetPACMask(uint64(saved.PACMask))
	return nil
}

// registerNames returns the keys of regs.json in DWARF's order.
func registerNames(arch *unwind.Arch) []string {
	numbered := func(prefix string, from, to int) (names []string) {
		for i := from; i <= to; i++ {
			names = append(names, prefix+strconv.Itoa(i))
		}
		return names
	}
	switch arch {
	case unwind.ARM64:
		return append(numbered("x", 0, 30), "sp", "pc")
	case unwind.ARM:
		return append(numbered("r", 0, 12), "sp", "lr", "pc")
	}
	return append(append(strings.Fields("rax rdx rcx rbx rsi rdi rbp rsp"), numbered("r", 8, 15)...), "rip")
}

func (s *Snapshot) open(root string, m unwind.Mapping, opts elf.Options) *elf.File {
	if !m.HasFile() && m.Path != "[vdso]" {
		return nil
	}
	file, err := elf.Open(filepath.Join(root, filepath.Clean("/"+m.Path)), m.Offset, opts)
	if err != nil {
		if opts.Warn != nil && (m.HasFile() || !os.IsNotExist(err)) {
			opts.Warn(err.Error())
		}
		return nil
	}
	s.files = append(s.files, file)
	return file
}

// Close closes the mapped files.
func (s *Snapshot) Close() {
	for _, file := range s.files {
		file.Close()
	}
}
