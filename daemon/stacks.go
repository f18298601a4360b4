package daemon

import (
	"math"
	"path"
	"slices"
	"strings"

	"nativehook/internal/event"
	"nativehook/stats"
	"nativehook/unwind"
	"nativehook/writer"
)

// unwanted is the stack of a call that the config leaves out.
const unwanted stats.StackID = math.MaxUint32

// ownFrames is more than our client ever has at the inner end of a stack.
const ownFrames = 8

// stockFrames is how many frames the stock client has at the inner end of a copied stack.
const stockFrames = 2

// A stackResolver turns each form of stack into its id.
type stackResolver struct {
	p        *process
	table    *stats.Stacks
	depth    int
	expander *unwind.Expander
	scripts  *scripts
	narrows  bool
	narrowed map[stats.StackID]stats.StackID

	frames  []unwind.Frame
	ids     []uint32
	sps     []uint64
	fetched byte
}

func newStackResolver(p *process) stackResolver {
	config := p.session.config
	r := stackResolver{
		p: p, table: &p.counts.Stacks, depth: int(config.MaxStackDepth), narrowed: map[stats.StackID]stats.StackID{},
		narrows: config.ResponseLibraryMode || config.TargetSoName != "", scripts: newScripts(p),
	}
	if p.session.options.Expand {
		r.expander = unwind.NewExpander(1, r.depth+ownFrames)
	}
	return r
}

func (r *stackResolver) resolve(ev *event.Event) (stack stats.StackID) {
	switch ev.Stack {
	case event.Delta:
		if stack = r.fromDelta(ev); len(ev.Regs) != 0 {
			r.check(stack, ev)
		}
	case event.Snapshot:
		stack = r.fromSnapshot(ev)
		r.p.view.SPs = r.sps
		if r.p.native != nil {
			r.p.health.SlowStacks++
		}
	case event.Addresses:
		stack = r.fromAddresses(ev)
	}
	if r.narrows {
		r.p.view.SPs = nil
		return r.narrow(stack)
	}
	return stack
}

func (r *stackResolver) fromDelta(ev *event.Event) stats.StackID {
	var root stats.StackID
	if ev.Kept == 0 {
		if frames := r.p.view.Frames; ev.Cut {
			root = stats.StackID(unwind.MaxFramesExceeded)
		} else if ev.Frames[0] < uint32(len(frames)) {
			root = stats.StackID(frames[ev.Frames[0]].End)
		}
		if ev.Frames[0] == unmappedFrame {
			ev.Frames[0] = hiddenFrame
		}
	}
	counts := r.p.counts
	return counts.ApplyDelta(counts.Thread(ev.TID), root, ev.Kept, ev.Frames)
}

// fromAddresses joins the return addresses of a frame-pointer walk with the ArkTS frames beyond them.
func (r *stackResolver) fromAddresses(ev *event.Event) stats.StackID {
	code, ids, end := r.p.code, r.ids[:0], unwind.Complete
	if ev.Cut {
		end = unwind.MaxFramesExceeded
	}
	if r.scripts != nil {
		ids = r.scripts.appendInner(ids, ev)
	}
	for _, pc := range ev.PCs {
		id := code.frameID(code.space.Strip(pc), false)
		if id == unmappedFrame && code.lookForNewCode() {
			id = code.frameID(code.space.Strip(pc), false)
		}
		if id == unmappedFrame {
			end = unwind.InvalidMap
			break
		}
		ids = append(ids, id)
	}
	if r.scripts != nil && ev.Chain != 0 {
		ids = append(ids, r.scripts.chain(ev.Chain)...)
	}
	r.ids = ids
	return r.internIDs(stats.StackID(end))
}

func (r *stackResolver) fromSnapshot(ev *event.Event) stats.StackID {
	code, options := r.p.code, unwind.Options{MaxFrames: r.depth + ownFrames, FromCall: true}
	native := r.p.native != nil
	if !native {
		options = unwind.Options{MaxFrames: r.depth + stockFrames}
	}
	r.fetchCopy(ev)
	frames, result := code.space.Unwind(ev.Regs, ev.Memory, options, r.frames)
	if result.End == unwind.InvalidMap && code.lookForNewCode() {
		frames, result = code.space.Unwind(ev.Regs, ev.Memory, options, frames)
	}
	if native {
		r.publishRules(frames, result)
	}
	end, guessed := result.End, 0
	if r.expander != nil {
		frames, end, guessed = r.expander.Expand(ev.TID, frames, end)
	}
	if r.frames = frames; !native {
		frames = frames[min(stockFrames, len(frames)):]
	}
	// The rest follows the client's walk, which counts our frames unless they lead.
	for len(frames) > 0 && code.frameID(frames[0].PC, frames[0].Exact) == hiddenFrame {
		frames = frames[1:]
	}
	if len(frames) > r.depth || len(frames) == r.depth && end == unwind.InvalidMap {
		frames, end = frames[:r.depth], unwind.MaxFramesExceeded
	}
	return r.intern(frames, end, guessed > 0)
}

