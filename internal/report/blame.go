package report

import (
	"regexp"
	"slices"
	"strings"

	"nativehook/internal/linux/libraries"
	"nativehook/internal/profile"
	"nativehook/internal/text/names"
)

// A stack's own frame is its innermost one outside the allocator, the language's standard library
// and --wrappers. That is where a person would look, so it gets the blame.

// A call is one function of a stack: a frame, or a call that was inlined at it.
type call struct {
	profile.Line
	frame   uint32
	inlined bool
	library bool // it cannot be a stack's own frame
	// byFramePointer says that its callee has no unwind table, so a caller may be missing between them. Only callsOf sets it.
	byFramePointer bool
}

var (
	allocatorNames = regexp.MustCompile(`^(?:(?:__GI_)?_*(?:libc_)?` +
		`(?:[mc]alloc|realloc(?:array)?|p?valloc|(?:posix_)?memalign|aligned_alloc|mmap(?:64)?|mremap|strn?dup)$|operator new|__(?:rust|rdl)_)`)
	// startNames are the functions outside main or a thread's function.
	startNames = regexp.MustCompile(`^(?:_start|_start_c|__libc_start_(?:call_)?main|start_thread|_*clone3?)$`)
	// standardNamespaces are those of C++ and Rust. Rust's HashMap is the crate hashbrown.
	standardNamespaces = []string{"std", "__gnu_cxx", "__cxxabiv1", "core", "alloc", "hashbrown", "__rustc"}
	rustSources        = regexp.MustCompile(`^/rustc/[0-9a-f]+/|^/rust/deps/|/rustlib/src/rust/library/|^/usr/src/rustc-`)
	standardHeaders    = regexp.MustCompile(`/include/(?:[\w-]+/)?(?:c\+\+|bits)/`)
	// supportLibraries are the allocators, Rust's standard library, and what C's once had in files of their own.
	supportLibraries = regexp.MustCompile(`^lib(?:pthread|dl|gcc_s|jemalloc|tcmalloc\w*|mimalloc|std-[0-9a-f]+)(?:\.so|-[\d.]+so)`)
	// rustPaths finds the first part of each path in "<Type as Trait>".
	rustPaths = regexp.MustCompile(`(\w+)(?:::\w+)+`)
)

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

func (r *Report) isWrapper(line profile.Line) bool {
	wrappers := r.options.Wrappers
	return wrappers != nil && (wrappers.MatchString(line.Function) || wrappers.MatchString(line.Short))
}

func (r *Report) isLibrary(c call) bool {
	// A function of the user's can have a header's line, if its inlined calls are not known.
	standardSource := rustSources.MatchString(c.Source) || c.inlined && standardHeaders.MatchString(c.Source)
	return standardSource || inStandardNamespace(c.Short) || allocatorNames.MatchString(c.Short) || startNames.MatchString(c.Short) ||
		cgoNames.MatchString(c.Short) || r.isWrapper(c.Line)
}

func isRuntime(module profile.Module) bool {
	return libraries.IsStandard(module.Path) || libraries.IsLoader(module.Path) || supportLibraries.MatchString(module.Name())
}

func (r *Report) moduleOf(frame uint32) profile.Module { return r.Modules[r.Frames[frame].Module] }

// findEntryFrames finds _start, which has no name in a stripped program, by what it calls.
func (r *Report) findEntryFrames() map[uint32]bool {
	entries := map[uint32]bool{}
	for _, node := range r.Nodes {
		caller := r.Nodes[node.Caller]
		if node.Caller != 0 && caller.Caller == 0 && r.Frames[node.Frame].Function == "__libc_start_main" {
			entries[caller.Frame] = true
		}
	}
	return entries
}

// callsAt returns the calls at a frame, innermost first.
func (r *Report) callsAt(frame uint32) []call {
	if r.calls[frame] != nil {
		return r.calls[frame]
	}
	inRuntime := isRuntime(r.moduleOf(frame))
	isScript := r.Frames[frame].Kind == profile.Script
	var lines []profile.Line
	if name := r.Function(frame); inRuntime && name != "" && r.options.Depth == 0 {
		// Reading the C library's DWARF would take longer than all the rest.
		lines = []profile.Line{{Function: name, Short: names.Short(name)}}
	} else {
		lines = r.Lines(frame)
	}
	for i, line := range lines {
		c := call{Line: line, frame: frame, inlined: i < len(lines)-1}
		c.library = inRuntime || r.entries[frame] || r.isWrapper(line) || !isScript && r.isLibrary(c) || r.isScriptLibrary(c)
		r.calls[frame] = append(r.calls[frame], c)
	}
	return r.calls[frame]
}

// twinsOf is Profile.Twins for the frames that can be to blame.
func (r *Report) twinsOf(frame uint32) []string {
	if isRuntime(r.moduleOf(frame)) { // it has aliases on purpose
		return nil
	}
	return slices.DeleteFunc(r.Twins(frame), inStandardNamespace)
}

// callsOf returns the calls of a stack, innermost first.
func (r *Report) callsOf(node uint32) (calls []call) {
	for calleeHasNoTable := false; node != 0; node = r.Nodes[node].Caller {
		frame, first := r.Nodes[node].Frame, len(calls)
		calls = append(calls, r.callsAt(frame)...)
		calls[first].byFramePointer = calleeHasNoTable
		calleeHasNoTable = r.Frames[frame].NoTable
	}
	return calls
}

const noStack = "[no stack]"

// innermostCall returns the call in which a stack ends.
func (r *Report) innermostCall(node uint32) call {
	if node == 0 {
		return call{Line: profile.Line{Function: noStack, Short: noStack}}
	}
	return r.callsAt(r.Nodes[node].Frame)[0]
}

// ownCall returns a stack's own frame, or if all of it is library code, its innermost script or call.
func (r *Report) ownCall(node uint32) call {
	for at := node; at != 0; at = r.Nodes[at].Caller {
		for _, c := range r.callsAt(r.Nodes[at].Frame) {
			if !c.library {
				return c
			}
		}
	}
	for at := node; at != 0; at = r.Nodes[at].Caller {
		if frame := r.Nodes[at].Frame; r.Frames[frame].Kind == profile.Script { // the program may be an installed package
			return r.callsAt(frame)[0]
		}
	}
	return r.innermostCall(node)
}

// nameOf returns the name to show for a call.
func (r *Report) nameOf(c call) string {
	if r.options.FullNames {
		return c.Function
	}
	return c.Short
}
