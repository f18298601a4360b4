package report

import (
	"cmp"
	"fmt"
	"path"
	"regexp"
	"slices"
	"strings"

	"nativehook/internal/profile"
)

// The roots of holders, as JSON gives them.
const (
	rootGlobal      = "global"
	rootThreadLocal = "thread-local"
	rootStack       = "stack"
	rootMapping     = "mapping"
	rootShared      = "shared"
	rootLost        = "lost"
	rootCycle       = "cycle"
)

// A rootName says what a holder is.
type rootName struct {
	root   string
	name   string // the short form; "" for lost blocks, which are named by what they are
	phrase string // what follows "by" in text
	module string
	source string
	line   int
}

// A rootNamer names holders.
type rootNamer struct{ *Report }

func described(root, name string) rootName { return rootName{root: root, name: name, phrase: name} }

func (r rootNamer) name(h profile.Holder) rootName {
	switch {
	case h.Kind == profile.Doubtful:
		return described(rootMapping, "memory that may not be in use")
	case h.Kind == profile.OfAllocator:
		return described(rootMapping, "the allocator itself")
	case h.Kind == profile.SeveralLost:
		return described(rootLost, "several lost blocks together")
	case h.Kind == profile.Dropped && h.IsRest:
		return described(rootLost, "other lost blocks")
	case h.Kind == profile.Cycle && h.IsRest:
		return described(rootCycle, "other lost cycles")
	case h.Kind == profile.Dropped:
		return rootName{root: rootLost}
	case h.Kind == profile.Cycle:
		return rootName{root: rootCycle}
	case h.Count == 0:
		return described(rootShared, "many small roots")
	}
	roots := r.distinctRoots(h.Places[:h.Count], true)
	if len(roots) == 1 && !h.HasMore {
		return roots[0]
	}
	roots = r.distinctRoots(h.Places[:h.Count], false) // other members of each may lead there too
	var shortNames, phrases []string
	for _, root := range roots {
		shortNames, phrases = append(shortNames, root.name), append(phrases, root.phrase)
	}
	if h.HasMore {
		shortNames, phrases = append(shortNames, "others"), append(phrases, "others")
	}
	last := len(phrases) - 1
	return rootName{root: rootShared, name: strings.Join(shortNames, ", "), phrase: strings.Join(phrases[:last], ", ") + " and " + phrases[last] + " together"}
}

// distinctRoots joins the places of one variable into the member that has them all, and those of one stack into the outermost frame.
func (r rootNamer) distinctRoots(places []profile.Place, withMembers bool) (roots []rootName) {
	for len(places) > 0 {
		place, at := places[0], r.Locate(places[0])
		for places = places[1:]; len(places) > 0; places = places[1:] {
			next, nextAt := places[0], r.Locate(places[0])
			if next.Kind == profile.OnStack && place.Kind == profile.OnStack && next.TID == place.TID {
				place, at = next, nextAt
				continue
			}
			if next.Kind != place.Kind || next.Kind == profile.OnStack || next.Module != place.Module || nextAt.Name != at.Name || !r.areOneRoot(place, next, at) {
				break
			}
			at.Members = commonPrefix(at.Members, nextAt.Members)
		}
		if !withMembers {
			at.Members = nil
		}
		roots = append(roots, r.nameOne(place, at))
	}
	return roots
}

// areOneRoot takes two places of one module and name. Without a symbol, words that lie close together are likely to be one container's.
func (r rootNamer) areOneRoot(a, b profile.Place, at profile.Location) bool {
	const containerBytes = 64
	return a.Stack == b.Stack && (at.Name != "" || b.Address-a.Address < containerBytes)
}

func commonPrefix(a, b []string) []string {
	n := 0
	for n < min(len(a), len(b)) && a[n] == b[n] {
		n++
	}
	return slices.Clip(a[:n])
}

// localNumber is what gcc adds to the name of a function's static variable.
var localNumber = regexp.MustCompile(`\.\d+$`)

func (r rootNamer) nameOne(place profile.Place, at profile.Location) rootName {
	n := rootName{source: at.Source, line: at.Line}
	where := ""
	if place.Module.Path != "" {
		n.module = place.Module.Name()
		n.name = strings.Join(append([]string{cmp.Or(localNumber.ReplaceAllString(at.Name, ""), place.Offset())}, at.Members...), ".")
		if at.Source != "" {
			where = fmt.Sprintf(" (%s:%d)", path.Base(at.Source), at.Line)
		} else if at.Name != "" {
			where = " (" + n.module + ")"
		}
	}
	switch {
	case place.Kind == profile.Global:
		n.root, n.phrase = rootGlobal, "the global "+n.name+where
	case place.Kind == profile.ThreadLocal && n.name == "":
		return described(rootThreadLocal, "the C library's data for each thread")
	case place.Kind == profile.ThreadLocal:
		n.root, n.phrase = rootThreadLocal, "the thread-local "+n.name+where
	case place.Kind == profile.OnStack && n.name == "":
		n.root, n.name = rootStack, "thread "+place.Thread
		n.phrase = "the stack of " + n.name
	case place.Kind == profile.OnStack:
		n.root, n.phrase = rootStack, "the stack of "+n.name+where+" in thread "+place.Thread
		n.name += " in thread " + place.Thread
	case place.Stack != 0:
		own := r.blame.ownCall(place.Stack)
		n = described(rootMapping, "memory mapped by "+r.blame.nameOf(own))
		n.module, n.source, n.line = r.blame.moduleOf(own.frame).Name(), own.Source, own.Line.Line
		n.phrase += whereOf(own)
	default:
		return described(rootMapping, cmp.Or(place.Name, "anonymous memory"))
	}
	return n
}

// whereOf gives " (file:line)", or "" for a call that has none.
func whereOf(c call) string {
	if c.Source == "" {
		return ""
	}
	return " (" + fileAndLine(c) + ")"
}
