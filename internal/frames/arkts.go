package frames

import (
	"bytes"
	"cmp"
	"slices"
	"strings"

	"nativehook/internal/event"
	"nativehook/internal/formats/pb"
	"nativehook/internal/stacks"
)

// maxChains is how many chain ids are remembered at the least. A runtime may make one for each call.
const maxChains = 1 << 16

// arkTS holds the ArkTS stacks that a client sends as text. A nil one holds none.
type arkTS struct {
	table     *Table
	depth     int
	showsNapi bool
	frames    map[scriptPlace]uint32
	byText    map[string][]uint32

	// By chain id, in two generations, so that ids which are no longer used are forgotten.
	chains, olderChains map[uint64][]uint32

	// For our own client, which says when a thread's chain id changes.
	ofThread map[uint32]uint64
	joined   map[joining]stacks.ID
}

// A joining is a native stack with the ArkTS frames at its two ends.
type joining struct {
	native stacks.ID
	inner  uint32
	outer  *uint32 // the first of a list in byText, or nil
}

type scriptPlace struct{ function, position string }

// newArkTS returns nil if the config asks for no ArkTS frames.
func newArkTS(table *Table, config *pb.NativeHookConfig) *arkTS {
	if config.JsStackReport == 0 {
		return nil
	}
	return &arkTS{
		table:     table,
		depth:     int(config.MaxJsStackDepth),
		showsNapi: config.JsStackReport == 2,
		frames:    map[scriptPlace]uint32{},
		byText:    map[string][]uint32{},
		chains:    map[uint64][]uint32{},
		ofThread:  map[uint32]uint64{},
		joined:    map[joining]stacks.ID{},
	}
}

// defineScriptStack takes "function|path:line:column,..." for a chain id. The first text wins.
func (r *Resolver) defineScriptStack(chain uint64, text []byte) {
	s := r.arkTS
	if s == nil || chain == 0 || s.chain(chain) != nil {
		return
	}
	ids, known := s.byText[string(text)]
	if !known {
		ids = s.parse(string(text))
	}
	if len(s.chains) >= maxChains {
		s.olderChains, s.chains = s.chains, map[uint64][]uint32{}
	}
	s.chains[chain] = ids
}

func (s *arkTS) parse(text string) []uint32 {
	var ids []uint32
	for entry := range strings.SplitSeq(text, ",") {
		function, position, isFrame := strings.Cut(entry, "|")
		if isFrame && len(ids) < s.depth {
			ids = append(ids, s.frame(function, position))
		}
	}
	s.byText[text] = ids
	return ids
}

func (s *arkTS) frame(function, position string) uint32 {
	place := scriptPlace{cmp.Or(function, "anonymous"), position}
	if s.frames[place] == 0 {
		s.frames[place] = s.table.add(Frame{Script: place.function, Module: &Module{Path: position}})
	}
	return s.frames[place]
}

func (s *arkTS) chain(id uint64) []uint32 {
	if ids, isRecent := s.chains[id]; isRecent {
		return ids
	}
	ids := s.olderChains[id]
	if ids != nil { // it is still in use, so it joins the newer generation
		s.chains[id] = ids
	}
	return ids
}

// appendInner appends the frame that comes before the native ones, if the event has one.
func (s *arkTS) appendInner(ids []uint32, ev *event.Event) []uint32 {
	if s != nil && s.showsNapi && ev.Kind == event.TracedAlloc && bytes.Contains(ev.Text, []byte("napi")) {
		return append(ids, s.frame(string(ev.Text), "no-napi-file-path"))
	}
	return ids
}

// appendOuter appends the script's frames, which come after the native ones.
func (s *arkTS) appendOuter(ids []uint32, ev *event.Event) []uint32 {
	if s == nil || ev.Chain == 0 {
		return ids
	}
	return append(ids, s.chain(ev.Chain)...)
}

// changeChain gives a thread's later calls a chain id, or none for 0.
func (s *arkTS) changeChain(tid uint32, chain uint64) {
	switch {
	case s == nil:
	case chain == 0:
		delete(s.ofThread, tid)
	default:
		s.ofThread[tid] = chain
	}
}

// join adds the ArkTS frames to a stack that was unwound by tables.
func (s *arkTS) join(native stacks.ID, ev *event.Event) stacks.ID {
	key := joining{native: native}
	inner := s.appendInner(nil, ev)
	if len(inner) > 0 {
		key.inner = inner[0]
	}
	outer := s.chain(s.ofThread[ev.TID])
	if len(outer) > 0 {
		key.outer = &outer[0]
	}
	if key == (joining{native: native}) {
		return native
	}
	stack, isKnown := s.joined[key]
	if !isKnown {
		ids, root := s.table.Stacks.Frames(native, inner)
		ids = append(ids, outer...)
		slices.Reverse(ids)
		stack = s.table.Stacks.Intern(root, ids)
		s.joined[key] = stack
	}
	return stack
}
