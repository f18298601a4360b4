package writer

import (
	"slices"

	"google.golang.org/protobuf/encoding/protowire"

	"nativehook/internal/formats/pb/field"
	"nativehook/stats"
)

// threadIDs is what a thread's events have in common.
type threadIDs struct {
	tid    uint32
	name   string
	nameID uint32
	owner  []byte // the fields pid and tid, encoded
	// The start of an AllocEvent and of a FreeEvent: owner, the name id, and the tag of the address.
	allocHead, freeHead shortBytes
}

// renamedThreads is above every tid. A ThreadNameMap's id is the tid, unless that is taken.
const renamedThreads = 1 << 23

// maxThreadNameIDs is after how many ids the threads of one name share theirs.
const maxThreadNameIDs = 1000

func (t *Trace) threadIDs(p *Process, thread *stats.Thread) *threadIDs {
	if int(thread.ID) < len(p.written.threads) {
		ids := &p.written.threads[thread.ID]
		if ids.owner != nil && ids.tid == thread.ShownTID && ids.name == thread.Name {
			return ids
		}
	}
	return t.defineThread(p, thread)
}

func (t *Trace) threadNameID(p *Process, thread *stats.Thread) uint32 {
	taken, shared := t.ids.threadNames, p.written.sharedThreadNames
	if thread.Name == "" || shared[thread.Name] != 0 {
		return shared[thread.Name]
	}
	id := thread.ShownTID
	for next := uint32(renamedThreads + len(taken)); id == 0 || taken[id]; next++ {
		id = next
	}
	taken[id] = true
	if len(taken) > maxThreadNameIDs {
		shared[thread.Name] = id
	}
	t.defineName(field.NativeHookDataThreadNameMap, p, id, thread.Name)
	return id
}

func (t *Trace) defineThread(p *Process, thread *stats.Thread) *threadIDs {
	ids := entry(&p.written.threads, thread.ID)
	ids.tid = thread.ShownTID
	ids.name = thread.Name
	ids.nameID = t.threadNameID(p, thread)
	ids.owner = appendUint([]byte{}, field.AllocEventPid, uint64(uint32(p.Info.Pid)))
	ids.owner = appendUint(ids.owner, field.AllocEventTid, uint64(thread.ShownTID))
	ids.allocHead = ids.head(field.AllocEventThreadNameId)
	ids.freeHead = ids.head(field.FreeEventThreadNameId)
	return ids
}

func (ids *threadIDs) head(nameField protowire.Number) shortBytes {
	b := appendUint(slices.Clone(ids.owner), nameField, uint64(ids.nameID))
	return short(append(b, addressTag))
}
