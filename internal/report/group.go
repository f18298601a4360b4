package report

import (
	"cmp"
	"fmt"

	"nativehook/internal/profile"
)

// A group is the sum of the stacks that share a function, line, library, process, thread or tag.
type group struct {
	name    string // as JSON gives it
	short   string // as text gives it, if that differs
	members int    // how many processes, in a group of those
	profile.Counters
}

func (g *group) shown() string { return cmp.Or(g.short, g.name) }

var groupings = []string{"stack", "function", "line", "innermost", "library", "process", "thread", "tag"}

// A grouper sums stacks as --group says.
type grouper struct{ *Report }

func (r grouper) groups(sites []uint32) (groups []*group) {
	switch r.options.Group {
	case "thread":
		return r.threadGroups()
	case "process":
		for _, f := range r.families(sites, r.ledger(), program) {
			f.short = r.describeFamily(f)
			groups = append(groups, &f.group)
		}
		return groups
	}
	// Text sums the overloads and instances that share a short name, since it could not tell them apart.
	mergesNamesakes := r.options.Format == Text && r.options.Group != "line"
	byKey, members := map[string]*group{}, map[*group][]uint32{}
	for _, id := range sites {
		name, short := r.groupNames(&r.Sites[id])
		key := name
		if mergesNamesakes {
			key = short
		}
		g := byKey[key]
		if g == nil {
			g = &group{name: name, short: short}
			byKey[key] = g
			groups = append(groups, g)
		}
		members[g] = append(members[g], id)
	}
	for _, g := range groups {
		g.Counters = r.total(members[g], r.ledger())
	}
	return groups
}

// groupNames returns the whole and the shown name of a site's group.
func (r grouper) groupNames(site *profile.Site) (name, short string) {
	switch r.options.Group {
	case "tag":
		name = cmp.Or(site.Tag, "[no tag]")
		return name, name
	case "library":
		name = r.blame.libraryOf(site.Node)
		return name, name
	case "innermost":
		c := r.blame.innermostCall(site.Node)
		return c.Function, r.blame.nameOf(c)
	}
	own := r.blame.ownCall(site.Node)
	switch {
	case r.options.Group == "function":
		return own.Function, r.blame.nameOf(own)
	case own.Source == "":
		return own.Function, r.blame.nameOf(own) + "  (no line known)"
	}
	return fmt.Sprintf("%s:%d", own.Source, own.Line.Line), fileAndLine(own) + "  " + r.blame.nameOf(own)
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
