package report

import (
	"cmp"
	"slices"

	"nativehook/internal/profile"
	"nativehook/internal/text/words"
)

// droppedDetails says how an entry's lost bytes divide between its own blocks and what those hold.
func (t sectionPrinter) droppedDetails(c profile.Counters) []string {
	if c.LostBlocks == 0 { // an older trace has no such count, and a comparison may leave none
		return t.reachability(c, false)
	}
	dropped := t.figures.counted(c.LostBlocks, "block") + " dropped"
	if held := c.DroppedBytes - c.LostBytes; held != 0 {
		return []string{dropped + " (" + t.figures.bytes(c.LostBytes) + ")", "holding " + t.figures.bytes(held)}
	}
	return []string{dropped}
}

// heldRows lists the lines that made the most of what an entry's dropped blocks hold.
func (t sectionPrinter) heldRows(e *entry) (rows [][]span) {
	const mostLines = 3
	type holding struct {
		own           call
		blocks, bytes int64
	}
	var holdings []*holding
	byLine, dropped := map[uint32]*holding{}, t.blame.ownCall(t.Sites[e.sites[0]].Node)
	for node := range t.HeldBy(e.sites) {
		own := t.blame.ownCall(t.Sites[node.Site].Node)
		if own.appearance == dropped.appearance { // one call into a library made it all
			own = t.blame.askingCall(t.Sites[node.Site].Node)
		}
		if byLine[own.appearance] == nil {
			byLine[own.appearance] = &holding{own: own}
			holdings = append(holdings, byLine[own.appearance])
		}
		byLine[own.appearance].blocks += node.Blocks
		byLine[own.appearance].bytes += node.Bytes
	}
	slices.SortStableFunc(holdings, func(a, b *holding) int { return cmp.Compare(b.bytes, a.bytes) })
	for _, h := range holdings[:min(len(holdings), mostLines)] {
		row := stackPrinter{t.textWriter}.callRow(h.own, 1, false)
		row[0] = span{faint, "     holds " + size(h.bytes) + " in " + words.Count(h.blocks, "block") + " from "}
		rows = append(rows, row)
	}
	if more := len(holdings) - mostLines; more > 0 {
		rows = append(rows, []span{{faint, "     and blocks from " + words.Count(int64(more), "more line")}})
	}
	return rows
}
