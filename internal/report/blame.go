package report

import (
	"regexp"
	"slices"
	"strings"

	"nativehook/internal/linux/libraries"
	"nativehook/internal/profile"
	"nativehook/internal/text/names"
)

// blame finds each stack's own frame: its innermost one outside the allocator, the language's standard library
// and --wrappers. That is where a person would look.
type blame struct {
	*profile.Profile
	options    Options
	calls      [][]call        // by frame; see callsAt
	entries    map[uint32]bool // the frames in which programs begin
	hasScripts bool
}

func newBlame(p *profile.Profile, options Options) *blame {
	b := &blame{Profile: p, options: options, calls: make([][]call, len(p.Frames))}
	b.entries = b.findEntryFrames()
	b.hasScripts = b.findScripts()
	return b
}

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

func (b *blame) isWrapper(line profile.Line) bool {
	wrappers := b.options.Wrappers
	return wrappers != nil && (wrappers.MatchString(line.Function) || wrappers.MatchString(line.Short))
}

func (b *blame) isLibrary(c call) bool {
	// A function of the user's can have a header's line, if its inlined calls are not known.
	standardSource := rustSources.MatchString(c.Source) || c.inlined && standardHeaders.MatchString(c.Source)
	return standardSource || inStandardNamespace(c.Short) || allocatorNames.MatchString(c.Short) || startNames.MatchString(c.Short) ||
		cgoNames.MatchString(c.Short) || b.isWrapper(c.Line)
}

func isRuntime(module profile.Module) bool {
	return libraries.IsStandard(module.Path) || libraries.IsLoader(module.Path) || supportLibraries.MatchString(module.Name())
}

func (b *blame) moduleOf(frame uint32) profile.Module { return b.Modules[b.Frames[frame].Module] }

// findEntryFrames finds _start, which has no name in a stripped program, by what it calls.
func (b *blame) findEntryFrames() map[uint32]bool {
	entries := map[uint32]bool{}
	for _, node := range b.Nodes {
		caller := b.Nodes[node.Caller]
		if node.Caller != 0 && caller.Caller == 0 && b.Frames[node.Frame].Function == "__libc_start_main" {
			entries[caller.Frame] = true
		}
	}
	return entries
}

// callsAt returns the calls at a frame, innermost first.
func (b *blame) callsAt(frame uint32) []call {
	if b.calls[frame] != nil {
		return b.calls[frame]
	}
	inRuntime := isRuntime(b.moduleOf(frame))
	isScript := b.Frames[frame].Kind == profile.Script
	var lines []profile.Line
	if name := b.Function(frame); inRuntime && name != "" && b.options.Depth == 0 {
		// Reading the C library's DWARF would take longer than all the rest.
		lines = []profile.Line{{Function: name, Short: names.Short(name)}}
	} else {
		lines = b.Lines(frame)
	}
	for i, line := range lines {
		c := call{Line: line, frame: frame, inlined: i < len(lines)-1}
		c.library = inRuntime || b.entries[frame] || b.isWrapper(line) || !isScript && b.isLibrary(c) || b.isScriptLibrary(c)
		b.calls[frame] = append(b.calls[frame], c)
	}
	return b.calls[frame]
}

// twinsOf is Profile.Twins for the frames that can be to blame.
func (b *blame) twinsOf(frame uint32) []string {
	if isRuntime(b.moduleOf(frame)) { // it has aliases on purpose
		return nil
	}
	return slices.DeleteFunc(b.Twins(frame), inStandardNamespace)
}

// callsOf returns the calls of a stack, innermost first.
func (b *blame) callsOf(node uint32) (calls []call) {
	for calleeHasNoTable := false; node != 0; node = b.Nodes[node].Caller {
		frame, first := b.Nodes[node].Frame, len(calls)
		calls = append(calls, b.callsAt(frame)...)
		calls[first].byFramePointer = calleeHasNoTable
		calleeHasNoTable = b.Frames[frame].NoTable
	}
	return calls
}

const noStack = "[no stack]"

// innermostCall returns the call in which a stack ends.
func (b *blame) innermostCall(node uint32) call {
	if node == 0 {
		return call{Line: profile.Line{Function: noStack, Short: noStack}}
	}
	return b.callsAt(b.Nodes[node].Frame)[0]
}

// ownCall returns a stack's own frame, or if all of it is library code, its innermost script or call.
func (b *blame) ownCall(node uint32) call {
	for at := node; at != 0; at = b.Nodes[at].Caller {
		for _, c := range b.callsAt(b.Nodes[at].Frame) {
			if !c.library {
				return c
			}
		}
	}
	for at := node; at != 0; at = b.Nodes[at].Caller {
		if frame := b.Nodes[at].Frame; b.Frames[frame].Kind == profile.Script { // the program may be an installed package
			return b.callsAt(frame)[0]
		}
	}
	return b.innermostCall(node)
}

// nameOf returns the name to show for a call.
func (b *blame) nameOf(c call) string {
	if b.options.FullNames {
		return c.Function
	}
	return c.Short
}

// libraryOf returns the module of a stack's own frame. CPU time is its innermost module's, as in perf.
func (b *blame) libraryOf(node uint32) string {
	if node == 0 {
		return noStack
	}
	c := b.innermostCall(node)
	if !b.Sampled || b.isWrapper(c.Line) {
		c = b.ownCall(node)
	}
	if b.Frames[c.frame].Kind == profile.Script && c.Source != "" {
		return c.Source
	}
	return b.moduleOf(c.frame).Name()
}
