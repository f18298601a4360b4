package report

import (
	"bufio"
	"cmp"
	"fmt"
	"slices"

	"nativehook/internal/profile"
	"nativehook/internal/report/page"
	"nativehook/internal/text/layout"
	"nativehook/internal/text/printable"
)

// pageBuilder fills in the data of the HTML page.
type pageBuilder struct {
	*Report
	data      *page.Data
	measures  []measure // those that the profile can give
	grid      profile.Grid
	tree      *callTree // its frames are the page's places
	places    map[placeKey]uint32
	functions map[placeKey]uint32 // by name and file, or module
	tags      map[string]uint32
	bars      []*profile.Census // by the number of their ResidentBar
	marks     map[string]int    // the page's, by name
}

// placeKey is what makes two places differ. As in text, overloads that share a shown name are one.
type placeKey struct {
	name, module, file string
	line               int
	origin             origin
}

// PageData returns what the HTML page shows.
func (r *Report) PageData() *page.Data { return newPageBuilder(r).build() }

func (b *pageBuilder) writeTo(out *bufio.Writer) error { return page.Write(out, b.build()) }

func newPageBuilder(r *Report) *pageBuilder {
	const mostColumns = 512
	data := &page.Data{
		Title: printable.Line(r.options.Title), Subject: printable.Line(r.subject()), Notes: []string{}, Unrecorded: []string{},
		Estimated: r.Estimated, Compared: r.Compared, Sampled: r.Sampled, Scripts: r.blame.origins.hasScripts,
		Functions: []string{""}, Places: make([]page.Place, 1), Tags: []string{""},
		Start: r.From.Seconds(), Times: []float64{}, Processes: []page.Process{},
	}
	b := &pageBuilder{
		Report: r, data: data, grid: r.Grid(mostColumns),
		places: map[placeKey]uint32{}, functions: map[placeKey]uint32{}, tags: map[string]uint32{"": 0},
	}
	b.tree = r.newCallTree(b.placesAt)
	return b
}

func (b *pageBuilder) build() *page.Data {
	data := b.data
	for _, at := range b.grid {
		data.Times = append(data.Times, at.Seconds())
	}
	b.addMeasures()
	b.addProcesses()
	b.addCensuses()
	b.addMarks()
	b.addView(b.memory)
	for _, memory := range []string{"heap", "mappings", "anonymous", "file", "traced"} {
		if b.options.Memory == "" && memory != b.memory && b.isWorthAView(memory) {
			b.addView(memory)
		}
	}
	b.addHolders()
	for _, node := range b.tree.Nodes {
		data.Callers = append(data.Callers, node.Caller)
		data.NodePlaces = append(data.NodePlaces, node.Frame)
	}
	b.addNotes()
	return data
}

func (b *pageBuilder) addMeasures() {
	b.data.Measure = b.by.name
	for _, m := range b.Report.measures {
		if b.lacks(m) == "" {
			b.measures = append(b.measures, m)
			b.data.Measures = append(b.data.Measures, page.Measure{Name: m.name, Title: m.title, Meaning: m.meaning, Unit: m.unit})
		}
	}
	if b.options.By == "" && b.totals[profile.Heap].LostBytes > 0 {
		b.data.Measure = byLost.name
	}
}

// isWorthAView is false for a kind of memory with no stacks, and for a part that is all of its ledger.
func (b *pageBuilder) isWorthAView(memory string) bool {
	count := len(b.sitesOf(memory))
	ledger := ledgerNames[ledgerOf(memory)]
	return count > 0 && (memory == ledger || count < len(b.sitesOf(ledger)))
}

func (b *pageBuilder) addNotes() {
	b.noteWhatWasShown()
	for _, note := range b.Notes {
		b.data.Notes = append(b.data.Notes, printable.Line(note))
	}
	const mostUnrecorded = 200
	for _, missed := range b.Unrecorded[:min(len(b.Unrecorded), mostUnrecorded)] {
		b.data.Unrecorded = append(b.data.Unrecorded, printable.Line(describeUnrecorded(missed)+": "+missed.Reason))
	}
}

