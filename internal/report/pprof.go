package report

import (
	"bufio"
	"encoding/hex"
	"math"

	pprof "github.com/google/pprof/profile"

	"nativehook/internal/profile"
)

// writePprof writes Go's four heap sample types, or for CPU samples their count and period.
// A measure that is none of the four is added as a fifth.
func (r *Report) writePprof(out *bufio.Writer) error {
	result := &pprof.Profile{
		SampleType: []*pprof.ValueType{
			{Type: "alloc_objects", Unit: "count"}, {Type: "alloc_space", Unit: "bytes"},
			{Type: "inuse_objects", Unit: "count"}, {Type: "inuse_space", Unit: "bytes"},
		},
		DefaultSampleType: "inuse_space", PeriodType: &pprof.ValueType{Type: "space", Unit: "bytes"}, Period: 1,
		DurationNanos: r.Duration().Nanoseconds(), Comments: r.Notes,
	}
	switch {
	case r.Sampled:
		result.SampleType = []*pprof.ValueType{{Type: "samples", Unit: "count"}, {Type: "period", Unit: "count"}}
		result.DefaultSampleType, result.PeriodType = "samples", &pprof.ValueType{Type: "samples", Unit: "count"}
	case r.by.name == byBytes.name:
		result.DefaultSampleType = "alloc_space"
	case r.by.name == byCount.name:
		result.DefaultSampleType = "alloc_objects"
	case r.by.name != byLeaked.name:
		result.DefaultSampleType = r.by.name
		result.SampleType = append(result.SampleType, &pprof.ValueType{Type: r.by.name, Unit: map[bool]string{true: "bytes", false: "count"}[r.by.unit == ""]})
	}
	b := pprofBuilder{r, result, map[uint32]*pprof.Mapping{}, map[profile.Line]*pprof.Function{}, make([]*pprof.Location, len(r.Frames))}
	for _, id := range r.topSites(r.sitesOf(r.memory), r.by, r.options.Top) {
		site := &r.Sites[id]
		values := []int64{site.Allocations, site.AllocatedBytes, site.LeakedAllocations, site.LeakedBytes, r.by.value(&site.Counters)}
		sample := &pprof.Sample{Value: values[:len(result.SampleType)]}
		if site.Tag != "" {
			sample.Label = map[string][]string{"tag": {site.Tag}}
		}
		if len(r.Processes) > 1 {
			sample.NumLabel = map[string][]int64{"pid": {int64(r.Processes[site.Process].PID)}}
		}
		for node := site.Node; node != 0; node = r.Nodes[node].Caller {
			sample.Location = append(sample.Location, b.location(r.Nodes[node].Frame))
		}
		result.Sample = append(result.Sample, sample)
	}
	return result.Write(out)
}

type pprofBuilder struct {
	*Report
	result    *pprof.Profile
	mappings  map[uint32]*pprof.Mapping
	functions map[profile.Line]*pprof.Function
	locations []*pprof.Location
}

func (b *pprofBuilder) location(id uint32) *pprof.Location {
	if b.locations[id] != nil {
		return b.locations[id]
	}
	location := &pprof.Location{ID: uint64(len(b.result.Location) + 1), Address: b.Frames[id].Address, Mapping: b.mapping(b.Frames[id].Module)}
	for _, line := range b.Lines(id) {
		key := profile.Line{Function: line.Function, Source: line.Source}
		if b.functions[key] == nil {
			b.functions[key] = &pprof.Function{ID: uint64(len(b.functions) + 1), Name: line.Function, SystemName: line.Function, Filename: line.Source}
			b.result.Function = append(b.result.Function, b.functions[key])
		}
		location.Line = append(location.Line, pprof.Line{Function: b.functions[key], Line: int64(line.Line)})
	}
	b.locations[id], b.result.Location = location, append(b.result.Location, location)
	return location
}

// mapping claims to be fully symbolized, so that pprof does not look for the file.
func (b *pprofBuilder) mapping(id uint32) *pprof.Mapping {
	if b.mappings[id] == nil {
		module := b.Modules[id]
		b.mappings[id] = &pprof.Mapping{
			ID: uint64(len(b.mappings) + 1), Limit: math.MaxInt64, File: module.Path, BuildID: hex.EncodeToString([]byte(module.BuildID)),
			HasFunctions: true, HasFilenames: true, HasLineNumbers: true, HasInlineFrames: true,
		}
		b.result.Mapping = append(b.result.Mapping, b.mappings[id])
	}
	return b.mappings[id]
}
