// Package report answers questions about a profile, as text, JSON, folded stacks,
// pprof or HTML, and checks it against a budget.
package report

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"

	"nativehook/internal/mapped"
	"nativehook/internal/profile"
	"nativehook/internal/text/words"
)

// Options choose what a report shows. Each zero value is the usual choice.
type Options struct {
	Format Format // one of Formats
	By     string // a measure; without one, text gives an overview
	Group  string // one of groupings
	Memory string // heap, mappings, anonymous, file or traced
	Top    int    // how many entries
	Depth  int    // how many frames of each stack, in text

	Focus, Ignore *regexp.Regexp // keep, or drop, the stacks in which this matches
	Wrappers      *regexp.Regexp // more functions that only pass an allocation on

	Arguments bool // show those of each process
	FullNames bool // show whole names, and cut none to fit
	// ShowSource reads the source lines of the top entries from this machine's files, at paths that
	// the recorded program chose. It must stay off where the report goes to someone else unseen.
	ShowSource bool
	Width      int  // of text, in columns
	Color      bool // text may use a terminal's colours

	Gate CheckOptions

	Title string // what was read, such as the file's name
}

var memories = map[string][]profile.Type{
	"heap": {profile.Malloc, profile.Sample}, "mappings": {profile.Mmap, profile.File},
	"anonymous": {profile.Mmap}, "file": {profile.File}, "traced": {profile.Traced},
}

// ledgerNames are the keys of memories that stand for a whole ledger.
var ledgerNames = [profile.Ledgers]string{"heap", "mappings", "traced"}

func ledgerOf(memory string) profile.Ledger { return memories[memory][0].Ledger() }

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
		{"by", &o.By, append(measureNames, byRetained.name, "period")},
		{"group", &o.Group, groupings}, {"memory", &o.Memory, slices.Sorted(maps.Keys(memories))},
	} {
		*option.value = strings.ToLower(*option.value)
		if *option.value != "" && !slices.Contains(option.known, *option.value) {
			return fmt.Errorf("--%s is one of %s, not %q", option.name, strings.Join(option.known, ", "), *option.value)
		}
	}
	o.Format = cmp.Or(o.Format, Text)
	o.Gate.Format = cmp.Or(o.Gate.Format, Text)
	switch {
	case !slices.Contains(Formats, o.Format) || !slices.Contains(VerdictFormats, o.Gate.Format):
		return fmt.Errorf("a report is one of %v, and a verdict one of %v", Formats, VerdictFormats)
	case o.Top < 0 || o.Depth < 0:
		return errors.New("--top and --depth cannot be negative")
	case o.grouped() && o.Format != Text && o.Format != JSON:
		return fmt.Errorf("--group works with text and json; %s always has whole stacks", o.Format)
	case o.Group == "thread" && (o.filtered() || cmp.Or(o.Memory, "heap") != "heap" || slices.Contains([]string{"growth", "lost", "resident", "pinned"}, o.By)):
		return errors.New("threads have heap totals and no stacks, so --group thread excludes --focus, --ignore, --memory, --by growth and --by lost, resident or pinned")
	case o.By == byRetained.name && o.grouped() && o.Group != "type":
		return fmt.Errorf("--by retained ranks holders, so it excludes --group %s", o.Group)
	case o.Group == "type" && (o.filtered() || !slices.Contains([]string{"", byLeaked.name, byRetained.name}, o.By)):
		return errors.New("types have live blocks and no stacks, so --group type excludes --focus, --ignore and --by")
	case (o.By == byRetained.name || o.Group == "type") && cmp.Or(o.Memory, "heap") != "heap":
		return fmt.Errorf("--memory %s has no holders or types; only heap blocks do", o.Memory)
	case o.By == "resident" && o.Memory == "traced", o.By == "pinned" && cmp.Or(o.Memory, "heap") != "heap":
		return fmt.Errorf("--memory %s has no %s bytes", o.Memory, o.By)
	}
	return nil
}

func (o *Options) grouped() bool      { return o.Group != "" && o.Group != "stack" }
func (o *Options) ranksHolders() bool { return o.By == byRetained.name && !o.grouped() }
func (o *Options) filtered() bool     { return o.Focus != nil || o.Ignore != nil }

// A Report is a profile with the options that were checked against it.
type Report struct {
	*profile.Profile
	options  Options
	measures []measure // those of this kind of profile
	by       measure
	memory   string
	selected []uint32 // the sites that pass Focus and Ignore
	totals   [profile.Ledgers]profile.Counters

	blame    *blame
	sources  *sources
	figures  figures
	grouper  grouper
	censuses censusReader
	health   healthCheck
}