func familyOf(process *profile.Process) string {
	return printable.Line(cmp.Or(label(process), "[unnamed]"))
}

func (b *pageBuilder) addProcesses() {
	namesakes, runs := map[string]int{}, map[int32]int{}
	for _, process := range b.Processes {
		name := printable.Line(describe(process))
		namesakes[name]++
		if namesakes[name] > 1 { // it ran the same program again
			name = fmt.Sprintf("%s #%d", name, namesakes[name])
		}
		key := fmt.Sprint("pid ", process.PID)
		if runs[process.PID]++; runs[process.PID] > 1 { // an exec starts another process under the same pid
			key = fmt.Sprintf("%s #%d", key, runs[process.PID])
		}
		shown := page.Process{
			Key: key, Started: process.Started.Seconds(), Name: name, Family: familyOf(process), Threads: []page.Thread{},
			Histogram: append([]int64{}, process.Histogram...), RSS: b.residentSpan(process), Censuses: []page.ResidentBar{},
		}
		for _, thread := range process.Threads {
			values := make([]int64, len(b.measures))
			for i, m := range b.measures {
				values[i] = m.value(&thread.Counters)
			}
			shown.Threads = append(shown.Threads, page.Thread{Name: printable.Line(describeThread(thread)), Values: values})
		}
		b.data.Processes = append(b.data.Processes, shown)
	}
}

// placesAt returns the places of a frame of the profile, outermost first.
func (b *pageBuilder) placesAt(frame uint32) (places []uint32) {
	if frame == 0 {
		return []uint32{b.madeUpPlace(noStack)}
	}
	for _, c := range slices.Backward(b.blame.callsAt(frame)) {
		places = append(places, b.place(c))
	}
	return places
}

func (b *pageBuilder) madeUpPlace(name string) uint32 {
	return b.place(call{Line: profile.Line{Function: name, Short: name}})
}

func (b *pageBuilder) place(c call) uint32 {
	const longestWholeName = 500
	key := placeKey{name: b.blame.nameOf(c), file: c.Source, line: c.Line.Line, origin: c.origin}
	if b.Frames[c.frame].Module != 0 {
		key.module = b.blame.moduleOf(c.frame).Name()
	}
	if id, known := b.places[key]; known {
		return id
	}
	place := page.Place{
		Function: b.function(key), Module: printable.Line(key.module),
		File: printable.Line(key.file), Line: key.line, Origin: uint8(key.origin),
	}
	if c.Function != key.name {
		place.WholeName = layout.Elide(printable.Line(c.Function), longestWholeName)
	}
	b.places[key] = uint32(len(b.data.Places))
	b.data.Places = append(b.data.Places, place)
	return b.places[key]
}

// function tells apart functions of one name by their files, as text does.
func (b *pageBuilder) function(place placeKey) uint32 {
	key := placeKey{name: place.name, file: cmp.Or(place.file, place.module)}
	if _, known := b.functions[key]; !known {
		b.functions[key] = uint32(len(b.data.Functions))
		b.data.Functions = append(b.data.Functions, printable.Line(key.name))
	}
	return b.functions[key]
}

// number returns the index of a text in a list, and adds it if it is new.
func number(indexes map[string]uint32, list *[]string, text string) uint32 {
	index, known := indexes[text]
	if !known {
		index = uint32(len(*list))
		indexes[text] = index
		*list = append(*list, printable.Line(text))
	}
	return index
}

// addSources gives the text of their lines to the own frames of the top stacks.
func (b *pageBuilder) addSources(sites []uint32) {
	const stacksWithSource = 30
	for _, m := range b.measures {
		for _, id := range b.topSites(sites, m, stacksWithSource) {
			b.blame.noticeWrappers(b.Sites[id].Node)
			own := b.blame.ownCall(b.Sites[id].Node)
			place := b.place(own)
			if b.data.Places[place].Source == "" {
				b.data.Places[place].Source = printable.Line(b.sources.sourceOf(own))
			}
		}
	}
}
