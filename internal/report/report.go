// Package report answers questions about a profile, as text, JSON, folded stacks,
// pprof or HTML, and checks it against a budget.
package report

import (
	"bufio"
	"cmp"
	"errors"
	"fmt"
	"io"
	"maps"
	"regexp"
	"slices"
	"strings"

	"nativehook/internal/profile"
)

// Options choose what a report shows. Each zero value is the usual choice.
type Options struct {
	Format string // text, json, folded, pprof or html
	By     string // a measure; without one, text gives an overview
	Group  string // stack, function, library, thread or tag
	Memory string // heap, mappings, anonymous, file or traced
	Top    int    // how many entries
	Depth  int    // how many frames of each stack, in text

	Focus, Ignore *regexp.Regexp // keep, or drop, the stacks in which this matches
	Wrappers      *regexp.Regexp // more functions that only pass an allocation on

	Title string // what was read, such as the file's name
}

var writers = map[string]func(*Report, *bufio.Writer) error{
	"text": (*Report).writeText, "json": (*Report).writeJSON, "folded": (*Report).writeFolded,
	"pprof": (*Report).writePprof, "html": (*Report).writeHTML,
}

var groupings = []string{"stack", "function", "library", "thread", "tag"}

var memories = map[string][]profile.Type{
	"heap": {profile.Malloc, profile.Sample}, "mappings": {profile.Mmap, profile.File},
	"anonymous": {profile.Mmap}, "file": {profile.File}, "traced": {profile.Traced},
}

// ledgerNames are the keys of memories that stand for a whole ledger.
var ledgerNames = [profile.Ledgers]string{"heap", "mappings", "traced"}

// Check finds the faults that show without a profile.
func (o *Options) Check() error {
	var measureNames []string
	for _, m := range heapMeasures {
		measureNames = append(measureNames, m.name)
	}
	for _, option := range []struct {
		name  string
		value *string
		known []string
	}{
		{"format", &o.Format, slices.Sorted(maps.Keys(writers))}, {"by", &o.By, append(measureNames, "period")},
		{"group", &o.Group, groupings}, {"memory", &o.Memory, slices.Sorted(maps.Keys(memories))},
	} {
		if *option.value = strings.ToLower(*option.value); *option.value != "" && !slices.Contains(option.known, *option.value) {
			return fmt.Errorf("--%s is one of %s, not %q", option.name, strings.Join(option.known, ", "), *option.value)
		}
	}
	o.Format = cmp.Or(o.Format, "text")
	switch {
	case o.Top < 0 || o.Depth < 0:
		return errors.New("--top and --depth cannot be negative")
	case o.grouped() && o.Format != "text" && o.Format != "json":
		return fmt.Errorf("--group works with text and json; %s always has whole stacks", o.Format)
	case o.Group == "thread" && (o.filtered() || cmp.Or(o.Memory, "heap") != "heap" || o.By == "growth" || o.By == "lost"):
		return errors.New("threads have heap totals and no stacks, so --group thread excludes --focus, --ignore, --memory, --by growth and --by lost")
	}
	return nil
}

func (o *Options) grouped() bool  { return o.Group != "" && o.Group != "stack" }
func (o *Options) filtered() bool { return o.Focus != nil || o.Ignore != nil }

// A Report is a profile with the options that were checked against it.
type Report struct {
	*profile.Profile
	options  Options
	measures []measure // those of this kind of profile
	by       measure
	memory   string
	selected []uint32 // the sites that pass Focus and Ignore
}

// New prepares a report, and adds to the profile's notes what its health calls for.
// It fails if the profile cannot answer what the options ask.
func New(p *profile.Profile, options Options) (*Report, error) {
	if err := options.Check(); err != nil {
		return nil, err
	}
	r := &Report{Profile: p, options: options, measures: heapMeasures, memory: options.Memory}
	if p.Sampled {
		r.measures = sampleMeasures
	}
	i := slices.IndexFunc(r.measures, func(m measure) bool { return options.By == "" || m.name == options.By })
	switch {
	case i < 0 && p.Sampled:
		return nil, fmt.Errorf("CPU samples have no --by %s; use count or period", options.By)
	case i < 0:
		return nil, fmt.Errorf("--by %s is for CPU samples, and this is a heap trace", options.By)
	case r.lacks(r.measures[i]) != "":
		return nil, fmt.Errorf("--by %s: %s", options.By, r.lacks(r.measures[i]))
	case options.Group == "thread" && p.Lacks.Threads != "":
		return nil, fmt.Errorf("--group thread: %s", p.Lacks.Threads)
	}
	r.by = r.measures[i]
	r.selectSites()
	if r.memory == "" {
		r.memory = r.likeliestMemory()
	}
	r.noteHealth()
	return r, nil
}

