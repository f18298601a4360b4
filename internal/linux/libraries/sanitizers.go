package libraries

import (
	"debug/elf"
	"path"
	"regexp"
	"strings"
)

var sanitizerFile = regexp.MustCompile(`^lib(?:clang_rt\.)?([a-z]+san)[.-]`)

// sanitizers are those that replace the allocator, by their short names.
var sanitizers = map[string]string{
	"asan":   "AddressSanitizer",
	"hwasan": "HWAddressSanitizer",
	"lsan":   "LeakSanitizer",
	"msan":   "MemorySanitizer",
	"tsan":   "ThreadSanitizer",
}

// SanitizerIn returns the name of the sanitizer whose runtime a file is, or "".
func SanitizerIn(file string) string {
	match := sanitizerFile.FindStringSubmatch(path.Base(file))
	if match == nil {
		return ""
	}
	return sanitizers[match[1]]
}

// SanitizerOf returns the name of the sanitizer that a program is built with, or "".
func SanitizerOf(program *elf.File) string {
	needed, _ := program.ImportedLibraries()
	for _, library := range needed {
		if name := SanitizerIn(library); name != "" {
			return name
		}
	}
	// clang links the runtime in, and exports its functions.
	symbols, _ := program.DynamicSymbols()
	for _, symbol := range symbols {
		short, isInit := strings.CutSuffix(strings.TrimPrefix(symbol.Name, "__"), "_init")
		isWeakReference := symbol.Section == elf.SHN_UNDEF && elf.ST_BIND(symbol.Info) == elf.STB_WEAK
		if isInit && !isWeakReference && sanitizers[short] != "" {
			return sanitizers[short]
		}
	}
	return ""
}
