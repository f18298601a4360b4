package perfdata

import (
	"fmt"
	"maps"
	"slices"

	"nativehook/internal/formats/fields"
)

// A node has the low 40 bits of an address, the index of its caller's node, and
// the address's top bit. An id has the innermost node's index below the stack's length.
const (
	addressBits  = 40
	indexBits    = 23
	lowAddress   = 1<<addressBits - 1
	indexMask    = 1<<indexBits - 1
	kernelBit    = 1 << 63
	maxSlots     = 1 << indexBits
	initialSlots = 4 << 20 / 8
	initialTries = 22
	maxChain     = 1 << 13 // more does not fit in a record
)

// A stackTable is hiperf's unique stack table for one process: a prefix tree in
// a hash table, laid out as hiperf does it so that each can read the other's ids.
// Only the used slots take memory.
type stackTable struct {
	nodes map[uint32]uint64
	order []uint32 // the indexes in the order they were filled
	slots uint64
	// New nodes go in the window that the last resize added.
	windowStart, windowSize, tries uint64
}

func newStackTable(slots uint64) *stackTable {
	return &stackTable{nodes: map[uint32]uint64{}, slots: slots, windowStart: 1, windowSize: slots, tries: initialTries}
}

func nodeAddress(node uint64) uint64 {
	if node&kernelBit != 0 {
		return node | ^uint64(lowAddress)
	}
	return node & lowAddress
}

func nodeCaller(node uint64) uint32 { return uint32(node >> addressBits & indexMask) }

// insert returns the id of a chain, which is innermost first, and grows the table
// as needed. It fails if the table is full at its largest, or if a node would lose
// bits of an address; the caller then keeps the chain itself.
func (t *stackTable) insert(chain []uint64) (uint64, bool) {
	if slices.ContainsFunc(chain, func(address uint64) bool { return nodeAddress(address) != address }) {
		return 0, false
	}
	for {
		if id, ok := t.insertInWindow(chain); ok || !t.resize() {
			return id, ok
		}
	}
}

func (t *stackTable) insertInWindow(chain []uint64) (uint64, bool) {
	var index uint64
	for _, address := range slices.Backward(chain) {
		if address == 0 {
			continue
		}
		index = t.place(address, index)
		if index == 0 {
			return 0, false
		}
	}
	if index == 0 {
		return 0, true
	}
	return uint64(len(chain))<<indexBits | index, true
}

// place returns the index of the node for an address under a caller, or 0 if there is no room.
func (t *stackTable) place(address, caller uint64) uint64 {
	node := address&(lowAddress|kernelBit) | caller<<addressBits
	index := (address>>2^caller<<4)%(t.windowSize-1) + t.windowStart
	for left := t.tries; left > 0; {
		switch t.nodes[uint32(index)] {
		case 0:
			t.nodes[uint32(index)] = node
			t.order = append(t.order, uint32(index))
			return index
		case node:
			return index
		}
		left--
		index += left*(t.windowSize/(2*t.tries+1)) + 1
		if index >= t.slots {
			index -= t.windowSize - 1
		}
	}
	return 0
}

// resize makes the table four times as large. Old nodes keep their indexes.
func (t *stackTable) resize() bool {
	if 4*t.slots > maxSlots {
		return false
	}
	t.windowStart += t.windowSize
	t.windowSize = 3 * t.slots
	t.slots = 4 * t.slots
	t.tries += 3
	return true
}

// appendChain appends the chain of an id. It fails, with what it has, at a node
// that is missing or in a loop.
func (t *stackTable) appendChain(chain []uint64, id uint64) ([]uint64, bool) {
	index, length := uint32(id&indexMask), id>>indexBits
	for taken := uint64(0); index != 0 && taken < length; taken++ {
		node := t.nodes[index]
		if node == 0 || taken == min(maxChain, uint64(len(t.nodes))) {
			return chain, false
		}
		chain = append(chain, nodeAddress(node))
		index = nodeCaller(node)
	}
	return chain, true
}

// importStackTables reads hiperf's feature 197. After an error it has the tables before the damage.
func importStackTables(feature []byte) (map[uint32]*stackTable, error) {
	tables := map[uint32]*stackTable{}
	r := fields.Reader{Rest: feature}
	if len(feature) == 0 {
		return tables, nil
	}
	for range r.Times(uint64(r.U32())) {
		pid, size := r.U32(), r.U32()
		t := newStackTable(uint64(size) / 8 &^ 1)
		for range r.Times(uint64(r.U32())) {
			index, node := r.U32(), r.U64()
			if !r.Failed && (index == 0 || uint64(max(index, nodeCaller(node))) >= min(t.slots, maxSlots)) {
				return tables, fmt.Errorf("the unique stack table of pid %d has node %d, called by %d, outside its %d slots", pid, index, nodeCaller(node), t.slots)
			}
			t.nodes[index], t.order = node, append(t.order, index)
		}
		if !r.Failed {
			tables[pid] = t
		}
	}
	if r.Failed {
		return tables, fmt.Errorf("its unique stack tables are cut off after %d", len(tables))
	}
	return tables, nil
}

func exportStackTables(tables map[uint32]*stackTable) []byte {
	feature := le.AppendUint32(nil, uint32(len(tables)))
	for _, pid := range slices.Sorted(maps.Keys(tables)) {
		t := tables[pid]
		feature = le.AppendUint32(le.AppendUint32(le.AppendUint32(feature, pid), uint32(8*t.slots)), uint32(len(t.order)))
		for _, index := range t.order {
			feature = le.AppendUint64(le.AppendUint32(feature, index), t.nodes[index])
		}
	}
	return feature
}

// chainOf appends a sample's call chain, from the sample or from its process's
// table. It fails, with nothing appended, if the table does not have it.
func chainOf(chain []uint64, s *sample, tables map[uint32]*stackTable) ([]uint64, bool) {
	if !s.hasStackID || s.stackID == 0 {
		return appendWords(chain, s.chain), true
	}
	if table := tables[s.pid]; table != nil {
		if whole, ok := table.appendChain(chain, s.stackID); ok {
			return whole, true
		}
	}
	return chain, false
}
