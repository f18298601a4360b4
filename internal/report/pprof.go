package report

import (
	"bufio"
	"encoding/hex"
	"errors"
	"fmt"
	"hash/fnv"
	"io"
	"math"
	"slices"

	pprof "github.com/google/pprof/profile"
	"github.com/klauspost/compress/gzip"

	"nativehook/internal/profile"
)

func (b *pprofBuilder) writeTo(out *bufio.Writer) error {
	result, err := b.build()
	if err != nil {
		return err
	}
	return WritePprof(out, result)
}

// WritePprof is Profile.Write with a faster gzip, which would otherwise take most of the time.
func WritePprof(w io.Writer, p *pprof.Profile) error {
	packer, _ := gzip.NewWriterLevel(w, gzip.BestSpeed) // the level is a valid one
	return errors.Join(p.WriteUncompressed(packer), packer.Close())
}

// Pprof returns Go's four heap sample types, or for CPU samples their count and period.
// A measure that is none of the four is added as a fifth.
func (r *Report) Pprof() (*pprof.Profile, error) { return newPprofBuilder(r).build() }

func (b *pprofBuilder) build() (*pprof.Profile, error) {
	if b.options.ranksHolders() {
		return b.holders(), nil
	}
	result := &pprof.Profile{
		SampleType: []*pprof.ValueType{
			{Type: "alloc_objects", Unit: "count"}, {Type: "alloc_space", Unit: "bytes"},
			{Type: "inuse_objects", Unit: "count"}, {Type: "inuse_space", Unit: "bytes"},
		},
		DefaultSampleType: "inuse_space", PeriodType: &pprof.ValueType{Type: "space", Unit: "bytes"}, Period: 1,
		DurationNanos: b.Duration().Nanoseconds(), Comments: b.Notes,
	}
	switch {
	case b.Sampled:
		result.SampleType = []*pprof.ValueType{{Type: "samples", Unit: "count"}, {Type: "period", Unit: "count"}}
		result.DefaultSampleType = "samples"
		result.PeriodType = &pprof.ValueType{Type: "samples", Unit: "count"}
	case b.by.name == byBytes.name:
		result.DefaultSampleType = "alloc_space"
	case b.by.name == byCount.name:
		result.DefaultSampleType = "alloc_objects"
	case b.by.name != byLeaked.name:
		result.DefaultSampleType = b.by.name
		result.SampleType = append(result.SampleType, &pprof.ValueType{Type: b.by.name, Unit: map[bool]string{true: "bytes", false: "count"}[b.by.unit == ""]})
	}
	sites := b.topSites(b.sitesOf(b.memory), b.by, b.options.Top)
	if err := b.limitFrames(sites); err != nil {
		return nil, err
	}
	b.result = result
	var stack []*pprof.Location
	for _, id := range sites {
		site := &b.Sites[id]
		values := []int64{site.Allocations, site.AllocatedBytes, site.LeakedAllocations, site.LeakedBytes, b.by.value(&site.Counters)}
		if b.Sampled {
			values = []int64{site.Samples, site.Period}
		}
		sample := &pprof.Sample{Value: values[:len(result.SampleType)]}
		if site.Tag != "" {
			sample.Label = map[string][]string{"tag": {site.Tag}}
		}
		if len(b.Processes) > 1 {
			sample.NumLabel = map[string][]int64{"pid": {int64(b.Processes[site.Process].PID)}}
		}
		stack = stack[:0]
		for node := site.Node; node != 0; node = b.Nodes[node].Caller {
			stack = append(stack, b.location(b.Nodes[node].Frame))
		}
		sample.Location = slices.Clone(stack)
		result.Sample = append(result.Sample, sample)
	}
	return result, nil
}

