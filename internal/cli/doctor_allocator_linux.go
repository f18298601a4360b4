package cli

import (
	"cmp"
	goelf "debug/elf"
	"fmt"
	"os"
	"os/exec"
	"strings"

	"nativehook/elf"
	"nativehook/internal/allocators"
	"nativehook/internal/linux/procfs"
)

// checkAllocatorOfProcess says nothing if the process's files cannot be read, which another check reports.
func (c *checkup) checkAllocatorOfProcess(pid int) {
	mappings, _ := procfs.Mappings(pid)
	var found []allocators.Allocator
	for _, m := range mappings {
		if !m.Executable || !m.HasFile() {
			continue
		}
		file, err := elf.Open(procfs.Path(pid, "root"+m.Path), m.Offset, elf.Options{})
		if err != nil {
			continue
		}
		found = append(found, allocators.Find(file))
		file.Close()
	}
	for _, a := range found {
		if a.LinkedIn {
			c.check("allocator", "", fmt.Errorf("%v can be patched only as the program starts, under `record -- PROGRAM`", a))
			return
		}
	}
	if names := allocators.Describe(found); names != "" {
		c.say("ok", "allocator", names)
	}
}

func (c *checkup) checkAllocatorOfProgram(name string) {
	path, err := exec.LookPath(name)
	if err != nil {
		return
	}
	file, err := elf.Open(path, 0, elf.Options{})
	if err != nil {
		return // a script
	}
	defer file.Close()
	if a := allocators.Find(file); a.LinkedIn {
		err := a.CanPatch(file)
		if err != nil {
			err = fmt.Errorf("%v cannot be patched: %w", a, err)
		}
		c.check("allocator", a.String(), err)
		return
	}
	c.say("ok", "allocator", cmp.Or(allocators.NamedIn(librariesOf(path)), "the C library's, unless one of its libraries has another"))
}

// librariesOf returns those that are preloaded, and those that a program asks for itself.
func librariesOf(path string) []string {
	libraries := strings.FieldsFunc(os.Getenv("LD_PRELOAD"), func(r rune) bool { return r == ':' || r == ' ' })
	program, err := goelf.Open(path)
	if err != nil {
		return libraries
	}
	defer program.Close()
	needed, _ := program.ImportedLibraries()
	return append(libraries, needed...)
}
