package frames

import (
	"bytes"
	"cmp"
	"strings"

	"nativehook/internal/event"
	"nativehook/internal/formats/pb"
)

// maxChains is how many chain ids are remembered at the least. A runtime may make one for each call.
const maxChains = 1 << 16

// arkTS holds the ArkTS stacks that the stock client sends as text. A nil one holds none.
type arkTS struct {
	table     *Table
	depth     int
	showsNapi bool
	frames    map[scriptPlace]uint32
	byText    map[string][]uint32

	// By chain id, in two generations, so that ids which are no longer used are forgotten.
	chains, olderChains map[uint64][]uint32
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
