package hook

import (
	"fmt"
	"math/bits"
	"slices"
	"sync/atomic"
	"unsafe"

	"nativehook/internal/event"
	"nativehook/unwind"
)

const minRuleSlots = 1 << 10

type publishedRule struct {
	pc uint64
	ruleBody
}

// ruleTable writes the hash table from which the client walks its stacks. Slots are
// only ever added: to grow or to drop rules, a new table is built in the other half
// and then announced. The largest fills both halves. We never read the shared copy, which the client could change.
type ruleTable struct {
	word   *atomic.Uint64
	shared []ruleSlot
	half   uint32
	pcs    []uint64 // our copy of each slot's key
	rules  []publishedRule

	epoch, nextEpoch uint32
	announcements    uint32
}

func newRuleTable(word *atomic.Uint64, shared []ruleSlot) ruleTable {
	t := ruleTable{word: word, shared: shared, pcs: make([]uint64, minRuleSlots)}
	t.announce()
	return t
}

func (t *ruleTable) shift() uint32 { return uint32(32 - bits.TrailingZeros(uint(len(t.pcs)))) }

func (t *ruleTable) announce() {
	t.announcements++
	t.word.Store(uint64(t.epoch)<<32 | uint64(t.announcements<<6|t.half<<5|t.shift()))
}

// find returns the slot that holds pc, or the empty one where it belongs. See the client's find_rule.
func (t *ruleTable) find(pc uint64) int {
	first := int(uint32(pc)>>2) & (len(t.pcs) - 1)
	for _, i := range [...]int{first, first ^ 1} {
		if t.pcs[i] == pc || t.pcs[i] == 0 {
			return i
		}
	}
	const golden uint32 = 0x9e3779b1
	i := int(uint32(pc) * golden >> t.shift())
	step := int(golden>>t.shift() | 1)
	for t.pcs[i] != pc && t.pcs[i] != 0 {
		i = (i + step) & (len(t.pcs) - 1)
	}
	return i
}

func (t *ruleTable) slots() []ruleSlot {
	return t.shared[int(t.half)*len(t.shared)/2:][:len(t.pcs)]
}

func (t *ruleTable) store(rule publishedRule) {
	i := t.find(rule.pc)
	t.pcs[i] = rule.pc
	slot := &t.slots()[i]
	slot.ruleBody = rule.ruleBody
	slot.pc.Store(rule.pc) // pairs with the client's find_rule
}

func (t *ruleTable) add(rule publishedRule) {
	if 2*len(t.rules) >= len(t.pcs) {
		if len(t.pcs) == len(t.shared) {
			t.rules = t.rules[:0] // start over: the client asks again for what it still needs
		}
		t.rebuild(min(2*len(t.pcs), len(t.shared)))
	}
	t.rules = append(t.rules, rule)
	t.store(rule)
}

func (t *ruleTable) rebuild(slots int) {
	if slots < len(t.shared) {
		t.half ^= 1
	} else {
		t.half = 0
		t.word.Store(0) // it is built over the old one, so for now there is none
	}
	t.pcs = make([]uint64, slots)
	clear(t.slots())
	for _, rule := range t.rules {
		t.store(rule)
	}
	t.announce()
}

// HasRule reports whether the client can already step from this return address.
func (n *Native) HasRule(pc uint64) bool { return n.rules.pcs[n.rules.find(pc)] == pc }

// AddRule publishes the rule for a return address that has none, and the id by which
// the client is to name the frame: 0 for one that is to be left out.
func (n *Native) AddRule(pc uint64, frame uint32, rule unwind.Rule) {
	body := ruleBody{frame, baseSlow, rule.CFAOffset, rule.CFAOffset + rule.RAOffset, rule.FPOffset}
	switch rule.Kind {
	case unwind.RuleStop:
		body.base = baseStop
	case unwind.RuleFramePointer:
		body.base = baseFrameRecord
	case unwind.RuleGoroutine:
		body.base = baseGoroutine
	case unwind.RuleStep:
		body.base = uint32(rule.Base)
	}
	n.rules.add(publishedRule{pc, body})
}

// adoptRule publishes a rule that one of the client's threads has worked out. Only the
// client's own walks depend on its being right.
func (n *Native) adoptRule(ev *event.Event, words []uint64) error {
	const ruleWords = int(unsafe.Sizeof(publishedRule{}) / 8)
	if len(words) != ruleWords {
		return fmt.Errorf("a rule has %d words, and needs %d", len(words), ruleWords)
	}
	rule := *(*publishedRule)(unsafe.Pointer(&words[0]))
	ev.Addr = rule.pc
	ev.Size = uint64(rule.frame - event.FirstLearned)
	if ev.Size >= event.MaxLearned {
		return fmt.Errorf("a rule has the frame id %#x, which is not the client's to give", rule.frame)
	}
	if !n.HasRule(rule.pc) {
		n.rules.add(rule)
	}
	return nil
}

// MapsHandled answers a Maps event: it withdraws the rules that are stale, and lets
// the client use the rest again. codeMask turns a saved return address into a pc.
func (n *Native) MapsHandled(stale func(pc uint64) bool, codeMask uint64) {
	t := &n.rules
	before := len(t.rules)
	t.rules = slices.DeleteFunc(t.rules, func(rule publishedRule) bool { return stale(rule.pc) })
	t.epoch = t.nextEpoch
	n.header.codeMask.Store(codeMask)
	if len(t.rules) < before {
		t.rebuild(len(t.pcs))
	} else {
		t.announce()
	}
}

// PerfMapRead tells the client how long its perf map was. It then waits for us whenever the file has grown.
func (n *Native) PerfMapRead(path string, size int64) {
	copy(n.header.perfMapPath[:len(n.header.perfMapPath)-1], path)
	n.header.perfMapBytes.Store(uint64(size))
}
