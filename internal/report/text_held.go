package report

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"nativehook/internal/profile"
	"nativehook/internal/text/words"
)

// What text shows of the holders unless --top says otherwise.
const (
	rankedHolders, rankedPaths     = 10, 3
	overviewHolders, overviewPaths = 3, 1
	// The overview has none for a program that holds only the buffers of its standard streams.
	smallestHolder = 16 << 10
	// A step is shown if it retains this part of its holder.
	leastShareOfHolder = 10
)

// A holderPrinter writes the holders, each with the chief paths beneath it.
type holderPrinter struct {
	textWriter
	tree *holderTree
}

func (t textWriter) rankHolders() {
	p := holderPrinter{t, t.newHolderTree(everyProcess)}
	p.list(p.tree.holders[:min(len(p.tree.holders), cmp.Or(t.options.Top, rankedHolders))], rankedPaths)
}

// overviewOfHolders leaves out the dropped blocks, which have a list of their own, and all of the holders if the others are trifles.
func (t textWriter) overviewOfHolders(isWanted func(process uint32) bool) {
	p := holderPrinter{t, t.newHolderTree(isWanted)}
	shown := slices.DeleteFunc(slices.Clone(p.tree.holders), func(h *holder) bool { return h.root == rootLost })
	trifle := min(trifleBytes, max(t.totals[profile.Heap].PeakBytes/trifleShareOfPeak, smallestHolder))
	if !slices.ContainsFunc(shown, func(h *holder) bool {
		return h.root == rootCycle || abs(h.retainedBytes) >= trifle || t.options.Top > 0
	}) {
		return
	}
	shown = shown[:min(len(shown), cmp.Or(t.options.Top, overviewHolders))]
	for t.options.Top == 0 && len(shown) > 1 && abs(shown[len(shown)-1].retainedBytes) < abs(p.tree.total)/100 {
		shown = shown[:len(shown)-1]
	}
	p.list(shown, overviewPaths)
}

func abs(n int64) int64 { return max(n, -n) }

func (p holderPrinter) list(shown []*holder, paths int) {
	p.blank()
	p.linef(bold, "Held: %s%s", p.figures.bytes(p.tree.total), p.scope())
	rest := p.tree.total
	for i, h := range shown {
		p.entry(i+1, h, paths)
		rest -= h.retainedBytes
	}
	if more := len(p.tree.holders) - len(shown); more > 0 {
		p.linef(faint, "     and %s by %s (--by retained --top N)", p.figures.bytes(rest), words.Count(int64(more), "more holder"))
	}
}

// scope says why the holders may not add up to what was not freed.
func (p holderPrinter) scope() string {
	if len(p.Processes) != 1 || p.Compared || p.options.filtered() {
		return ""
	}
	switch process := p.Processes[0]; {
	case p.tree.total == process.Totals[profile.Heap].LeakedBytes:
		return ""
	case process.Coverage.LacksOnlyEarlierBlocks() && process.Ending.How != "signal":
		return ", with the blocks from before the recording"
	default:
		return ", at the leak check after " + duration(process.Holders.Time)
	}
}

func (p holderPrinter) entry(number int, h *holder, paths int) {
	amount := p.figures.bytes(h.retainedBytes)
	if share := p.figures.share(h.retainedBytes, p.tree.total); share != "" {
		amount += " (" + share + ")"
	}
	p.linef(plain, "%3d. %s by %s", number, amount, p.phraseOf(h))
	all := chiefPaths(&h.held, max(abs(h.retainedBytes)/leastShareOfHolder, 1))
	for _, path := range all[:min(len(all), paths)] {
		if h.root == rootCycle && h.phrase == "" && len(path) <= len(h.children[0].ring()) && slices.Equal(path, h.children[0].ring()[:len(path)]) {
			continue // the first line has said it
		}
		p.linef(plain, "%s%s", frameIndent, p.describePath(path))
	}
}

func (p holderPrinter) phraseOf(h *holder) string {
	switch {
	case h.phrase != "":
		return h.phrase
	case h.root == rootLost:
		return p.figures.counted(h.dropped, "lost block")
	}
	var steps []string
	for _, node := range h.children[0].ring() {
		where := ""
		if node.stack() != 0 {
			where = whereOf(p.blame.ownCall(node.stack()))
		}
		steps = append(steps, p.tree.shortNameOf(node)+where)
	}
	return p.figures.counted(h.dropped, "lost cycle") + ": " + strings.Join(append(steps, p.tree.shortNameOf(h.children[0])), " > ")
}

// chiefPaths returns the ways down through the nodes that retain enough, the heaviest first. There is always one from a holder.
func chiefPaths(from *held, least int64) (paths [][]*held) {
	for i, child := range from.children {
		if abs(child.retainedBytes) < least && (i > 0 || from.kind != nil) {
			continue
		}
		below := chiefPaths(child, least)
		if below == nil {
			below = make([][]*held, 1)
		}
		for _, path := range below {
			paths = append(paths, append([]*held{child}, path...))
		}
	}
	return paths
}

func (p holderPrinter) describePath(path []*held) string {
	var steps []string
	var previous call
	for _, node := range path {
		step := p.tree.countOf(node)
		if stack := node.stack(); stack != 0 {
			maker := p.blame.ownCall(stack)
			if maker.appearance == previous.appearance && node.noun() == "" { // one call into a library made it all
				maker = p.blame.askingCall(stack)
			}
			if maker.appearance != previous.appearance {
				step += " from " + p.blame.nameOf(maker) + whereOf(maker)
			}
			previous = p.blame.ownCall(stack)
			p.blame.noticeWrappers(stack)
			p.sources.noticeMissingLine(previous)
		}
		if node.restsOnMiddle() {
			step += " [by a pointer into the middle]"
		}
		steps = append(steps, step)
	}
	return strings.Join(steps, " > ")
}

// countOf gives "2,000 Payload", "a vector" or "3 blocks of 24 B".
func (t *holderTree) countOf(h *held) string {
	maker, noun := h.kind.maker, h.noun()
	count := t.figures.mark(h.blocks) + words.Digits(h.blocks)
	if t.Compared && h.blocks == 0 || t.options.filtered() && h.blocks == 0 {
		count = "the"
	}
	isOne := count == "1" || count == "the"
	if count == "1" {
		count = "a"
	}
	plural := map[bool]string{false: "s"}[isOne]
	switch {
	case maker.isRest:
		return fmt.Sprintf("%s block%s of other kinds", count, plural)
	case noun != "":
		return count + " " + noun + plural
	case maker.class != "" && count == "a":
		return "1 " + t.className(maker.class)
	case maker.class != "":
		return count + " " + t.className(maker.class)
	case h.stack() == 0:
		return fmt.Sprintf("%s block%s of %s", count, plural, size(maker.size))
	}
	return count + " block" + plural
}
