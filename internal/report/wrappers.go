package report

import (
	"regexp"

	"nativehook/internal/formats/machinecode"
	"nativehook/internal/profile"
	"nativehook/internal/text/names"
)

// wrapperNames are those of an allocation function with a prefix, such as xmalloc, sqlite3MemRealloc and g_strdup.
var wrapperNames = regexp.MustCompile(`(?:[mMcC]alloc|(?:^|[^p])[rR]ealloc|[mM]em_?[aA]lloc|memalign|[sS]trn?dup|memdup)` +
	`(?:z|\d+|_?n|_?[aA]rray|_usable\w*|_internal|_unguarded|_or_die|Raw\w*|Zero)?$`)

// findWrappers says for each frame whether its function only passes an allocation on. Following machine
// code is slow, so it looks only at the frames that have nothing but plumbing inside them.
func findWrappers(p *profile.Profile, origins *origins) []bool {
	isWrapper := make([]bool, len(p.Frames))
	if p.Sampled {
		return isWrapper
	}
	isKnown, isPassed := make([]bool, len(p.Frames)), make([]bool, len(p.Frames))
	passes := func(frame uint32) bool {
		if !isKnown[frame] && p.Frames[frame].Kind != profile.Script {
			name := names.Short(p.Function(frame))
			isPlumbing := origins.ofFrame(frame) == plumbing || inStandardNamespace(name) || allocatorNames.MatchString(name)
			isWrapper[frame] = !isPlumbing && looksLikeAWrapper(name, p.Role(frame))
			isKnown[frame], isPassed[frame] = true, isPlumbing || isWrapper[frame]
		}
		return isPassed[frame]
	}
	visited := make([]bool, len(p.Nodes))
	for i := range p.Sites {
		for node := p.Sites[i].Node; node != 0 && !visited[node] && passes(p.Nodes[node].Frame); node = p.Nodes[node].Caller {
			visited[node] = true
		}
	}
	return isWrapper
}

// looksLikeAWrapper goes by a function's machine code. Its name decides where that is inlined, absent or unclear.
func looksLikeAWrapper(name string, role machinecode.Role) bool {
	return role == machinecode.Wrapper || role == machinecode.Unknown && wrapperNames.MatchString(name)
}
