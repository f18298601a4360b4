package frames

import (
	"slices"

	"nativehook/internal/linux/libraries"
)

// entryFunctions are those in which a whole walk by frame pointers ends: main, what calls it in
// musl and glibc, and what calls a thread's function.
var entryFunctions = []string{
	"main", "_start", "_start_c", "libc_start_main_stage2", "__libc_start_main", "__libc_start_main_impl", "__libc_start_call_main",
	"start", "start_c11", "start_thread", "thread_start", "__clone", "clone", "clone3",
}

// entries remember which frames begin a thread's stack, by their ids.
type entries map[uint32]bool

func (e entries) has(table *Table, id uint32) bool {
	isEntry, isKnown := e[id]
	if !isKnown {
		isEntry = table.Frames[id].isEntry()
		e[id] = isEntry
	}
	return isEntry
}

func (f *Frame) isEntry() bool {
	if symbol, isNamed := f.symbol(); isNamed {
		return slices.Contains(entryFunctions, symbol.Name)
	}
	return f.Module != nil && libraries.IsLibc(f.Module.Path) // a stripped one has no names for these
}
