package report

import (
	"cmp"
	"fmt"
	"regexp"

	"nativehook/internal/profile"
)

// A group is the sum of the stacks that share a function, library, thread or tag.
type group struct {
	name string
	profile.Counters
}

var (
	// allocators pass on a request of their caller's, who is the one to blame.
	allocators = regexp.MustCompile(`^(?:(?:__GI_)?_*(?:libc_)?(?:[mc]alloc|realloc(?:array)?|p?valloc|(?:posix_)?memalign|aligned_alloc|mmap(?:64)?|mremap|strn?dup)$` +
		`|operator new|__(?:rust|rdl)_|<?alloc::(?:alloc|raw_vec)|std::(?:__\w+::)?(?:__libcpp_|(?:__new_)?allocator)|__gnu_cxx::new_allocator)`)
	runtimeLibraries = regexp.MustCompile(`^(?:libc|libstdc\+\+|libc\+\+(?:abi|_shared)?)[.-]|^ld-musl`)
)

func (r *Report) isWrapper(function string) bool {
	return !r.Sampled && allocators.MatchString(function) || r.options.Wrappers != nil && r.options.Wrappers.MatchString(function)
}

// blamedFunction returns the innermost function at a frame that is no wrapper, or "".
func (r *Report) blamedFunction(frame uint32) string {
	for _, line := range r.Lines(frame) {
		if !r.isWrapper(line.Function) {
			return line.Function
		}
	}
	return ""
}

func (r *Report) blamedLibrary(frame uint32) string {
	module := r.Modules[r.Frames[frame].Module].Name()
	if !r.Sampled && runtimeLibraries.MatchString(module) || r.isWrapper(r.Function(frame)) {
		return ""
	}
	if r.Frames[frame].Kind == profile.Script {
		return cmp.Or(r.Lines(frame)[0].Source, module)
	}
	return module
}

// blamer returns a function that names a stack by its innermost frame for which name gives
// something, or else by the fallback of its innermost frame. It looks at no frame twice.
func (r *Report) blamer(name, fallback func(frame uint32) string) func(node uint32) string {
	byFrame, byNode := map[uint32]string{}, map[uint32]string{0: ""}
	var blame func(node uint32) string
	blame = func(node uint32) string {
		if found, ok := byNode[node]; ok {
			return found
		}
		frame := r.Nodes[node].Frame
		found, ok := byFrame[frame]
		if !ok {
			found = name(frame)
			byFrame[frame] = found
		}
		if found == "" {
			found = blame(r.Nodes[node].Caller)
			byNode[node] = found
		}
		return found
	}
	return func(node uint32) string {
		if node == 0 {
			return noStack
		}
		return cmp.Or(blame(node), fallback(r.Nodes[node].Frame))
	}
}

const noStack = "[no stack]"

func (r *Report) functionBlamer() func(node uint32) string {
	return r.blamer(r.blamedFunction, func(frame uint32) string { return r.Lines(frame)[0].Function })
}

func (r *Report) groups(sites []uint32) []*group {
	var nameOf func(*profile.Site) string
	switch r.options.Group {
	case "thread":
		return r.threadGroups()
	case "tag":
		nameOf = func(site *profile.Site) string { return cmp.Or(site.Tag, "[no tag]") }
	case "library":
		blame := r.blamer(r.blamedLibrary, func(frame uint32) string { return r.Modules[r.Frames[frame].Module].Name() })
		nameOf = func(site *profile.Site) string { return blame(site.Node) }
	default:
		blame := r.functionBlamer()
		nameOf = func(site *profile.Site) string { return blame(site.Node) }
	}
	var groups []*group
	byName := map[string]*group{}
	for _, id := range sites {
		name := nameOf(&r.Sites[id])
		if byName[name] == nil {
			byName[name] = &group{name: name}
			groups = append(groups, byName[name])
		}
		byName[name].Add(r.Sites[id].Counters)
	}
	return groups
}

func (r *Report) threadGroups() (groups []*group) {
	for _, process := range r.Processes {
		for _, thread := range process.Threads {
			name := fmt.Sprintf("%s (tid %d)", cmp.Or(thread.Name, "[unnamed]"), thread.TID)
			if len(r.Processes) > 1 {
				name += " of " + describe(process)
			}
			groups = append(groups, &group{name, thread.Counters})
		}
	}
	return groups
}

func (r *Report) topGroups(groups []*group, limit int) []*group {
	return top(groups, limit, func(g *group) *profile.Counters { return &g.Counters }, r.by)
}
