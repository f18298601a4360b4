package report

import (
	"cmp"
	"slices"

	"nativehook/internal/profile"
	"nativehook/internal/report/page"
	"nativehook/internal/text/words"
)

// addColumns puts the processes' timelines side by side. A process that has ended holds nothing.
func (v *viewBuilder) addColumns() {
	v.limitHistory()
	v.view.Columns = make([]page.Column, len(v.grid))
	for i, moment := range v.Together(v.grid) {
		v.view.Columns[i] = page.Column{Changes: []int64{}, Spike: []int64{}, Highest: moment.Highest[v.ledger]}
	}
	live := make([]int64, len(v.Sites))
	for _, process := range v.Processes {
		v.addChanges(process, live)
		v.addSpikes(process)
		if v.isWholeLedger() {
			v.view.Highest = append(v.view.Highest, v.highestSpan(process))
		}
	}
}

// addChanges keeps each site's bytes so far in live.
func (v *viewBuilder) addChanges(process *profile.Process, live []int64) {
	set := func(column int, site uint32, bytes int64) {
		if stack := v.stacks[site]; stack != noStackIndex && bytes != live[site] {
			changes := &v.view.Columns[column].Changes
			*changes = appendPair(*changes, stack, bytes-live[site])
			live[site] = bytes
		}
	}
	gone := v.grid.Gone(process)
	for _, moment := range process.Timeline {
		column := v.grid.Column(moment.Time)
		for _, change := range moment.Changes {
			set(column, change.Site, change.Live)
		}
	}
	if gone == len(v.grid) {
		return
	}
	for _, moment := range process.Timeline {
		for _, change := range moment.Changes {
			set(gone, change.Site, 0)
		}
	}
}

// appendPair adds bytes to the last pair if that has the same stack, as the many sites of "[other]" do.
func appendPair(pairs []int64, stack int, bytes int64) []int64 {
	if n := len(pairs); n > 0 && pairs[n-2] == int64(stack) {
		pairs[n-1] += bytes
		return pairs
	}
	return append(pairs, int64(stack), bytes)
}

// addSpikes gives each column the process's highest spike in it.
func (v *viewBuilder) addSpikes(process *profile.Process) {
	highest := map[int]*profile.Spike{}
	for _, moment := range process.Timeline {
		spike := moment.Spikes[v.ledger]
		column := v.grid.Column(moment.Time)
		if spike != nil && (highest[column] == nil || spike.Height > highest[column].Height) {
			highest[column] = spike
		}
	}
	for i, spike := range highest {
		column := &v.view.Columns[i]
		column.Guessed = column.Guessed || !spike.Exact
		for _, part := range spike.Sites {
			if stack := v.stacks[part.Site]; stack != noStackIndex {
				column.Spike = appendPair(column.Spike, stack, part.Live)
			}
		}
	}
}

// highestSpan gives a moment's highest to every column that its interval overlaps.
func (v *viewBuilder) highestSpan(process *profile.Process) page.Span {
	span := page.Span{Values: []int64{}}
	if len(process.Timeline) == 0 {
		return span
	}
	span.First = v.grid.Column(min(process.Started+1, process.Timeline[0].Time))
	from := span.First
	for _, moment := range process.Timeline {
		to := v.grid.Column(moment.Time)
		for column := from; column <= to; column++ {
			if column-span.First == len(span.Values) {
				span.Values = append(span.Values, 0)
			}
			value := &span.Values[column-span.First]
			*value = max(*value, moment.Highest[v.ledger])
		}
		from = v.grid.Column(moment.Time + 1)
	}
	return span
}

// residentSpan gives each column the last resident size that was known at its end.
func (b *pageBuilder) residentSpan(process *profile.Process) page.Span {
	span, moments := page.Span{Values: []int64{}}, process.Timeline
	if len(moments) == 0 {
		return span
	}
	span.First = b.grid.Column(moments[0].Time)
	var known int64
	for _, end := range b.grid[span.First:b.grid.Gone(process)] {
		for ; len(moments) > 0 && moments[0].Time <= end; moments = moments[1:] {
			known = cmp.Or(moments[0].RSS, known)
		}
		span.Values = append(span.Values, known)
	}
	return span
}

// limitHistory gives the history of the sites that held least to "[other]", if there is too much for a page.
func (v *viewBuilder) limitHistory() {
	const mostChanges = 1_000_000
	changes := make([]int, len(v.Sites))
	highest := make([]int64, len(v.Sites))
	total := 0
	for _, process := range v.Processes {
		for _, moment := range process.Timeline {
			total += len(moment.Changes)
			for _, change := range moment.Changes {
				changes[change.Site]++
				highest[change.Site] = max(highest[change.Site], change.Live)
			}
		}
	}
	if total <= mostChanges {
		return
	}
	ranked := slices.SortedStableFunc(slices.Values(v.sites), func(a, b uint32) int { return cmp.Compare(highest[b], highest[a]) })
	room, kept := mostChanges, 0
	for _, id := range ranked {
		room -= changes[id]
		if room >= 0 {
			kept++
		} else {
			v.stacks[id] = v.otherStack(v.Sites[id].Process)
		}
	}
	if kept < len(ranked) {
		v.Notef("the timeline and its ranges name the %s that held most, and give the rest as [other]", words.Count(int64(kept), "stack"))
	}
}
