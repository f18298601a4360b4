package leaks

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"nativehook/internal/formats/pb"
	"nativehook/internal/heapgraph"
)

// findings are those of one scan.
type findings struct {
	blocks     []heapgraph.Block // by address; the recorded ones
	held       []heapgraph.Holding
	holders    *pb.Holders // nil if there was no room to work them out
	partlyRead []string
	at         time.Time
}

// keepOnly takes the blocks for which a function gives a new number. One whose holder is not among them counts as dropped.
func (f *findings) keepOnly(blocks []heapgraph.Block, moved func(old uint32) (uint32, bool)) {
	var held []heapgraph.Holding
	for _, h := range f.held {
		holder, hasHolder := moved(h.Holder)
		block, hasBlock := moved(h.Block)
		if hasBlock && !hasHolder {
			blocks[block].State = heapgraph.Lost
		} else if hasBlock {
			held = append(held, heapgraph.Holding{Holder: holder, Block: block})
		}
	}
	f.blocks, f.held = blocks, held
}

// dropUnrecorded leaves the blocks that have a site.
func (f *findings) dropUnrecorded() {
	isUnrecorded := func(b heapgraph.Block) bool { return b.Owner == 0 }
	if !slices.ContainsFunc(f.blocks, isUnrecorded) {
		return
	}
	var recorded []heapgraph.Block
	var oldNumbers []uint32
	for i, b := range f.blocks {
		if !isUnrecorded(b) {
			recorded, oldNumbers = append(recorded, b), append(oldNumbers, uint32(i))
		}
	}
	f.keepOnly(recorded, func(old uint32) (uint32, bool) {
		i, isKept := slices.BinarySearch(oldNumbers, old)
		return uint32(i), isKept
	})
}

// bringUpTo makes them those of the blocks that are live now, in order of address. A lost block stays lost, and a newer one is
// unchecked. One that was reachable is taken to be so still only if the scan is recent.
func (f *findings) bringUpTo(live []heapgraph.Block, isRecent bool) {
	const gone = ^uint32(0)
	moved := slices.Repeat([]uint32{gone}, len(f.blocks))
	for i := range live {
		now := &live[i]
		j, isOld := slices.BinarySearchFunc(f.blocks, now.Addr, func(b heapgraph.Block, addr uint64) int { return cmp.Compare(b.Addr, addr) })
		isOld = isOld && f.blocks[j].Size == now.Size && f.blocks[j].Owner == now.Owner
		switch {
		case now.State == heapgraph.OfAllocator:
		case isOld && (isRecent || f.blocks[j].State != heapgraph.Reachable):
			now.State, moved[j] = f.blocks[j].State, uint32(i)
		default:
			now.State = heapgraph.Unchecked
		}
	}
	f.keepOnly(live, func(old uint32) (uint32, bool) { return moved[old], moved[old] != gone })
}

func (f *findings) hasUnchecked() bool {
	return slices.ContainsFunc(f.blocks, func(b heapgraph.Block) bool { return b.State == heapgraph.Unchecked })
}

// message sums the blocks by site.
func (f *findings) message() *pb.Reachability {
	type sums struct{ blocks, bytes [heapgraph.States]uint64 }
	bySite := map[uint32]*sums{}
	for _, b := range f.blocks {
		s := bySite[b.Owner]
		if s == nil {
			s = new(sums)
			bySite[b.Owner] = s
		}
		s.blocks[b.State]++
		s.bytes[b.State] += b.Size
	}
	r := &pb.Reachability{Site: slices.Sorted(maps.Keys(bySite)), LostTree: f.lostTree()}
	for _, site := range r.Site {
		s := bySite[site]
		r.LostBytes = append(r.LostBytes, s.bytes[heapgraph.Lost])
		r.LostBlocks = append(r.LostBlocks, s.blocks[heapgraph.Lost])
		r.IndirectlyLostBytes = append(r.IndirectlyLostBytes, s.bytes[heapgraph.IndirectlyLost])
		r.IndirectlyLostBlocks = append(r.IndirectlyLostBlocks, s.blocks[heapgraph.IndirectlyLost])
		r.ReachableBytes = append(r.ReachableBytes, s.bytes[heapgraph.Reachable]+s.bytes[heapgraph.OfAllocator])
		r.ReachableBlocks = append(r.ReachableBlocks, s.blocks[heapgraph.Reachable]+s.blocks[heapgraph.OfAllocator])
		r.UncheckedBytes = append(r.UncheckedBytes, s.bytes[heapgraph.Unchecked])
	}
	return r
}

func (f *findings) lostTree() *pb.LostTree {
	tree := lostTree{LostTree: new(pb.LostTree), nodes: map[lostKey]uint32{}}
	nodeOf := make([]uint32, len(f.blocks))
	for i, b := range f.blocks {
		if b.State == heapgraph.Lost {
			nodeOf[i] = tree.add(0, b)
		}
	}
	for _, h := range f.held {
		nodeOf[h.Block] = tree.add(nodeOf[h.Holder], f.blocks[h.Block])
	}
	return tree.LostTree
}
