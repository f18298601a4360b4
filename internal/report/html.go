package report

import (
	"bufio"
	"cmp"
	"crypto/sha256"
	_ "embed"
	"encoding/base64"
	"slices"
	"strings"
	"time"

	"nativehook/internal/profile"
	"nativehook/internal/text/printable"
	"nativehook/internal/text/words"
)

var (
	//go:embed page/page.html
	pageHTML string
	//go:embed page/page.css
	pageCSS string
	//go:embed page/model.js
	modelJS string
	//go:embed page/chart.js
	chartJS string
	//go:embed page/flame.js
	flameJS string
	//go:embed page/page.js
	pageJS string
)

// pageData is what the page's scripts read; page/model.js describes it.
type pageData struct {
	Title     string        `json:"title"`
	Subject   string        `json:"subject"`
	Notes     []string      `json:"notes"`
	Estimated bool          `json:"estimated"`
	Compared  bool          `json:"compared"`
	Sampled   bool          `json:"sampled"`
	Functions []string      `json:"functions"`
	Wrappers  []bool        `json:"wrappers"`
	Callers   []uint32      `json:"callers"`
	Calls     []uint32      `json:"calls"`
	Measures  []pageMeasure `json:"measures"`
	Measure   int           `json:"measure"`
	Views     []pageView    `json:"views"`
	Histogram []int64       `json:"histogram"`
}

type pageMeasure struct {
	Title   string `json:"title"`
	Meaning string `json:"meaning"`
	Unit    string `json:"unit"`
}

type pageView struct {
	Name    string       `json:"name"`
	Nodes   []uint32     `json:"nodes"`
	Values  [][]int64    `json:"values"`
	Columns []pageColumn `json:"columns"`
}

type pageColumn struct {
	Seconds float64 `json:"seconds"`
	Live    int64   `json:"live"`
	Highest int64   `json:"highest"`
	RSS     int64   `json:"rss"`
	Changes []int64 `json:"changes"`
}

func (r *Report) writeHTML(out *bufio.Writer) error {
	data := pageData{
		Title: printable.Line(r.options.Title), Subject: printable.Line(r.subject()), Estimated: r.Estimated, Compared: r.Compared, Sampled: r.Sampled,
		Notes: []string{}, Histogram: []int64{},
	}
	measures := slices.DeleteFunc(slices.Clone(r.measures), func(m measure) bool { return r.lacks(m) != "" })
	for i, m := range measures {
		if data.Measures = append(data.Measures, pageMeasure{m.title, m.meaning, m.unit}); m.name == r.by.name {
			data.Measure = i
		}
	}
	tree := r.newCallTree()
	data.Views = append(data.Views, r.pageView(r.memory, measures, tree))
	for _, memory := range ledgerNames {
		if r.options.Memory == "" && memory != r.memory && len(r.sitesOf(memory)) > 0 {
			data.Views = append(data.Views, r.pageView(memory, measures, tree))
		}
	}
	if r.options.By == "" && !r.Sampled && r.sum(r.sitesOf(r.memory)).LeakedBytes == 0 {
		data.Measure = slices.IndexFunc(measures, func(m measure) bool { return m.name == byPeak.name }) // rather than an empty graph
	}
	for _, frame := range tree.Frames {
		data.Functions, data.Wrappers = append(data.Functions, printable.Line(frame.Function)), append(data.Wrappers, allocatorNames.MatchString(frame.Function))
	}
	for _, node := range tree.Nodes {
		data.Callers, data.Calls = append(data.Callers, node.Caller), append(data.Calls, node.Frame)
	}
	for _, process := range r.Processes {
		data.Histogram = append(data.Histogram, make([]int64, max(0, len(process.Histogram)-len(data.Histogram)))...)
		for length, count := range process.Histogram {
			data.Histogram[length] += count
		}
	}
	for _, note := range r.Notes {
		data.Notes = append(data.Notes, printable.Line(note))
	}
	script := modelJS + chartJS + flameJS + pageJS
	hash := sha256.Sum256([]byte(script))
	// The JSON encoder escapes "<", so no name can end the element that holds the data.
	_, err := strings.NewReplacer(
		"{{style}}", pageCSS, "{{script}}", script, "{{hash}}", base64.StdEncoding.EncodeToString(hash[:]), "{{data}}", string(encode(data)),
	).WriteString(out, pageHTML)
	return err
}

