package report

import (
	"slices"
	"strings"

	"nativehook/internal/formats/machinecode"
	"nativehook/internal/profile"
	"nativehook/internal/text/names"
)

// blame finds each stack's own frame: the innermost of its calls that have the lowest origin. That is where a person
// would look. So a system library gets the blame only in a stack with none of the user's code.
type blame struct {
	*profile.Profile
	options     Options
	origins     *origins
	calls       [][]call // by frame; see callsAt
	wrappers    []bool   // by frame; nil until one is needed
	outside     []origin // by node: the least that a frame of its callers can have
	owners      []owner  // by node; see ownerOf
	appearances map[appearance]uint32
	passedOver  []string // the wrappers that were found inside the stacks that are shown
}

// A call is one function of a stack: a frame, or a call that was inlined at it.
type call struct {
	profile.Line
	frame   uint32
	origin  origin
	inlined bool
	wrapper bool // it was found to pass an allocation on

	startsProgram bool // what lies outside it only gets a test or Rust's main going
	// appearance is equal for calls that text cannot tell apart.
	appearance uint32

	// This depends on the stack, so only a step has it.
	byFramePointer bool // its callee has no unwind table, so a caller may be missing between them
}

// An owner is where a stack's own frame is.
type owner struct {
	node   uint32 // 0 if all of the stack is plumbing
	index  uint16 // among the calls at that node's frame
	origin origin
	known  bool
}

func newBlame(p *profile.Profile, options Options) *blame {
	return &blame{
		Profile: p, options: options, origins: newOrigins(p), calls: make([][]call, len(p.Frames)),
		appearances: map[appearance]uint32{},
	}
}

func (b *blame) moduleOf(frame uint32) profile.Module { return b.Modules[b.Frames[frame].Module] }

// callsAt returns the calls at a frame, innermost first.
func (b *blame) callsAt(frame uint32) []call {
	if b.calls[frame] != nil {
		return b.calls[frame]
	}
	var lines []profile.Line
	if name := b.Function(frame); b.origins.inStandardLibrary(frame) && name != "" && b.options.Depth == 0 {
		// Reading the C library's DWARF would take longer than all the rest.
		lines = []profile.Line{{Function: name, Short: names.Short(name)}}
	} else {
		lines = b.Lines(frame)
	}
	for i, line := range lines {
		c := call{Line: line, frame: frame, inlined: i < len(lines)-1}
		c.origin = b.origins.ofCall(c)
		if b.isGivenWrapper(line) {
			c.origin = plumbing
		} else if c.origin != plumbing && b.isFoundWrapper(c) {
			c.origin, c.wrapper = plumbing, true
		}
		c.startsProgram = c.origin != ownCode && (testFrameworks.MatchString(c.Short) || strings.HasPrefix(c.Short, "std::rt::lang_start"))
		c.appearance = b.appearanceOf(c)
		b.calls[frame] = append(b.calls[frame], c)
	}
	return b.calls[frame]
}

// An appearance is what text shows of a call. The address is shown only in place of a line.
type appearance struct {
	name, source, module string
	line                 int
	address              uint64
}

func (b *blame) appearanceOf(c call) uint32 {
	shown := appearance{name: b.nameOf(c), source: c.Source, line: c.Line.Line, module: b.moduleOf(c.frame).Name()}
	if frame := b.Frames[c.frame]; c.Source == "" && frame.Module != 0 {
		shown.address = frame.Address
	}
	if b.appearances[shown] == 0 {
		b.appearances[shown] = uint32(len(b.appearances) + 1)
	}
	return b.appearances[shown]
}

func (b *blame) isGivenWrapper(line profile.Line) bool {
	wrappers := b.options.Wrappers
	return wrappers != nil && (wrappers.MatchString(line.Function) || wrappers.MatchString(line.Short))
}

func (b *blame) isFoundWrapper(c call) bool {
	if c.inlined {
		return !b.Sampled && looksLikeAWrapper(c.Short, machinecode.Unknown)
	}
	if b.wrappers == nil {
		b.wrappers = findWrappers(b.Profile, b.origins)
	}
	return b.wrappers[c.frame]
}