// limitFrames refuses stacks that would take gigabytes when each is written out whole.
func (b *pprofBuilder) limitFrames(sites []uint32) error {
	const mostFrames = 1 << 26
	depths := profile.Inherit(b.Profile, func(caller, _ uint32) uint32 { return caller + 1 })
	var frames int64
	for _, id := range sites {
		frames += int64(depths[b.Sites[id].Node])
	}
	if frames > mostFrames {
		return fmt.Errorf("the stacks have %d frames, and %s output holds at most %d; choose fewer with --top or --focus", frames, b.options.Format, mostFrames)
	}
	return nil
}

type pprofBuilder struct {
	*Report
	result    *pprof.Profile
	mappings  map[uint32]*pprof.Mapping
	functions map[profile.Line]*pprof.Function
	locations []*pprof.Location
}

func newPprofBuilder(r *Report) *pprofBuilder {
	return &pprofBuilder{
		Report: r, mappings: map[uint32]*pprof.Mapping{}, functions: map[profile.Line]*pprof.Function{},
		locations: make([]*pprof.Location, len(r.Frames)),
	}
}

func (b *pprofBuilder) location(id uint32) *pprof.Location {
	if b.locations[id] != nil {
		return b.locations[id]
	}
	frame := b.Frames[id]
	location := &pprof.Location{ID: uint64(len(b.result.Location) + 1), Address: frame.Address, Mapping: b.mapping(frame.Module)}
	if frame.Kind == profile.Script {
		location.Address = madeUpAddress(b.Modules[frame.Module].Path, b.Function(id))
	}
	if frame.Kind == profile.ReturnAddress && frame.Address > 0 {
		location.Address-- // pprof looks an address up as it is, so it must lie inside the call
	}
	// A location with no lines is one that pprof may name by itself.
	if b.isNamed(id) {
		for _, line := range b.Lines(id) {
			location.Line = append(location.Line, pprof.Line{Function: b.function(line), Line: int64(line.Line)})
		}
	} else {
		mapping := location.Mapping
		mapping.HasFunctions = false
		mapping.HasFilenames = false
		mapping.HasLineNumbers = false
		mapping.HasInlineFrames = false
	}
	b.locations[id] = location
	b.result.Location = append(b.result.Location, location)
	return location
}

// madeUpAddress is for a frame that has none. Scrapers, such as Grafana Alloy, match the samples of
// two profiles by their addresses alone, so it differs between functions and is the same in every profile.
func madeUpAddress(script, function string) uint64 {
	const aboveRealCode = 1 << 62
	hash := fnv.New64a()
	_, _ = io.WriteString(hash, script+"\x00"+function) // a hash cannot fail
	return hash.Sum64()%aboveRealCode | aboveRealCode
}

// isNamed is false for a frame that pprof could name from its module's file, and that we could not.
func (b *pprofBuilder) isNamed(frame uint32) bool {
	return b.Function(frame) != "" || b.Frames[frame].Module == 0 || b.Frames[frame].Kind == profile.Script
}

func (b *pprofBuilder) function(line profile.Line) *pprof.Function {
	key := profile.Line{Function: line.Function, Source: line.Source}
	if b.functions[key] == nil {
		b.functions[key] = &pprof.Function{ID: uint64(len(b.functions) + 1), Name: line.Function, SystemName: line.Function, Filename: line.Source}
		b.result.Function = append(b.result.Function, b.functions[key])
	}
	return b.functions[key]
}

// mapping claims to be symbolized, so that pprof does not look for the file, until a frame with no name is met in it.
// Our addresses are the file's own, and pprof takes them so only from a mapping of the whole address space.
func (b *pprofBuilder) mapping(id uint32) *pprof.Mapping {
	if b.mappings[id] == nil {
		module := b.Modules[id]
		b.mappings[id] = &pprof.Mapping{
			ID: uint64(len(b.mappings) + 1), Limit: math.MaxUint64, File: module.Path, BuildID: hex.EncodeToString([]byte(module.BuildID)),
			HasFunctions: true, HasFilenames: true, HasLineNumbers: true, HasInlineFrames: true,
		}
		b.result.Mapping = append(b.result.Mapping, b.mappings[id])
	}
	return b.mappings[id]
}
