package writer

import (
	"encoding/binary"
	"slices"

	"nativehook/internal/formats/pb/field"
	"nativehook/internal/frames"
	"nativehook/internal/stacks"
	"nativehook/stats"
)

// nodeIDs is a node's id, and in its top bit whether an event can use it as it is.
type nodeIDs uint32

const hasStack nodeIDs = 1 << 31

func (n nodeIDs) id() uint32 { return uint32(n &^ hasStack) }

// readyStack returns the id of a stack that an event has used before, or 0.
func (w *processIDs) readyStack(stack stacks.ID) uint32 {
	if int(stack) < len(w.nodes) && w.nodes[stack]&hasStack != 0 {
		return w.nodes[stack].id()
	}
	return 0
}

// A stackList is the frame list of a StackMap. Stacks that are defined in turn share most of
// their outer frames, so it is kept, and changed at its inner end.
type stackList struct {
	root   stacks.ID
	nodes  []listedNode // outermost first, so their ids ascend
	room   []byte       // the list is at its end
	inward []stacks.ID  // scratch
}

type listedNode struct {
	stack stacks.ID
	bytes int // of the list, from this frame outwards
}

func (l *stackList) bytes() []byte {
	if len(l.nodes) == 0 {
		return nil
	}
	return l.room[len(l.room)-l.nodes[len(l.nodes)-1].bytes:]
}

// cutTo keeps what the list shares with a stack, and returns that stack's other nodes, innermost first.
func (l *stackList) cutTo(table *stacks.Table, stack stacks.ID) []stacks.ID {
	others, shared := l.inward[:0], len(l.nodes)
	for ; ; _, stack = table.Node(stack) {
		for shared > 0 && l.nodes[shared-1].stack > stack {
			shared--
		}
		if stack < stacks.Roots {
			l.root = stack
			break
		}
		if shared > 0 && l.nodes[shared-1].stack == stack {
			break
		}
		others = append(others, stack)
	}
	l.nodes, l.inward = l.nodes[:shared], others
	return others
}

func (l *stackList) push(stack stacks.ID, frame uint64) {
	var encoded [binary.MaxVarintLen64]byte
	length := binary.PutUvarint(encoded[:], frame)
	bytes := len(l.bytes()) + length
	if bytes > len(l.room) {
		l.room = append(make([]byte, bytes), l.room...)
	}
	copy(l.room[len(l.room)-bytes:], encoded[:length])
	l.nodes = append(l.nodes, listedNode{stack, bytes})
}

// listStack defines a stack in our prefix tree, and with it all its frames, and makes it the process's latest.
func (t *Trace) listStack(p *Process, stack stacks.ID) *nodeIDs {
	w, table := p.written, p.Code.Stacks
	innermost := entry(&w.nodes, stack) // callers have lower ids, so they have room too
	for _, node := range slices.Backward(w.latest.cutTo(table, stack)) {
		frame, caller := table.Node(node)
		ids := t.frameIDs(p, frame)
		if w.nodes[node] == 0 {
			w.nodes[node] = t.defineNode(w.nodes[caller].id(), ids.id)
		}
		if t.options.Config.OfflineSymbolization {
			w.latest.push(node, ids.ip)
		} else {
			w.latest.push(node, uint64(ids.id))
		}
	}
	return innermost
}

func (t *Trace) defineNode(callerID, frameID uint32) nodeIDs {
	t.ids.nodes++
	distance := uint32(0)
	if callerID != 0 {
		distance = t.ids.nodes - callerID
	}
	t.newNodes.add(uint64(distance), uint64(frameID))
	return nodeIDs(t.ids.nodes)
}

// sizeFrame marks the pseudo-frame that tells SmartPerf a stack's block size.
const sizeFrame = 0xffffff0000000000

// defineStack writes a StackMap for the process's latest stack. The size pseudo-frame
// goes only among addresses: among frame ids SmartPerf takes it for one.
func (t *Trace) defineStack(p *Process, id uint32, size uint64) {
	b, m := openMessage(t.batch, 0, field.NativeHookDataStackMap)
	b = appendUint(b, field.StackMapId, uint64(id))
	var list int
	if t.options.Config.OfflineSymbolization {
		b, list = openField(b, field.StackMapIp)
		if size != 0 && size&sizeFrame == 0 {
			b = binary.AppendUvarint(b, sizeFrame|size)
		}
	} else {
		b, list = openField(b, field.StackMapFrameMapId)
	}
	b = append(b, p.written.latest.bytes()...)
	b = closeField(b, list)
	b = appendUint(b, field.StackMapPid, uint64(p.Info.Pid))
	t.batch = m.close(b)
}

// defineSites defines every site up to this one, so that ids ascend as the heap's do.
func (t *Trace) defineSites(p *Process, last stats.SiteID) {
	w := p.written
	for id := stats.SiteID(len(w.sites) + 1); id <= last; id++ {
		site := p.Heap.Site(id)
		node := t.listStack(p, site.Stack).id()
		root := w.latest.root
		t.ids.sites++
		*entry(&w.sites, id-1) = t.ids.sites
		t.newSites.add(uint64(w.id), uint64(node), uint64(site.Type), uint64(root&^frames.ExpandedRoot))
		t.newSites.addTo(field.SitesExpanded, uint64(root/frames.ExpandedRoot))
		t.newSites.addString(field.SitesTag, site.Tag)
		if !t.WantsChanges() {
			t.defineStack(p, t.ids.sites, site.Size)
		}
		if t.ids.sites%4096 == 0 {
			t.flush()
		}
		t.flushIfFull()
	}
}
