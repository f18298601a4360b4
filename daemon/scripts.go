package daemon

import (
	"bytes"
	"cmp"
	"strings"

	"nativehook/internal/event"
	"nativehook/writer"
)

// maxChains is how many chain ids are remembered at the least. A runtime may make one for each call.
const maxChains = 1 << 16

// scripts holds the ArkTS stacks that the stock client sends as text.
type scripts struct {
	code          *code
	depth         int
	napi          bool
	frames        map[[2]string]uint32 // by function and position
	stacks        map[string][]uint32  // by text
	chains, older map[uint64][]uint32
}

// newScripts returns nil if the config asks for no ArkTS frames.
func newScripts(p *process) *scripts {
	config := p.session.config
	if config.JsStackReport == 0 || p.native != nil {
		return nil
	}
	return &scripts{
		code: p.code, depth: int(config.MaxJsStackDepth), napi: config.JsStackReport == 2,
		frames: map[[2]string]uint32{}, stacks: map[string][]uint32{}, chains: map[uint64][]uint32{},
	}
}

func (s *scripts) frame(function, position string) uint32 {
	key := [2]string{cmp.Or(function, "anonymous"), position}
	if s.frames[key] == 0 {
		s.frames[key] = s.code.addFrame(writer.Frame{Script: key[0], Module: &writer.Module{Path: position}})
	}
	return s.frames[key]
}

// define takes "function|path:line:column,..." for a chain id. The first text wins.
func (s *scripts) define(chain uint64, text []byte) {
	if s == nil || chain == 0 || s.chain(chain) != nil {
		return
	}
	ids, known := s.stacks[string(text)]
	if !known {
		text := string(text)
		for entry := range strings.SplitSeq(text, ",") {
			if function, position, ok := strings.Cut(entry, "|"); ok && len(ids) < s.depth {
				ids = append(ids, s.frame(function, position))
			}
		}
		s.stacks[text] = ids
	}
	if len(s.chains) >= maxChains {
		s.older, s.chains = s.chains, map[uint64][]uint32{}
	}
	s.chains[chain] = ids
}

func (s *scripts) chain(id uint64) []uint32 {
	ids, recent := s.chains[id]
	if !recent && s.older[id] != nil { // still in use, so it moves on
		ids = s.older[id]
		s.chains[id] = ids
	}
	return ids
}

// appendInner appends the frame that comes before the native ones, if the event has one.
func (s *scripts) appendInner(ids []uint32, ev *event.Event) []uint32 {
	if s.napi && ev.Kind == event.TracedAlloc && bytes.Contains(ev.Text, []byte("napi")) {
		return append(ids, s.frame(string(ev.Text), "no-napi-file-path"))
	}
	return ids
}
