package leaks

import (
	"maps"
	"slices"

	"nativehook/internal/formats/pb"
	"nativehook/internal/linux/reach"
	"nativehook/stats"
)

func liveBlocks(heap *stats.Heap) (blocks []reach.Block) {
	for b := range heap.Live() {
		if b.Type == stats.Malloc {
			blocks = append(blocks, reach.Block{Addr: b.Addr, Size: b.Size, Owner: uint32(b.Site)})
		}
	}
	return blocks
}

func sumBySite(blocks []reach.Block) *pb.Reachability {
	type sums struct{ blocks, bytes [reach.Reachable + 1]uint64 }
	bySite := map[uint32]*sums{}
	for _, b := range blocks {
		if bySite[b.Owner] == nil {
			bySite[b.Owner] = new(sums)
		}
		bySite[b.Owner].blocks[b.State]++
		bySite[b.Owner].bytes[b.State] += b.Size
	}
	r := &pb.Reachability{Site: slices.Sorted(maps.Keys(bySite))}
	for _, site := range r.Site {
		s := bySite[site]
		r.LostBytes = append(r.LostBytes, s.bytes[reach.Lost])
		r.LostBlocks = append(r.LostBlocks, s.blocks[reach.Lost])
		r.IndirectlyLostBytes = append(r.IndirectlyLostBytes, s.bytes[reach.IndirectlyLost])
		r.IndirectlyLostBlocks = append(r.IndirectlyLostBlocks, s.blocks[reach.IndirectlyLost])
		r.ReachableBytes = append(r.ReachableBytes, s.bytes[reach.Reachable])
		r.ReachableBlocks = append(r.ReachableBlocks, s.blocks[reach.Reachable])
	}
	return r
}
