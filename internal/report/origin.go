package report

import (
	"path"
	"regexp"
	"slices"
	"strings"

	"nativehook/internal/linux/libraries"
	"nativehook/internal/linux/runtimes"
	"nativehook/internal/profile"
)

// An origin says whose some code is. The lower it is, the likelier the reader can change it.
type origin uint8

const (
	ownCode        origin = iota
	packagedScript        // a script of the runtime's library, or of an installed package
	installed             // native code that came with the system, a toolchain or a package manager
	plumbing              // the allocator, its wrappers, the standard libraries, and what only runs a script
)

var (
	// systemPlaces hold the programs and libraries of Linux distributions and of OpenHarmony.
	systemPlaces = regexp.MustCompile(`^(?:/usr)?/(?:lib\w*|s?bin)/|^/(?:system|vendor|chipset|sys_prod|nix/store|gnu/store)/`)
	// packagePlaces hold a runtime's standard library and installed packages, as scripts or as native modules.
	packagePlaces = regexp.MustCompile(`/lib(?:64)?/python3[\d.]*t?/|/(?:site|dist)-packages/|/numpy(?:\.libs)?/|^<frozen |^node:|/node_modules/|/libffi\.so`)
	// packagedSources are compiled into a program, but are not its own.
	packagedSources = regexp.MustCompile(`^/usr/include/|/\.cargo/registry/|/pkg/mod/|/vcpkg_installed/|/\.conan2?/`)
	// supportLibraries are the allocators, Rust's standard library, and what C's once had in files of their own.
	supportLibraries = regexp.MustCompile(`^lib(?:pthread|dl|gcc_s|jemalloc|tcmalloc\w*|mimalloc|std-[0-9a-f]+)(?:\.so|-[\d.]+so)`)

	allocatorNames = regexp.MustCompile(`^(?:(?:__GI_)?_*(?:libc_)?` +
		`(?:[mc]alloc|realloc(?:array)?|p?valloc|(?:posix_)?memalign|aligned_alloc|mmap(?:64)?|mremap|strn?dup)$|operator new|__(?:rust|rdl)_)`)
	// startNames are the functions outside main or a thread's function.
	startNames = regexp.MustCompile(`^(?:_start|_start_c|__libc_start_(?:call_)?main|start_thread|_*clone3?)$`)
	// cgoNames are Go's runtime, and the wrappers between Go and C.
	cgoNames     = regexp.MustCompile(`^runtime\.|^_cgo_|\._Cfunc_|\._cgo_cmalloc|^x_cgo_`)
	javaPackages = regexp.MustCompile(`^(?:java|javax|jdk|sun|com\.sun)\.`)
	// testFrameworks are mostly built with the tests, so only their names tell them.
	testFrameworks = regexp.MustCompile(`^(?:testing|Catch|doctest|CppUnit|boost::unit_test|boost::execution_monitor)::|^(?:org\.junit|org\.testng)\.`)

	// standardNamespaces are those of C++ and Rust. Rust's HashMap is the crate hashbrown.
	standardNamespaces = []string{"std", "__gnu_cxx", "__cxxabiv1", "core", "alloc", "hashbrown", "__rustc"}
	rustSources        = regexp.MustCompile(`^/rustc/[0-9a-f]+/|^/rust/deps/|/rustlib/src/rust/library/|^/usr/src/rustc-`)
	standardHeaders    = regexp.MustCompile(`/include/(?:[\w-]+/)?(?:c\+\+|bits)/`)
	// rustPaths finds the first part of each path in "<Type as Trait>".
	rustPaths = regexp.MustCompile(`(\w+)(?:::\w+)+`)
)

// origins tells the origin of a profile's code.
type origins struct {
	*profile.Profile
	hasScripts bool
	modules    []origin // of their native code
	frames     []origin
	standard   []bool          // by module
	entries    map[uint32]bool // the frames in which programs begin
}

func newOrigins(p *profile.Profile) *origins {
	o := &origins{Profile: p, entries: findEntryFrames(p)}
	o.hasScripts = slices.ContainsFunc(p.Frames, func(f profile.Frame) bool { return f.Kind == profile.Script })
	installations := findInstallations(p.Modules)
	for _, module := range p.Modules {
		o.modules = append(o.modules, o.ofModule(module, installations))
		o.standard = append(o.standard, isStandard(module))
	}
	for id := range p.Frames {
		o.frames = append(o.frames, o.findOfFrame(uint32(id)))
	}
	return o
}

