package frames

import (
	"os"
	"slices"
	"strings"

	"nativehook/unwind"
)

// Programs that want their code on huge pages copy it to anonymous memory at the same addresses.
// The maps then show no file there. But the module's other segments still lie around the hole,
// and they tell which part of the file it holds.

// mostNeighbours is how far, in mappings, a module's segments are looked for on each side.
const mostNeighbours = 16

// restoreMovedCode gives moved code the path and offset of its file. It takes all of a process's mappings, in order.
func (r *Resolver) restoreMovedCode(mappings []unwind.Mapping) {
	for i, m := range mappings {
		isKernels := strings.HasPrefix(m.Path, "[v")
		mayBeACopy := m.Executable && !isKernels && (!m.HasFile() || m.Deleted)
		if !mayBeACopy {
			continue
		}
		before := slices.Clone(mappings[max(0, i-mostNeighbours):i])
		slices.Reverse(before)
		after := mappings[i+1 : min(len(mappings), i+1+mostNeighbours)]
		if restored, ok := r.asPartOf(m, farEnd(before, m)); ok {
			mappings[i] = restored
		} else if restored, ok := r.asPartOf(m, farEnd(after, m)); ok {
			mappings[i] = restored
		}
	}
}

// farEnd goes away from a mapping to the nearest other file, and returns that file's first
// mapping if it lies before, or its last if it lies after. There may be none.
func farEnd(neighbours []unwind.Mapping, from unwind.Mapping) (end unwind.Mapping) {
	for _, m := range neighbours {
		switch {
		case !m.HasFile():
		case m.Inode == from.Inode: // the mapping is that file's own
			return unwind.Mapping{}
		case end.Inode != 0 && m.Inode != end.Inode:
			return end
		default:
			end = m
			if m.Offset == 0 && m.Start < from.Start {
				return end
			}
		}
	}
	return end
}

// asPartOf returns a mapping as the code of the module whose first or last mapping is given, if that is where its code belongs.
func (r *Resolver) asPartOf(moved, end unwind.Mapping) (unwind.Mapping, bool) {
	isFirst := end.Start < moved.Start
	if end.Inode == 0 || isFirst && end.Offset != 0 {
		return moved, false
	}
	file, _ := r.options.Binaries.open(r.options.Process, r.options.Arch, end) // it may be no binary at all
	if file == nil {
		return moved, false
	}
	firstShift, shift := file.LoadShifts()
	if isFirst {
		shift = firstShift
	}
	bias := end.Start - end.Offset - shift
	codeAddress, codeOffset := file.Code()
	codeStart := bias + codeAddress

	restored := end
	restored.Executable, restored.End = true, moved.End
	restored.Start = max(moved.Start, codeStart&^uint64(os.Getpagesize()-1)) // a huge page may begin before the code
	restored.Offset = restored.Start - codeStart + codeOffset
	firstCode := max(moved.Start, codeStart)
	_, inCode := file.Address(firstCode - codeStart + codeOffset + 1) // the end itself would count as inside
	return restored, inCode && firstCode < moved.End
}
