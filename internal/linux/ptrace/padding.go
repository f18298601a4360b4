//go:build !arm

package ptrace

import (
	"debug/elf"
	"encoding/binary"
	"errors"
	"io"
	"os"

	"nativehook/internal/linux/libraries"
	"nativehook/internal/linux/procfs"
	"nativehook/unwind"
)

// placeTrampoline writes our code into the padding after that of libc, the loader or the
// program, which are never unmapped. It returns the address, which is the same every time.
func (t *Thread) placeTrampoline(memory *os.File) (uint64, error) {
	maps, err := procfs.Mappings(t.ID)
	if err != nil {
		return 0, ErrGone
	}
	program, _ := os.Readlink(procfs.Path(t.ID, "exe"))
	isProgram := func(path string) bool { return path == program }
	for _, isWanted := range []func(string) bool{libraries.IsLibc, libraries.IsLoader, isProgram} {
		for _, m := range maps {
			if m.Offset != 0 || !isWanted(m.Path) {
				continue
			}
			code := paddingOf(memory, m.Start)
			if isExecutable(maps, code) {
				return code, writeAt(memory, code, trampoline)
			}
		}
	}
	return 0, errors.New("its C library, loader and program have no padding to run our code in")
}

// isExecutable is false for the code of a file that is mapped as data.
func isExecutable(maps []unwind.Mapping, address uint64) bool {
	for _, m := range maps {
		if m.Start <= address && address < m.End {
			return m.Executable
		}
	}
	return false
}

// paddingOf takes the start of a loaded file, and returns where its code ends with room left in the page, or 0.
func paddingOf(memory io.ReaderAt, start uint64) uint64 {
	var header elf.Header64
	if readAt(memory, start, &header) != nil || string(header.Ident[:len(elf.ELFMAG)]) != elf.ELFMAG {
		return 0
	}
	segments := make([]elf.Prog64, header.Phnum)
	if readAt(memory, start+header.Phoff, segments) != nil {
		return 0
	}
	bias := start
	for _, segment := range segments {
		if elf.ProgType(segment.Type) != elf.PT_LOAD {
			continue
		}
		if segment.Off == 0 && segment.Filesz > 0 {
			bias = start - segment.Vaddr
		}
		end := (segment.Vaddr + segment.Memsz + 15) &^ 15
		room := -end % uint64(os.Getpagesize())
		if elf.ProgFlag(segment.Flags)&elf.PF_X != 0 && room >= uint64(len(trampoline)) {
			return bias + end
		}
	}
	return 0
}

func readAt(memory io.ReaderAt, address uint64, value any) error {
	return binary.Read(io.NewSectionReader(memory, int64(address), int64(binary.Size(value))), binary.LittleEndian, value)
}

func writeAt(memory io.WriterAt, address uint64, value any) error {
	return binary.Write(io.NewOffsetWriter(memory, int64(address)), binary.LittleEndian, value)
}
