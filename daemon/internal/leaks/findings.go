package leaks

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"nativehook/internal/formats/pb"
	"nativehook/internal/linux/reach"
)

// findings are those of one scan.
type findings struct {
	reach.Result
	blocks []reach.Block // by address
	at     time.Time
}

// bringUpTo makes them those of the blocks that are live now. A lost block stays lost, and a newer one is
// unchecked. One that was reachable is taken to be so still only if the scan is recent.
func (f *findings) bringUpTo(live []reach.Block, isRecent bool) {
	slices.SortFunc(live, func(a, b reach.Block) int { return cmp.Compare(a.Addr, b.Addr) })
	const gone = ^uint32(0)
	moved := slices.Repeat([]uint32{gone}, len(f.blocks))
	for i := range live {
		now := &live[i]
		j, isOld := slices.BinarySearchFunc(f.blocks, now.Addr, func(b reach.Block, addr uint64) int { return cmp.Compare(b.Addr, addr) })
		isOld = isOld && f.blocks[j].Size == now.Size && f.blocks[j].Owner == now.Owner
		switch {
		case now.State == reach.Reachable: // an allocator's own
		case isOld && (isRecent || f.blocks[j].State != reach.Reachable):
			now.State, moved[j] = f.blocks[j].State, uint32(i)
		default:
			now.State = reach.Unchecked
		}
	}
	var held []reach.Holding
	for _, h := range f.Held {
		holder, block := moved[h.Holder], moved[h.Block]
		if block != gone && holder == gone {
			live[block].State = reach.Lost
		} else if block != gone {
			held = append(held, reach.Holding{Holder: holder, Block: block})
		}
	}
	f.blocks, f.Held = live, held
}

func (f *findings) hasUnchecked() bool {
	return slices.ContainsFunc(f.blocks, func(b reach.Block) bool { return b.State == reach.Unchecked })
}

// message sums the blocks by site.
func (f *findings) message() *pb.Reachability {
	type sums struct{ blocks, bytes [reach.Unchecked + 1]uint64 }
	bySite := map[uint32]*sums{}
	for _, b := range f.blocks {
		if bySite[b.Owner] == nil {
			bySite[b.Owner] = new(sums)
		}
		bySite[b.Owner].blocks[b.State]++
		bySite[b.Owner].bytes[b.State] += b.Size
	}
	r := &pb.Reachability{Site: slices.Sorted(maps.Keys(bySite)), LostTree: f.lostTree()}
	for _, site := range r.Site {
		s := bySite[site]
		r.LostBytes = append(r.LostBytes, s.bytes[reach.Lost])
		r.LostBlocks = append(r.LostBlocks, s.blocks[reach.Lost])
		r.IndirectlyLostBytes = append(r.IndirectlyLostBytes, s.bytes[reach.IndirectlyLost])
		r.IndirectlyLostBlocks = append(r.IndirectlyLostBlocks, s.blocks[reach.IndirectlyLost])
		r.ReachableBytes = append(r.ReachableBytes, s.bytes[reach.Reachable])
		r.ReachableBlocks = append(r.ReachableBlocks, s.blocks[reach.Reachable])
		r.UncheckedBytes = append(r.UncheckedBytes, s.bytes[reach.Unchecked])
	}
	return r
}

func (f *findings) lostTree() *pb.LostTree {
	tree := lostTree{LostTree: new(pb.LostTree), nodes: map[lostKey]uint32{}}
	nodeOf := make([]uint32, len(f.blocks))
	for i, b := range f.blocks {
		if b.State == reach.Lost {
			nodeOf[i] = tree.add(0, b)
		}
	}
	for _, h := range f.Held {
		nodeOf[h.Block] = tree.add(nodeOf[h.Holder], f.blocks[h.Block])
	}
	return tree.LostTree
}