// findInstallations returns the directories of libraries that came with a runtime or a compiler outside
// the system's places, as in a conda environment or a JDK.
func findInstallations(modules []profile.Module) map[string]bool {
	dirs := map[string]bool{}
	for _, module := range modules {
		dir := path.Dir(module.Path)
		isRuntime := runtimes.Of(module.Path).Name != ""
		switch {
		case isRuntime && (path.Base(dir) == "bin" || path.Base(dir) == "server"): // PREFIX/bin/python, and JDK/lib/server/libjvm.so
			dirs[path.Join(dir, "../lib")], dirs[strings.TrimSuffix(dir, "/server")] = true, true
		case isRuntime, libraries.IsLibc(module.Path), strings.HasPrefix(module.Name(), "libgcc_s."):
			dirs[dir] = true
		}
	}
	return dirs
}

func isStandard(module profile.Module) bool {
	return libraries.IsStandard(module.Path) || libraries.IsLoader(module.Path) || supportLibraries.MatchString(module.Name())
}

func (o *origins) ofModule(module profile.Module, installations map[string]bool) origin {
	isRuntime := runtimes.Of(module.Path).Name != ""
	switch {
	case isStandard(module), o.hasScripts && (isRuntime || module.Path == ""):
		return plumbing
	case o.hasScripts && packagePlaces.MatchString(module.Path):
		return installed
	case o.Sampled && !o.hasScripts: // time that is spent in a library matters in itself
		return ownCode
	case isRuntime, systemPlaces.MatchString(module.Path), installations[path.Dir(module.Path)]:
		return installed
	}
	return ownCode
}

// findEntryFrames finds _start, which has no name in a stripped program, by what it calls.
func findEntryFrames(p *profile.Profile) map[uint32]bool {
	entries := map[uint32]bool{}
	for _, node := range p.Nodes {
		caller := p.Nodes[node.Caller]
		if node.Caller != 0 && caller.Caller == 0 && p.Frames[node.Frame].Function == "__libc_start_main" {
			entries[caller.Frame] = true
		}
	}
	return entries
}

// ofFrame is the least origin that a call at a frame can have. It reads no DWARF.
func (o *origins) ofFrame(id uint32) origin { return o.frames[id] }

func (o *origins) findOfFrame(id uint32) origin {
	frame := o.Frames[id]
	switch {
	case id == 0, o.entries[id]:
		return plumbing
	case frame.Kind != profile.Script:
		return o.modules[frame.Module]
	case packagePlaces.MatchString(o.Modules[frame.Module].Path), javaPackages.MatchString(frame.Function), testFrameworks.MatchString(frame.Function):
		return packagedScript
	}
	return ownCode
}

func (o *origins) ofCall(c call) origin {
	least := o.ofFrame(c.frame)
	// A function of the user's can have a header's line, if its inlined calls are not known.
	standardSource := rustSources.MatchString(c.Source) || c.inlined && standardHeaders.MatchString(c.Source)
	switch {
	case o.Frames[c.frame].Kind == profile.Script:
		return least
	case standardSource, inStandardNamespace(c.Short), allocatorNames.MatchString(c.Short), startNames.MatchString(c.Short), cgoNames.MatchString(c.Short):
		return plumbing
	case !o.Sampled && (testFrameworks.MatchString(c.Short) || packagedSources.MatchString(c.Source) && !standardHeaders.MatchString(c.Source)):
		return max(least, installed)
	}
	return least
}

func (o *origins) inStandardLibrary(frame uint32) bool { return o.standard[o.Frames[frame].Module] }

// isInterpreter reports a frame that only runs a script: the runtime's own code, compiled or generated.
func (o *origins) isInterpreter(id uint32) bool {
	frame := o.Frames[id]
	return o.hasScripts && frame.Kind != profile.Script && o.modules[frame.Module] == plumbing && !o.inStandardLibrary(id)
}

// inStandardNamespace takes a short name. A Rust method is the user's if its type or its trait is.
func inStandardNamespace(short string) bool {
	if !strings.HasPrefix(short, "<") {
		namespace, _, qualified := strings.Cut(short, "::")
		return qualified && slices.Contains(standardNamespaces, namespace)
	}
	header, _, _ := strings.Cut(short, ">::")
	for _, path := range rustPaths.FindAllStringSubmatch(header, -1) {
		if !slices.Contains(standardNamespaces, path[1]) {
			return false
		}
	}
	return strings.Contains(short, ">::")
}
