package frames

import (
	"fmt"
	"slices"
	"time"

	"nativehook/elf"
	"nativehook/internal/event"
	"nativehook/internal/formats/pb"
	"nativehook/internal/stacks"
	"nativehook/unwind"
)

// Options say whose stacks a Resolver gets, and what is to be made of them.
type Options struct {
	PID      int
	Arch     *unwind.Arch
	Client   event.Traits
	Process  Process
	Binaries *Binaries
	Config   *pb.NativeHookConfig
	Expand   bool                 // complete cut stacks from the thread's earlier ones
	Note     func(message string) // hears of what leaves frames unnamed or stacks short
	PerfMaps func() PerfMaps      // asked once, when generated code is met
}

// A Resolver turns each form of stack into its id in a Table.
type Resolver struct {
	// Health counts the stacks that a Walker had to copy, and those that were checked.
	Health struct{ Slow, Checked, Mismatched uint64 }

	options Options
	depth   int
	table   *Table

	space      *unwind.Space
	recent     [1 << recentBits]recentFrame
	repeats    *repeats // nil until one is kept
	unanswered MapsChange
	lookedAt   time.Time // when we last read the maps ourselves

	generated generated
	notBefore time.Time // see PerfMaps

	entries entries

	expander *unwind.Expander // nil unless Options.Expand
	rules    *rules           // nil unless the client walks its own stacks
	arkTS    *arkTS           // nil unless the config asks for ArkTS frames
	narrower *narrower        // nil unless the config filters or shortens stacks

	// Of the latest stack.
	unwound []unwind.Frame
	ids     []uint32
	fetched byte // see fetchCopy
}

// NewResolver returns a Resolver that knows of no mapping yet.
func NewResolver(options Options) *Resolver {
	r := &Resolver{options: options, depth: int(options.Config.MaxStackDepth), table: newTable(), entries: entries{}}
	r.space = unwind.NewSpace(options.Arch, r.openBinary)
	r.space.CrossGeneratedCode(r.fixedFrame)
	r.rules = newRules(r, options.Client.Walker)
	r.arkTS = newArkTS(r.table, options.Config)
	r.narrower = newNarrower(r.table, options.Config)
	if options.Expand {
		r.expander = unwind.NewExpander(1, r.depth+mostOwnFrames)
	}
	return r
}

func (r *Resolver) openBinary(m unwind.Mapping) *elf.File {
	file, err := r.options.Binaries.open(r.options.Process, r.options.Arch, m)
	if err != nil && m.HasFile() {
		r.notef("%s cannot be read, so its frames have no names and may end their stacks: %v", m.Path, err)
	}
	return file
}

func (r *Resolver) notef(format string, args ...any) { r.options.Note(fmt.Sprintf(format, args...)) }

// Table returns the frames and stacks so far.
func (r *Resolver) Table() *Table { return r.table }

// Space returns the process's code as it is mapped now.
func (r *Resolver) Space() *unwind.Space { return r.space }

// KeepsStacks reports whether a config lets the stacks that a client has walked go to the heap as they are.
func KeepsStacks(config *pb.NativeHookConfig) bool {
	return !narrows(config) && config.JsStackReport == 0
}

// Follow takes in an event that tells of code or of stacks. A Maps event has steps of its own:
// CompareMaps, ChangeMaps and AnswerMaps.
func (r *Resolver) Follow(ev *event.Event) {
	switch ev.Kind {
	case event.ModuleMap, event.Munmap:
		r.followMapping(ev)
	case event.WantRule:
		r.rules.answer(ev.Addr)
	case event.LearnedFrame:
		r.learn(uint32(ev.Size), ev.Addr)
	case event.Remember:
		r.table.Stacks.Remember(ev.TID, ev.Addr)
	case event.ScriptStack:
		r.defineScriptStack(ev.Chain, ev.Text)
	case event.ThreadStart:
		r.arkTS.changeChain(ev.TID, 0)
	case event.ChainChange:
		r.arkTS.changeChain(ev.TID, ev.Chain)
	}
}

// AnswerMaps lets a client go on that waits for its maps to be read.
func (r *Resolver) AnswerMaps() {
	r.rules.answerMaps()
	r.unanswered = MapsChange{}
}

// Resolve returns the id of an event's stack, which is 0 if it has none. wanted is false
// for a call that the config leaves out.
func (r *Resolver) Resolve(ev *event.Event) (stack stacks.ID, wanted bool) {
	r.table.SPs = r.table.SPs[:0]
	switch ev.Stack {
	case event.NoStack:
		return 0, true
	case event.Delta:
		stack = r.fromDelta(ev)
		if len(ev.Regs) != 0 {
			r.checkWalk(stack, ev)
		}
	case event.Copy:
		stack = r.fromCopy(ev)
		if r.rules != nil {
			r.Health.Slow++
		}
	case event.Addresses:
		stack = r.fromAddresses(ev)
	}
	r.rules.publish()
	if r.arkTS != nil && r.rules != nil {
		r.table.SPs = r.table.SPs[:0]
		stack = r.arkTS.join(stack, ev)
	}
	if r.narrower != nil {
		r.table.SPs = r.table.SPs[:0]
		return r.narrower.narrow(stack)
	}
	return stack, true
}

// fromDelta takes a stack that the client has walked by our rules.
func (r *Resolver) fromDelta(ev *event.Event) stacks.ID {
	var root stacks.ID
	if ev.Kept == 0 {
		outermost := ev.Frames[0]
		if ev.Cut {
			root = stacks.ID(unwind.MaxFramesExceeded)
		} else if outermost < uint32(len(r.table.Frames)) {
			root = stacks.ID(r.table.Frames[outermost].End)
		}
		if outermost == unmappedFrame { // it only says why the stack ends
			ev.Frames[0] = hiddenFrame
			if !ev.Cut && len(ev.Frames) > 1 && r.hasNoTable(ev.Frames[1]) { // it was no frame pointer after all
				root = stacks.ID(unwind.UnwindInfo)
			}
		}
	}
	return r.table.Stacks.ApplyDelta(ev.TID, root, ev.Kept, ev.Frames)
}

func (r *Resolver) hasNoTable(id uint32) bool {
	return id < uint32(len(r.table.Frames)) && r.table.Frames[id].NoTable
}

// fromAddresses joins the return addresses of a frame-pointer walk with the ArkTS frames beyond them.
func (r *Resolver) fromAddresses(ev *event.Event) stacks.ID {
	end := unwind.Complete
	if ev.Cut {
		end = unwind.MaxFramesExceeded
	}
	r.catchUpWithPerfMap()
	ids := r.arkTS.appendInner(r.ids[:0], ev)
	for _, saved := range ev.PCs {
		pc := r.space.Strip(saved)
		id := r.frameID(pc, false)
		if id == unmappedFrame && r.lookForNewCode() {
			id = r.frameID(pc, false)
		}
		if id == unmappedFrame {
			end = unwind.InvalidMap
			break
		}
		ids = append(ids, id)
	}
	if end == unwind.Complete && r.options.Client.WalksPartOfStack && !r.entries.has(r.table, ids[len(ids)-1]) {
		end = unwind.ClientsReach
	}
	r.ids = r.arkTS.appendOuter(ids, ev)
	return r.intern(stacks.ID(end))
}

// intern returns the id of the frames in r.ids, which are innermost first, and leaves them reversed.
func (r *Resolver) intern(root stacks.ID) stacks.ID {
	slices.Reverse(r.ids)
	return r.table.Stacks.Intern(root, r.ids)
}
