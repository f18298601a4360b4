package writer

import (
	"nativehook/internal/census"
	"nativehook/internal/formats/pb"
)

// A Census is one with what the recorder knows about it.
type Census struct {
	*census.Census
	Elapsed       int64
	Occasion      string
	Drift         uint64
	LiveHeapBytes uint64
}

// censusesToWrite leaves out those that the file has already.
func (w *processIDs) censusesToWrite(censuses []*Census) (messages []*pb.Census) {
	for _, c := range censuses {
		if c.Elapsed > w.censusWrittenAt {
			messages = append(messages, w.censusMessage(c))
		}
	}
	return messages
}

func (w *processIDs) censusMessage(c *Census) *pb.Census {
	sites := new(pb.CensusSites)
	previous := uint32(0)
	for site, share := range c.Sites {
		if share == (census.Share{}) {
			continue
		}
		id := w.sites[site-1]
		sites.SiteDistance = append(sites.SiteDistance, id-previous)
		sites.ResidentBytes = append(sites.ResidentBytes, share.Resident)
		sites.PinnedBytes = append(sites.PinnedBytes, share.Pinned)
		previous = id
	}
	return &pb.Census{
		ElapsedNs:          uint64(c.Elapsed),
		TotalBytes:         c.RSS,
		PssBytes:           c.PSS,
		SwapBytes:          c.Swap,
		HeapBytes:          c.Bytes[census.Heap],
		PinnedBytes:        c.Bytes[census.Pinned],
		AllocatorFreeBytes: c.Bytes[census.AllocatorFree],
		EarlierHeapBytes:   c.Bytes[census.EarlierHeap],
		MappingBytes:       c.Bytes[census.Mapping],
		StackBytes:         c.Bytes[census.Stack],
		DataBytes:          c.Bytes[census.Data],
		FileBytes:          c.Bytes[census.File],
		ProfilerBytes:      c.Bytes[census.Profiler],
		OtherBytes:         c.Bytes[census.Other],
		LazyFreeBytes:      c.LazyFree,
		HugeTlbBytes:       c.HugeTLB,
		DriftBytes:         c.Drift,
		Limited:            []byte(c.Limited),
		Occasion:           c.Occasion,
		LiveHeapBytes:      c.LiveHeapBytes,
		Sites:              sites,
	}
}
