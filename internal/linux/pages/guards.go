package pages

// From glibc 2.42 the guard of a thread's stack is a marked page, and no longer a mapping of
// its own. The kernel then joins neighbouring stacks into one region.

// SplitAtGuards returns the regions as they would be if each marked guard were a mapping.
// Of a region's sizes only the resident one is divided; its first piece keeps the others.
func (t *Table) SplitAtGuards(regions []Region) (split []Region) {
	for i := range regions {
		r := &regions[i]
		if t.CannotScan || !r.MayHaveGuards || !r.IsAnonymous() || r.RSS+r.Swap == 0 {
			split = append(split, *r)
			continue
		}
		guards, _ := t.scanFor(r, 0, pageIsGuard) // an older kernel does not know the category
		var resident []Span
		if len(guards) > 0 {
			resident, _ = t.scan(r, choice{ofFiles: true}) // without them, the first piece keeps all
		}
		split = append(split, r.pieces(guards, resident)...)
	}
	return split
}

// pieces takes spans in ascending order.
func (r Region) pieces(guards, resident []Span) (pieces []Region) {
	piece, left := r, r.RSS
	for _, guard := range append(guards, Span{r.End, r.End}) {
		if piece.Start < guard.Start {
			piece.End, piece.RSS = guard.Start, 0
			for ; len(resident) > 0 && resident[0].Start < piece.End; resident = resident[1:] {
				piece.RSS += resident[0].End - resident[0].Start
			}
			piece.RSS = min(piece.RSS, left) // it may have grown since smaps was read
			left -= piece.RSS
			pieces = append(pieces, piece)
			piece = Region{Mapping: r.Mapping, Readable: r.Readable, Writable: r.Writable, MayHaveGuards: true}
		}
		piece.Start, piece.GuardBytes = guard.End, guard.End-guard.Start
	}
	if len(pieces) > 0 {
		pieces[0].RSS += left
	}
	return pieces
}