// fetchCopy reads a copied stack where the previous one had its frames. The copy is in another
// processor's cache, and these reads, unlike the unwinder's, do not wait for one another.
func (r *stackResolver) fetchCopy(ev *event.Event) {
	if len(ev.Regs) <= r.p.arch.SP {
		return
	}
	sp, sum := ev.Regs[r.p.arch.SP], byte(0)
	for i := range r.frames {
		if at := r.frames[i].SP - sp - 1; at < uint64(len(ev.Memory)) {
			sum += ev.Memory[at]
		}
	}
	r.fetched = sum // or the compiler would remove the loop
}

func (r *stackResolver) publishRules(frames []unwind.Frame, result unwind.Result) {
	for i, frame := range frames {
		if i == 0 || !frames[i-1].Signal { // an interrupted pc is no return address
			r.p.code.publishRule(frame.PC)
		}
	}
	if result.End == unwind.InvalidMap {
		r.p.code.publishRule(result.Address)
	}
}

// intern returns the id of these frames, innermost first.
func (r *stackResolver) intern(frames []unwind.Frame, end unwind.End, expanded bool) stats.StackID {
	r.ids, r.sps = r.ids[:0], r.sps[:0]
	for _, frame := range frames {
		if id := r.p.code.frameID(frame.PC, frame.Exact); id > unmappedFrame {
			r.ids, r.sps = append(r.ids, id), append(r.sps, frame.SP)
		}
	}
	root := stats.StackID(end)
	if expanded {
		root |= writer.ExpandedRoot
	}
	return r.internIDs(root)
}

// internIDs returns the id of the frames in r.ids, innermost first, and leaves them reversed.
func (r *stackResolver) internIDs(root stats.StackID) stats.StackID {
	slices.Reverse(r.ids)
	return r.table.Intern(root, r.ids)
}

// check compares a fast walk with the full unwinder's view of the same stack.
func (r *stackResolver) check(walked stats.StackID, ev *event.Event) {
	unwound := r.fromSnapshot(ev)
	if _, root := r.table.Frames(unwound, r.ids[:0]); unwound != walked && root == stats.StackID(unwind.MemoryInvalid) {
		return // the copy was cut short, so it proves nothing
	}
	if r.p.health.CheckedStacks++; unwound != walked {
		r.p.health.MismatchedStacks++
	}
}

// narrow applies target_so_name and response_library_mode, once for each stack.
func (r *stackResolver) narrow(stack stats.StackID) stats.StackID {
	result, known := r.narrowed[stack]
	if known {
		return result
	}
	config := r.p.session.config
	library := func(id uint32) string {
		if module := r.p.view.Frames[id].Module; module != nil {
			return module.Path
		}
		return ""
	}
	r.ids, _ = r.table.Frames(stack, r.ids[:0])
	switch result = stack; {
	case config.TargetSoName != "" && !slices.ContainsFunc(r.ids, func(id uint32) bool { return strings.Contains(library(id), config.TargetSoName) }):
		result = unwanted
	case config.ResponseLibraryMode && len(r.ids) > 0:
		// Like the stock client: the first frame outside the standard libraries, or else the fifth.
		i := 0
		for i < min(4, len(r.ids)-1) && isStandardLibrary(library(r.ids[i])) {
			i++
		}
		r.ids = append(r.ids[:0], r.ids[i])
		result = r.internIDs(stats.StackID(unwind.Complete))
	}
	r.narrowed[stack] = result
	return result
}

func isStandardLibrary(file string) bool {
	return slices.ContainsFunc([]string{"ld-musl", "libc.so", "libc++", "libstdc++"}, func(prefix string) bool {
		return strings.HasPrefix(path.Base(file), prefix)
	})
}