func (r *Report) pageView(memory string, measures []measure, tree *callTree) pageView {
	sites := r.sitesOf(memory)
	if r.options.Top > 0 {
		sites = r.topSites(sites, r.by, r.options.Top)
	}
	view := pageView{Name: memory, Nodes: make([]uint32, len(sites))}
	for i, id := range sites {
		view.Nodes[i] = tree.add(&r.Sites[id])
	}
	for _, m := range measures {
		values := make([]int64, len(sites))
		for i, id := range sites {
			values[i] = m.value(&r.Sites[id].Counters)
		}
		view.Values = append(view.Values, values)
	}
	view.Columns = r.pageColumns(memories[memory][0].Ledger(), sites)
	return view
}

// pageColumns merges the processes' timelines into one. A process that has ended keeps what it leaked.
func (r *Report) pageColumns(ledger profile.Ledger, sites []uint32) []pageColumn {
	const mostColumns = 512
	type step struct {
		*profile.Moment
		previous *profile.Moment // of the same process
		last     bool
	}
	var steps []step
	for _, process := range r.Processes {
		previous := new(profile.Moment)
		for i := range process.Timeline {
			steps, previous = append(steps, step{&process.Timeline[i], previous, i == len(process.Timeline)-1}), &process.Timeline[i]
		}
	}
	slices.SortStableFunc(steps, func(a, b step) int { return cmp.Compare(a.Time, b.Time) })
	width := time.Duration(1)
	if len(steps) > mostColumns {
		width += r.Duration() / mostColumns
	}
	positions, columns := r.chartedSites(sites), []pageColumn{}
	var live, rss int64
	for i, s := range steps {
		if i == 0 || s.Time/width != steps[i-1].Time/width {
			columns = append(columns, pageColumn{Changes: []int64{}})
		}
		column := &columns[len(columns)-1]
		live, rss = live-s.previous.Live[ledger], rss-s.previous.RSS+s.RSS
		column.Highest = max(column.Highest, live+s.Highest[ledger])
		live += s.Live[ledger]
		if column.Seconds, column.Live, column.RSS = s.Time.Seconds(), live, rss; s.last {
			rss -= s.RSS
		}
		for _, change := range s.Changes {
			if position := positions[change.Site]; position > 0 {
				column.Changes = append(column.Changes, int64(position-1), change.Live)
			}
		}
	}
	return columns
}

// chartedSites gives each site whose history goes into the page its place in sites, from 1.
// When there is too much history, those that held least are left out.
func (r *Report) chartedSites(sites []uint32) []uint32 {
	const mostChanges = 1_000_000
	changes, highest := make([]int, len(r.Sites)), make([]int64, len(r.Sites))
	for _, process := range r.Processes {
		for _, moment := range process.Timeline {
			for _, change := range moment.Changes {
				changes[change.Site]++
				highest[change.Site] = max(highest[change.Site], change.Live)
			}
		}
	}
	positions, room := make([]uint32, len(r.Sites)), mostChanges
	for i, id := range sites {
		positions[id] = uint32(i + 1)
	}
	for i, id := range slices.SortedStableFunc(slices.Values(sites), func(a, b uint32) int { return cmp.Compare(highest[b], highest[a]) }) {
		if room >= 0 && room < changes[id] {
			r.Notef("the chart and its ranges cover the %s that held most", words.Count(int64(i), "stack"))
		}
		if room -= changes[id]; room < 0 {
			positions[id] = 0
		}
	}
	return positions
}
