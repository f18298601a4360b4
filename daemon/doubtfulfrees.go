package daemon

import (
	"nativehook/daemon/internal/feature"
	"nativehook/daemon/internal/subject"
	"nativehook/hook"
	"nativehook/internal/coverage"
	"nativehook/internal/text/bytesize"
	"nativehook/internal/text/words"
)

// doubtfulFrees is the feature that tells of the frees which a stock client's wire leaves in doubt.
type doubtfulFrees struct {
	feature.Idle
	subject *subject.Subject
	client  *hook.Stock
}

// Act implements feature.Feature.
func (d *doubtfulFrees) Act() {
	if d.client.Doubts().Frees > 0 {
		d.subject.LeavesOut(coverage.Uncounted, "with filter_size, the client of 4.1 does not tell which block a late free is for")
	}
}

// Finish implements feature.Feature.
func (d *doubtfulFrees) Finish() {
	d.Act()
	if doubts := d.client.Doubts(); doubts.Frees > 0 {
		d.subject.Notef("%s counted as freed in %s may still be live: %s from another thread may have been for a filtered block "+
			"that had the address just before; record without filter_size to be sure",
			bytesize.Format(doubts.Bytes), d.subject, words.Plain(int64(doubts.Frees), "free"))
	}
}
