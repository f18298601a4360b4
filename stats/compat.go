package stats

// These names were released, and stay for the programs that use them.

// MarkAllChanged makes every site and thread count as changed in this interval.
func (h *Heap) MarkAllChanged() {
	for id := 1; id < len(h.sites.states); id++ {
		h.sites.changed[id/64] |= 1 << (id % 64)
	}
	for _, t := range h.threads.all {
		t.changed = true
	}
}
