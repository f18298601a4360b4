package report

import (
	"cmp"
	"fmt"
	"path"
	"slices"

	"nativehook/internal/profile"
)

// A group is the sum of the stacks that share a function, line, library, process, thread or tag.
type group struct {
	name    string // as JSON gives it
	short   string // as text gives it, if that differs
	file    string // of a function
	members int    // how many processes, in a group of those
	profile.Counters
}

func (g *group) shown() string { return cmp.Or(g.short, g.name) }

var groupings = []string{"stack", "function", "line", "innermost", "library", "process", "thread", "tag", "type"}

// A grouper sums stacks as --group says.
type grouper struct{ *Report }

func (r grouper) groups(sites []uint32) (groups []*group) {
	switch r.options.Group {
	case "thread":
		return r.threadGroups()
	case "type":
		return r.typeGroups()
	case "process":
		for _, f := range r.families(sites, r.ledger(), program) {
			f.short = r.describeFamily(f)
			groups = append(groups, &f.group)
		}
		return groups
	}
	type groupKey struct{ name, file string }
	byKey, files := map[groupKey]*group{}, map[string][]string{}
	for _, id := range sites {
		name, short, file := r.groupNames(&r.Sites[id])
		key := groupKey{name, file}
		if r.options.Format == Text && r.options.Group != "line" { // it could not tell overloads and instances apart
			key.name = short
		}
		if byKey[key] == nil {
			byKey[key] = &group{name: name, short: short, file: file}
			groups = append(groups, byKey[key])
			files[short] = append(files[short], file)
		}
		byKey[key].Add(r.Sites[id].Counters)
	}
	if r.options.Group == "function" || r.options.Group == "line" {
		for _, id := range r.topSites(sites, r.by, rankedGroups) {
			r.blame.noticeWrappers(r.Sites[id].Node)
			r.sources.noticeMissingLine(r.blame.ownCall(r.Sites[id].Node))
		}
	}
	for _, g := range groups {
		hasNamesake := slices.ContainsFunc(files[g.short], func(other string) bool { return other != g.file })
		if hasNamesake && g.file != "" && r.options.Group != "line" {
			g.short += "  " + path.Base(g.file)
		}
	}
	return groups
}

// groupNames returns the whole and the shown name of a site's group, and the file that tells it from its namesakes.
func (r grouper) groupNames(site *profile.Site) (name, short, file string) {
	var c call
	switch r.options.Group {
	case "tag":
		name = cmp.Or(site.Tag, "[no tag]")
		return name, name, ""
	case "library":
		name = r.blame.libraryOf(site.Node)
		return name, name, ""
	case "innermost":
		c = r.blame.innermostCall(site.Node)
	default:
		c = r.blame.ownCall(site.Node)
	}
	name, short = r.blame.wholeNameOf(c), r.blame.nameOf(c)
	switch {
	case r.options.Group != "line":
		return name, short, c.Source
	case c.Source == "":
		return name, short + "  (no line known)", ""
	case r.Frames[c.frame].Kind == profile.Script: // a runtime gives at most the line where a function begins
		return fmt.Sprintf("%s:%d %s", c.Source, c.Line.Line, name), fileAndLine(c) + "  " + short, ""
	}
	return fmt.Sprintf("%s:%d", c.Source, c.Line.Line), fileAndLine(c) + "  " + short, ""
}

func (r grouper) threadGroups() (groups []*group) {
	for _, process := range r.Processes {
		for _, thread := range process.Threads {
			name := describeThread(thread)
			if len(r.Processes) > 1 {
				name += " of " + describe(process)
			}
			groups = append(groups, &group{name: name, Counters: thread.Counters})
		}
	}
	return groups
}

func describeThread(thread profile.Thread) string {
	return fmt.Sprintf("%s (tid %d)", cmp.Or(thread.Name, "[unnamed]"), thread.TID)
}

func (r grouper) topGroups(groups []*group, limit int) []*group {
	return top(groups, limit, func(g *group) *profile.Counters { return &g.Counters }, r.by)
}
