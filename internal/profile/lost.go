package profile

import (
	"iter"
	"maps"
	"slices"
)

// A LostNode is the lost blocks of one site that have one holder.
type LostNode struct {
	Parent        uint32 // 1 + the index of the node that holds them; 0 for blocks that the program dropped
	Site          uint32
	Blocks, Bytes int64
}

// CountUnchecked makes what a process holds count as unchecked, if others had a leak check and it had none.
func (p *Profile) CountUnchecked() {
	if !p.LeakChecked() {
		return
	}
	for i := range p.Sites {
		site := &p.Sites[i]
		if process := p.Processes[site.Process]; site.Type == Malloc && !process.LeakChecked {
			site.UncheckedBytes = site.LeakedBytes
			process.Totals[Heap].UncheckedBytes += site.LeakedBytes
		}
	}
}

// ChargeLost sets DroppedBytes: the blocks that the program dropped at a site, with all that they hold.
// Over a process they add up to its lost bytes. What its LostTree does not cover stays with its own site.
func (p *Profile) ChargeLost() {
	for i := range p.Sites {
		p.Sites[i].DroppedBytes = p.Sites[i].LostBytes + p.Sites[i].IndirectlyLostBytes
	}
	for _, process := range p.Processes {
		heap := &process.Totals[Heap]
		heap.DroppedBytes = heap.LostBytes + heap.IndirectlyLostBytes
		for i, root := range process.lostRoots() {
			node := process.LostTree[i]
			p.Sites[node.Site].DroppedBytes -= node.Bytes
			p.Sites[root].DroppedBytes += node.Bytes
		}
	}
}

// lostRoots returns for each node of the LostTree the site of the dropped blocks above it.
func (process *Process) lostRoots() []uint32 {
	roots := make([]uint32, len(process.LostTree))
	for i, node := range process.LostTree {
		roots[i] = node.Site
		if node.Parent != 0 {
			roots[i] = roots[node.Parent-1]
		}
	}
	return roots
}

// HeldBy yields the lost blocks beneath those that were dropped at some sites.
func (p *Profile) HeldBy(sites []uint32) iter.Seq[LostNode] {
	isRoot, processes := map[uint32]bool{}, map[uint32]bool{}
	for _, site := range sites {
		isRoot[site], processes[p.Sites[site].Process] = true, true
	}
	return func(yield func(LostNode) bool) {
		for _, index := range slices.Sorted(maps.Keys(processes)) {
			process := p.Processes[index]
			for i, root := range process.lostRoots() {
				if node := process.LostTree[i]; isRoot[root] && node.Parent != 0 && node.Blocks != 0 && !yield(node) {
					return
				}
			}
		}
	}
}
