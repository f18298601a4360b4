package frames

import (
	"slices"

	"nativehook/internal/event"
	"nativehook/unwind"
)

// rules keeps the unwind rules of a client that walks its own stacks. A nil one is for any other client.
type rules struct {
	resolver *Resolver
	walker   event.Walker
	remapped []unwind.Mapping // where the published rules have gone stale
	met      []uint64         // the return addresses of the latest copy of a stack
}

func newRules(r *Resolver, walker event.Walker) *rules {
	if walker == nil {
		return nil
	}
	return &rules{resolver: r, walker: walker}
}

func (r *rules) remap(mappings ...unwind.Mapping) {
	if r != nil {
		r.remapped = append(r.remapped, mappings...)
	}
}

// meet lists the return addresses of a stack that the client could not walk.
func (r *rules) meet(frames []unwind.Frame, result unwind.Result) {
	if r == nil {
		return
	}
	for i, frame := range frames {
		wasInterrupted := i > 0 && frames[i-1].Signal
		if !wasInterrupted {
			r.met = append(r.met, frame.PC)
		}
	}
	if result.End == unwind.InvalidMap {
		r.met = append(r.met, result.Address)
	}
}

// publish gives the client the rules that it lacks for the addresses that were met.
func (r *rules) publish() {
	if r == nil {
		return
	}
	r.withdrawStale()
	for _, address := range r.met {
		if address == 0 || r.walker.HasRule(address) {
			continue
		}
		frame, rule := r.resolver.ruleAt(address)
		r.withdrawStale() // looking for the rule may have found new code
		r.walker.AddRule(address, frame, rule)
	}
	r.met = r.met[:0]
}

// answer serves a client that waits: for the rule of a return address, or with 0 for new lines of its perf map to be read.
func (r *rules) answer(returnAddress uint64) {
	if r == nil {
		return
	}
	if returnAddress == 0 || r.resolver.space.FileAt(returnAddress) == nil {
		r.walker.PerfMapRead(r.resolver.ReadPerfMap())
	}
	r.met = append(r.met, returnAddress)
	r.publish()
}

func (r *rules) withdrawStale() {
	if len(r.remapped) > 0 {
		r.answerMaps()
	}
}

// answerMaps lets a client go on that has sent its maps. It waits for this even if nothing changed.
func (r *rules) answerMaps() {
	if r == nil {
		return
	}
	isStale := func(returnAddress uint64) bool {
		return slices.ContainsFunc(r.remapped, func(m unwind.Mapping) bool { return m.Start < returnAddress && returnAddress <= m.End })
	}
	r.walker.MapsHandled(isStale, r.resolver.space.CodeMask())
	r.remapped = nil
}
