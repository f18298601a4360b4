package stats

import "nativehook/internal/tables"

// MemoryBytes returns about how much memory the Heap takes.
func (h *Heap) MemoryBytes() uint64 {
	// What an entry costs in Go's maps and trees, with the value that it points to.
	const mapEntry, mappingEntry, threadEntry = 64, 128, 1024
	bytes := tables.Bytes(h.heap.slots) + tables.Bytes(h.traced.slots) + tables.Bytes(h.threads.all)
	bytes += tables.Bytes(h.sites.states) + tables.Bytes(h.sites.identities) + tables.Bytes(h.sites.raw) + tables.Bytes(h.sites.plain)
	entries := len(h.heap.wide) + len(h.traced.wide) + len(h.debts.births) + len(h.debts.blocks) +
		len(h.sites.byKey) + len(h.sites.labels.ids) + len(h.sites.tags.ids)
	bytes += uint64(entries)*mapEntry + uint64(len(h.threads.byTID))*threadEntry + h.sites.tagBytes
	if h.mappings.pieces != nil {
		bytes += uint64(h.mappings.pieces.Len()) * mappingEntry
	}
	return bytes
}
