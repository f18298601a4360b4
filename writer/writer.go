// Package writer turns what the daemon has counted into a file: an .htrace that
// SmartPerf opens, the same batches as textproto, or the stock daemon's text.
//
// SmartPerf's parser has many demands, most of them silent; they are all met here,
// and docs/trace.md lists them. An Output belongs to one goroutine at a time.
package writer

import (
	"nativehook/internal/coverage"
	"nativehook/internal/event"
	"nativehook/internal/formats/pb"
	"nativehook/internal/frames"
	"nativehook/stats"
)

// An Output takes the recording of one or more processes. After an error it
// writes nothing more, and Interval and Close return that error.
type Output interface {
	// WantsChanges reports whether Change and NameMapping are to be called.
	WantsChanges() bool
	Change(p *Process, c *stats.Change)
	NameMapping(p *Process, ev *event.Event)
	// Interval writes what changed in the heap's current interval, and flushes.
	Interval(p *Process, s Status) error
	// Full reports that the file is at its size limit. The next Interval is then its last.
	Full() bool
	// Note adds a warning for whoever reads the report.
	Note(text string)
	Close() error
}

// A Process is what an Output is shown of one address space. It changes none of it.
type Process struct {
	Info *pb.Process
	Heap *stats.Heap
	Code *frames.Table

	written *processIDs
}

// Status is what an interval holds besides the heap's counters. Its messages name sites by the heap's ids.
type Status struct {
	Time           int64 // on the clock of the events
	Elapsed        int64
	Title          string // if the process has rewritten its arguments
	RSS            uint64
	HighestRSS     uint64
	Censuses       []*pb.Census // oldest first; each is written once in a file
	Health         *pb.Health
	Reachability   *pb.Reachability
	Holders        *pb.Holders
	Coverage       coverage.Coverage
	Ending         *pb.Ending
	Notes          []string // since the last interval
	Last           bool
	Allocator      string   // such as "jemalloc (linked in)"
	Renamed        []uint32 // the frames that have got their names since the last interval
	Mark           string   // the name of the heap's latest mark, if it was set just now
	MarkIsBorrowed bool     // from another process
	Survivors      bool     // say which marks the live blocks came after
}

// mappingLabel is the text by which the stock formats tell kinds of mapping apart.
func mappingLabel(site stats.Site) string {
	if site.Type == stats.FileMap && site.Tag != "" {
		return "FilePage:" + site.Tag
	}
	return site.Tag
}

const anonymousLabel = "Anonymous:"