// ownerOf reads the DWARF of a frame only if the frame can be to blame.
func (b *blame) ownerOf(node uint32) owner {
	if node == 0 {
		return owner{origin: plumbing}
	}
	if b.owners == nil {
		b.owners, b.outside = make([]owner, len(b.Nodes)), make([]origin, len(b.Nodes))
		b.outside[0] = plumbing
		for id := 1; id < len(b.Nodes); id++ {
			caller := b.Nodes[id].Caller
			b.outside[id] = min(b.outside[caller], b.origins.ofFrame(b.Nodes[caller].Frame))
		}
	}
	if b.owners[node].known {
		return b.owners[node]
	}
	best, least := owner{origin: plumbing}, b.origins.ofFrame(b.Nodes[node].Frame)
	if least <= b.outside[node] && least != plumbing {
		best = b.ownerAt(node)
	}
	if best.origin > b.outside[node] {
		outer := b.ownerOf(b.Nodes[node].Caller)
		if least > b.outside[node] && least <= outer.origin && least != plumbing { // the callers were not what their modules promised
			best = b.ownerAt(node)
		}
		if outer.origin < best.origin {
			best = outer
		}
	}
	best.known = true
	b.owners[node] = best
	return best
}

// ownerAt looks only at a stack's innermost frame.
func (b *blame) ownerAt(node uint32) owner {
	best := owner{origin: plumbing}
	for i, c := range b.callsAt(b.Nodes[node].Frame) {
		if c.origin < best.origin {
			best = owner{node: node, index: uint16(i), origin: c.origin}
		}
	}
	return best
}

// noticeWrappers remembers those that would have had a stack's blame.
func (b *blame) noticeWrappers(node uint32) {
	for _, c := range b.insideOf(node) {
		if c.wrapper && len(b.passedOver) < mostListed && !slices.Contains(b.passedOver, c.Short) {
			b.passedOver = append(b.passedOver, c.Short)
		}
	}
}

func (b *blame) noteWrappers() {
	if len(b.passedOver) > 0 {
		b.Notef("allocation wrappers are passed over, and their callers get the blame: %s", strings.Join(b.passedOver, ", "))
	}
}

// twinsOf is Profile.Twins for the frames that can be to blame.
func (b *blame) twinsOf(frame uint32) []string {
	if b.origins.inStandardLibrary(frame) { // it has aliases on purpose
		return nil
	}
	return slices.DeleteFunc(b.Twins(frame), inStandardNamespace)
}

// insideOf returns the calls inside a stack's own frame, outermost first.
func (b *blame) insideOf(node uint32) (inside []call) {
	own := b.ownerOf(node)
	for isLast := own.node == 0; !isLast; node = b.Nodes[node].Caller {
		calls := b.callsAt(b.Nodes[node].Frame)
		if isLast = node == own.node; isLast {
			calls = calls[:own.index]
		}
		inside = append(inside, calls...)
	}
	slices.Reverse(inside)
	return inside
}

const noStack = "[no stack]"

// innermostCall returns the call in which a stack ends.
func (b *blame) innermostCall(node uint32) call {
	if node == 0 {
		return call{Line: profile.Line{Function: noStack, Short: noStack}}
	}
	return b.callsAt(b.Nodes[node].Frame)[0]
}

// ownCall returns a stack's own frame, or if all of it is plumbing, its innermost call.
func (b *blame) ownCall(node uint32) call {
	if own := b.ownerOf(node); own.node != 0 {
		return b.callsAt(b.Nodes[own.node].Frame)[own.index]
	}
	return b.innermostCall(node)
}

// askingCall returns a stack's innermost call that is not plumbing, be it a system library's.
func (b *blame) askingCall(node uint32) call {
	for at := node; at != 0; at = b.Nodes[at].Caller {
		if b.origins.ofFrame(b.Nodes[at].Frame) == plumbing {
			continue
		}
		if asker := b.ownerAt(at); asker.node != 0 {
			return b.callsAt(b.Nodes[at].Frame)[asker.index]
		}
	}
	return b.innermostCall(node)
}

// nameOf returns the name to show for a call.
func (b *blame) nameOf(c call) string {
	if b.options.FullNames {
		return b.wholeNameOf(c)
	}
	return c.Short
}

// wholeNameOf adds the scope of a function that has no linkage name, such as an inlined lambda's operator().
func (b *blame) wholeNameOf(c call) string {
	if scope, isBare := strings.CutSuffix(c.Short, names.Short(c.Function)); isBare && c.inlined {
		return scope + c.Function
	}
	return c.Function
}

// libraryOf returns the module that asked for a stack's memory, be it the system's, or else the script for which it did.
// CPU time is its innermost module's, as in perf.
func (b *blame) libraryOf(node uint32) string {
	if node == 0 {
		return noStack
	}
	c := b.innermostCall(node)
	switch {
	case b.Sampled && !b.isGivenWrapper(c.Line):
	case b.origins.hasScripts:
		c = b.ownCall(node)
	default:
		c = b.askingCall(node)
	}
	if b.Frames[c.frame].Kind == profile.Script && c.Source != "" {
		return c.Source
	}
	return b.moduleOf(c.frame).Name()
}
