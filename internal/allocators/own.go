package allocators

import (
	"nativehook/elf"
	"nativehook/internal/event"
	"nativehook/internal/frames"
	"nativehook/internal/linux/pages"
)

// This file tells an allocator's own code and variables from the program's.

// A holder is a module that has an allocator other than the C library's.
type holder struct {
	module
	Allocator
}

// isWhole reports that the module is nothing but its allocator.
func (h holder) isWhole() bool { return !h.LinkedIn && NamedIn([]string{h.file.Name()}) != "" }

// IsAllocatorLibrary reports whether a frame lies in a library that is called after an allocator.
func IsAllocatorLibrary(frame *frames.Frame) bool {
	return frame.Module != nil && NamedIn([]string{frame.Module.Path}) != ""
}

// IsAllocatorCode also knows the functions of an allocator that is linked into another file.
func (p *Planner) IsAllocatorCode(frame *frames.Frame) bool {
	if frame.Module == nil || IsAllocatorLibrary(frame) {
		return frame.Module != nil
	}
	for _, h := range p.holders {
		if h.code != nil && h.file.Name() == frame.Module.Path && h.code.MatchString(frame.Name().Symbol) {
			return true
		}
	}
	return false
}

// Variables returns where the allocators keep their globals, which point at blocks and hold none.
func (p *Planner) Variables() (spans []pages.Span) {
	for _, h := range p.holders {
		var variables []elf.Symbol
		if h.isWhole() {
			variables = h.file.WritableSegments()
		} else if h.code != nil {
			variables = h.file.Variables(h.code.Match)
		}
		for _, v := range variables {
			spans = append(spans, pages.Span{Start: h.bias + v.Address, End: h.bias + v.Address + v.Size})
		}
	}
	return spans
}

// findGoExit returns the function of Go's runtime that makes the last system call, if the file has one.
func findGoExit(file *elf.File) (entries []entry) {
	isExit := func(name []byte) bool { return string(name) == "runtime.exit.abi0" || string(name) == "runtime.exit" }
	if !file.IsGo() {
		return nil
	}
	for _, symbol := range file.Named(isExit) {
		entries = append(entries, entry{Symbol: symbol, shape: event.Shape{Role: event.GoExit}})
	}
	return entries
}
