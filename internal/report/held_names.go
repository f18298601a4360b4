package report

import (
	"regexp"
	"slices"
	"strings"

	"nativehook/internal/text/names"
)

// This file says what the blocks beneath a holder are.

// ring returns the nodes from a cycle's first to one that points back to it.
func (h *held) ring() []*held {
	for _, child := range h.children {
		if rest := child.ring(); rest != nil {
			return append([]*held{h}, rest...)
		}
	}
	if h.closesRing {
		return []*held{h}
	}
	return nil
}

// nameOfDropped names lost blocks by what they are.
func (t *holderTree) nameOfDropped(h *holder) string {
	path := h.children[:1]
	if ring := path[0].ring(); h.root == rootCycle && ring != nil {
		path = append(ring, ring[0])
	}
	var steps []string
	for _, node := range path {
		steps = append(steps, t.shortNameOf(node))
	}
	return strings.Join(steps, " > ")
}

// shortNameOf gives a node's class, or else the function that made it, or else its size.
func (t *holderTree) shortNameOf(h *held) string {
	switch maker := h.kind.maker; {
	case maker.isRest:
		return "other blocks"
	case maker.class != "":
		return t.className(maker.class)
	case h.stack() != 0:
		return t.blame.nameOf(t.blame.ownCall(h.stack()))
	}
	return size(h.kind.maker.size)
}

func (r *Report) className(class string) string {
	if r.options.FullNames {
		return class
	}
	return names.Short(class)
}

// containers tell what a block is from the standard library's calls that made it. The innermost counts.
var containers = []struct {
	calls *regexp.Regexp
	noun  string
}{
	{regexp.MustCompile(`^std::.*(basic_string|::string)\b`), "string"},
	{regexp.MustCompile(`^std::.*(\bvector|_Vector_base|__split_buffer)\b|^alloc::(raw_)?vec::`), "vector"},
	{regexp.MustCompile(`^std::.*(_Function_base|\bfunction|__function)\b`), "closure"},
	{regexp.MustCompile(`^std::.*(_M_allocate_buckets|__do_rehash|__rehash)\b|^hashbrown::`), "hash table"},
	{regexp.MustCompile(`^std::.*(_Hashtable|__hash_table)`), "hash node"},
	{regexp.MustCompile(`^std::.*(_Rb_tree|__tree)\b`), "tree node"},
	{regexp.MustCompile(`^std::.*(\blist|_List_base|forward_list|_Fwd_list_base)\b`), "list node"},
	{regexp.MustCompile(`^std::.*(\bdeque|_Deque_base)\b`), "deque block"},
}

// noun returns what the standard library has made a block for, or "".
func (h *held) noun() string {
	if class := h.kind.maker.class; class != "" && !inStandardNamespace(class) {
		return ""
	}
	for _, call := range slices.Backward(strings.Split(h.kind.maker.inside, "\n")) {
		for _, container := range containers {
			if container.calls.MatchString(call) {
				return container.noun
			}
		}
	}
	return ""
}
