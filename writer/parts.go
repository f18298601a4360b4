package writer

import (
	"nativehook/stats"
)

// A trace can be written in parts, each of which opens alone: it defines its own ids,
// and its first interval restates every counter.

// Parts say when a trace goes on in a new sink, and make that sink.
type Parts struct {
	Bytes uint64 // about how large a part may get; 0 is no limit
	Next  func() (Sink, error)
}

// Full implements Output.
func (t *Trace) Full() bool {
	// What the closing interval has yet to say of each site and node is left room for.
	const siteBytes = 24
	closing := uint64(t.ids.sites)*siteBytes + uint64(t.ids.nodes-t.ids.nodesWritten)*8 + 1024
	return t.options.Parts.Bytes != 0 && !t.partEnded && t.partBytes+uint64(len(t.batch))+closing >= t.options.Parts.Bytes
}

// EndPart makes whatever is written next the start of a new part.
func (t *Trace) EndPart() { t.partEnded = true }

func (t *Trace) nextPart() {
	t.partEnded = false
	t.pending().Finished = true
	t.flush()
	if t.options.Parts.Next != nil && t.err == nil {
		t.sink, t.err = t.replaceSink()
	}
	t.part, t.partBytes = t.part+1, 0
	t.begin()
}

// replaceSink finishes one part before it starts the next, which may take its very file.
func (t *Trace) replaceSink() (Sink, error) {
	if err := t.sink.Close(); err != nil {
		return nil, err
	}
	return t.options.Parts.Next()
}

// fromEarlierPart reports whether a change is to a block that this part has not seen
// allocated. SmartPerf takes such a release for an error.
func (w *processIDs) fromEarlierPart(c *stats.Change) bool {
	key := blockKey{c.Type, c.Addr}
	switch {
	case c.Fate == stats.Released:
		w.skipsRemainders = !w.allocated[key]
		delete(w.allocated, key)
		return w.skipsRemainders
	case c.Fate == stats.Remainder && w.skipsRemainders:
		return true
	}
	w.allocated[key] = true
	return false
}