// Write writes the report in the chosen format.
func (r *Report) Write(w io.Writer) error {
	out := bufio.NewWriterSize(w, 64<<10)
	if err := writers[r.options.Format](r, out); err != nil {
		return err
	}
	return out.Flush()
}

func (r *Report) selectSites() {
	var focused, ignored []bool
	if r.options.Focus != nil {
		focused = r.Matches(r.options.Focus)
	}
	if r.options.Ignore != nil {
		ignored = r.Matches(r.options.Ignore)
	}
	r.selected = make([]uint32, 0, len(r.Sites))
	for id := range r.Sites {
		site := &r.Sites[id]
		if (site.Allocations != 0 || site.Counters != (profile.Counters{})) && (focused == nil || focused[site.Node]) && (ignored == nil || !ignored[site.Node]) {
			r.selected = append(r.selected, uint32(id))
		}
	}
	if r.options.filtered() {
		r.Notef("--focus and --ignore kept %s of %s; totals cover all", count(int64(len(r.selected))), plural(int64(len(r.Sites)), "stack"))
	}
}

// likeliestMemory is the heap, unless that has nothing to show.
func (r *Report) likeliestMemory() string {
	order := []string{"heap", "traced", "mappings"}
	if r.options.Group == "tag" {
		order = []string{"traced", "mappings"} // heap blocks have no tags
	}
	for _, memory := range order {
		if r.Totals(memories[memory][0].Ledger()) != (profile.Counters{}) {
			return memory
		}
	}
	return "heap"
}

// sitesOf returns the selected sites of a kind of memory.
func (r *Report) sitesOf(memory string) []uint32 {
	types := memories[memory]
	return r.keep(r.selected, func(site *profile.Site) bool { return slices.Contains(types, site.Type) })
}

// exportedSites is for the formats that hold every kind of memory unless one is asked for.
func (r *Report) exportedSites() []uint32 {
	if r.options.Memory == "" {
		return r.selected
	}
	return r.sitesOf(r.memory)
}

func (r *Report) keep(sites []uint32, wanted func(*profile.Site) bool) []uint32 {
	kept := profile.Reserve[uint32](nil, len(sites))
	for _, id := range sites {
		if wanted(&r.Sites[id]) {
			kept = append(kept, id)
		}
	}
	return kept
}

func (r *Report) sum(sites []uint32) (total profile.Counters) {
	for _, id := range sites {
		total.Add(r.Sites[id].Counters)
	}
	return total
}

// topSites orders sites by a measure, and keeps the first limit of them unless that is 0.
func (r *Report) topSites(sites []uint32, by measure, limit int) []uint32 {
	return top(sites, limit, func(id uint32) *profile.Counters { return &r.Sites[id].Counters }, by)
}

// top ranks by the size of a measure, so that in a comparison a fall stands beside an equal rise.
func top[T any](items []T, limit int, counters func(T) *profile.Counters, by measure) []T {
	type ranked struct {
		size, tieBreak int64
		index          int
	}
	compare := func(a, b ranked) int {
		return cmp.Or(cmp.Compare(b.size, a.size), cmp.Compare(b.tieBreak, a.tieBreak), a.index-b.index)
	}
	if limit == 0 || limit > len(items) {
		limit = len(items)
	}
	var best []ranked
	var floor *ranked // the last that was kept when best was cut back
	for i, item := range items {
		c := counters(item)
		value := by.value(c)
		if entry := (ranked{max(value, -value), c.AllocatedBytes, i}); floor == nil || compare(entry, *floor) < 0 {
			best = append(best, entry)
		}
		if len(best) > 2*limit+64 {
			slices.SortFunc(best, compare)
			best, floor = best[:limit], new(best[limit-1])
		}
	}
	slices.SortFunc(best, compare)
	result := make([]T, limit)
	for i := range result {
		result[i] = items[best[i].index]
	}
	return result
}