// ledger returns the ledger of the chosen memory.
func (r *Report) ledger() profile.Ledger { return ledgerOf(r.memory) }

// New prepares a report, and adds to the profile's notes what its health calls for.
// It fails if the profile cannot answer what the options ask.
func New(p *profile.Profile, options Options) (*Report, error) {
	if err := options.Check(); err != nil {
		return nil, err
	}
	if !options.Arguments {
		p.HideArguments()
	}
	if !p.Compared {
		p.ChargeLost()
	}
	r := &Report{Profile: p, options: options, measures: measuresOf(p, options), memory: options.Memory}
	r.blame = newBlame(p, options)
	r.sources = &sources{Profile: p, wanted: options.ShowSource, files: map[string][]string{}, lacking: map[string][]string{}}
	r.figures = figures{estimated: p.Estimated, compared: p.Compared}
	r.grouper, r.censuses, r.health = grouper{r}, censusReader{r}, healthCheck{r}
	for ledger := range profile.Ledgers {
		r.totals[ledger] = p.Totals(ledger)
		p.ChargePeak(p.Peak(ledger), ledger)
	}
	isOfHolders := options.By == byRetained.name || options.Group == "type"
	i := slices.IndexFunc(r.measures, func(m measure) bool { return options.By == "" || isOfHolders || m.name == options.By })
	switch {
	case isOfHolders && r.lacks(byRetained) != "":
		return nil, errors.New(r.lacks(byRetained))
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
	if p.Sampled && options.By == "" && (options.Format == Text || options.Format == HTML) {
		r.by = byPeriod // as perf ranks; the formats for other tools count samples
	}
	r.selectSites()
	if isOfHolders {
		r.memory = "heap"
	} else if r.memory == "" {
		r.memory = r.likeliestMemory()
	}
	r.health.noteHealth()
	return r, nil
}

// stackFilter returns a function that reports whether a node passes Focus and Ignore.
func (r *Report) stackFilter() func(node uint32) bool {
	var focused, ignored []bool
	if r.options.Focus != nil {
		focused = r.Matches(r.options.Focus)
	}
	if r.options.Ignore != nil {
		ignored = r.Matches(r.options.Ignore)
	}
	return func(node uint32) bool { return (focused == nil || focused[node]) && (ignored == nil || !ignored[node]) }
}

func (r *Report) selectSites() {
	passes := r.stackFilter()
	r.selected = make([]uint32, 0, len(r.Sites))
	for id := range r.Sites {
		site := &r.Sites[id]
		counts := site.Allocations != 0 || r.hasCounts(site.Counters)
		if counts && passes(site.Node) {
			r.selected = append(r.selected, uint32(id))
		}
	}
	if r.options.filtered() {
		r.Notef("--focus and --ignore kept %s of %s; %s",
			words.Digits(int64(len(r.selected))), words.Count(int64(len(r.Sites)), "stack"), formats[r.options.Format].filtered)
	}
}

// hasCounts leaves out resident bytes unless they are asked for. They differ between any two runs, and a window
// does not limit them, so otherwise they would bring in stacks in which nothing happened.
func (r *Report) hasCounts(c profile.Counters) bool {
	if !r.by.isOfCensus() && r.options.Format != HTML {
		c.ResidentBytes, c.PinnedBytes = 0, 0
	}
	return c != profile.Counters{}
}

// likeliestMemory is the heap, unless that has nothing to show.
func (r *Report) likeliestMemory() string {
	order := []string{"heap", "traced", "mappings"}
	if r.options.Group == "tag" {
		order = []string{"traced", "mappings"} // heap blocks have no tags
	}
	for _, memory := range order {
		if r.totals[ledgerOf(memory)] != (profile.Counters{}) {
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
	kept := mapped.Reserve[uint32](nil, len(sites))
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

// rising returns the sites that have some of a measure, or in a comparison more than before.
func (r *Report) rising(sites []uint32, by measure) []uint32 {
	return r.keep(sites, func(site *profile.Site) bool { return by.value(&site.Counters) > 0 })
}

// noteWhatWasShown adds the notes that depend on which stacks a format has shown.
func (r *Report) noteWhatWasShown() {
	r.blame.noteWrappers()
	r.sources.noteMissingLines()
}
