package trace

import (
	"fmt"
	"time"

	"nativehook/internal/profile"
)

// A book keeps the running totals of one process while its trace is read.
//
// A trace gives rows for accounts (its own sites and threads), which close folds into
// the profile's sites; several size classes, say, share one site. Rows come between
// begin and commit.
type book struct {
	*reader
	*profile.Process
	index    uint32 // of its process, which folding others can change
	serial   uint32
	accounts []account
	threads  map[uint32]*threadAccount
	order    []*threadAccount

	reachability    map[uint32]profile.Counters // by account
	wasCheckedEarly bool                        // the process ran on after that
	bases           map[int64]row               // the latest rows before the window: by account, and below 0 by thread
	histogramBase   [65]int64                   // before the window
	inherited       map[uint32][]uint32         // by site: accounts of earlier parts that this one has not reopened

	// derived is set when the trace gives no totals, or none for the window. They are then
	// summed from the rows, and the peak is the highest sum at the end of an interval.
	derived   bool
	isClipped bool // only the intervals in the window count
	survivors survivors
	guesses   [profile.Ledgers]guess // at the interval's spikes
	tops      [profile.Ledgers]top
	window    window
	stage     stage
	moment    profile.Moment
}

// stage is where an interval lies relative to the window.
type stage uint8

const (
	inside stage = iota
	before
	after
)

// A row is the running totals that a trace gives.
type row struct {
	allocations, allocatedBytes, liveAllocations, liveBytes, temporaries int64
	peakAllocations, peakBytes                                           int64
}

// A tally is the latest row of a site or thread.
type tally struct {
	row
	peakSeen int64 // the ledger's peak when the row was written
}

type account struct {
	tally
	site   uint32
	ledger profile.Ledger
}

type threadAccount struct {
	tally
	tid  int32
	name string
}

func (r *reader) newBook(process *profile.Process) (*book, error) {
	if len(r.books) == maxProcesses {
		return nil, fmt.Errorf("more than %d processes", maxProcesses)
	}
	b := &book{reader: r, Process: process, index: r.profile.AddProcess(process), threads: map[uint32]*threadAccount{}, bases: map[int64]row{}}
	b.serial = r.booksOpened
	r.booksOpened++
	b.window = r.windowOf(process)
	r.books = append(r.books, b)
	return b, nil
}

// open returns the index of a new account for a site of this process.
func (b *book) open(key profile.SiteKey) uint32 {
	key.Process = b.index
	site := b.site(key)
	if waiting := b.inherited[site]; len(waiting) > 0 {
		b.inherited[site] = waiting[1:]
		return waiting[0]
	}
	b.accounts = append(b.accounts, account{site: site, ledger: key.Type.Ledger()})
	return uint32(len(b.accounts) - 1)
}

// continueInNextPart lets the next file, which numbers its sites anew but keeps their
// running totals, reopen the accounts.
func (b *book) continueInNextPart() {
	b.inherited = map[uint32][]uint32{}
	for i, a := range b.accounts {
		b.inherited[a.site] = append(b.inherited[a.site], uint32(i))
	}
}

// begin starts an interval that ends now.
func (b *book) begin(now time.Duration) {
	b.moment = profile.Moment{Time: now, Changes: b.moment.Changes[:0]}
	b.stage = inside
	b.end = max(b.end, now)
	if b.isClipped && b.window.from > 0 && now <= b.window.from {
		b.stage = before
	} else if b.isClipped && b.window.to > 0 && now > b.window.to {
		b.stage = after
	}
}

// setLedger takes a ledger's totals from the trace, ahead of the interval's rows.
func (b *book) setLedger(ledger profile.Ledger, totals row, highest int64) {
	if b.derived {
		b.tops[ledger].follow(b, ledger, totals, highest)
	}
	if b.derived || b.stage != inside {
		return
	}
	before := b.Totals[ledger]
	newPeak := totals.peakBytes > before.PeakBytes
	if newPeak { // it may lie in a part that was not given
		highest = max(highest, totals.peakBytes)
	}
	b.watchForSpike(ledger, before.LeakedBytes, totals.liveBytes, highest, newPeak)
	b.Totals[ledger] = totals.counters()
	b.moment.Highest[ledger] = highest
}

func (b *book) setSite(index uint32, next row) {
	a := &b.accounts[index]
	old := a.row
	if !b.update(int64(index), &a.tally, a.ledger, next) {
		return
	}
	if b.derived {
		b.Totals[a.ledger].Add(a.flow())
		b.Totals[a.ledger].Subtract(old.flow())
	}
	b.addToSpike(a, old)
	b.tops[a.ledger].add(index, next, old, a.row)
	b.changeLive(a.site, a.liveBytes-old.liveBytes)
}

func (b *book) changeLive(site uint32, by int64) {
	if by != 0 {
		b.live[site] += by
		b.moment.Changes = append(b.moment.Changes, profile.Change{Site: site, Live: b.live[site]})
	}
}

func (b *book) setThread(id uint32, tid int32, name string, next row) {
	t := b.threads[id]
	if t == nil {
		t = new(threadAccount)
		b.threads[id], b.order = t, append(b.order, t)
	}
	t.tid, t.name = tid, name
	b.update(-1-int64(id), &t.tally, profile.Heap, next)
}

func (b *book) setHistogram(counts []uint64) {
	if b.stage == inside && len(counts) > 0 {
		b.Histogram = b.Histogram[:0]
	}
	for i, count := range counts[:min(len(counts), len(b.histogramBase))] {
		switch b.stage {
		case before:
			b.histogramBase[i] = int64(count)
		case inside:
			b.Histogram = append(b.Histogram, int64(count)-b.histogramBase[i])
		}
	}
}

// update reports whether the row lies inside the window.
func (b *book) update(id int64, t *tally, ledger profile.Ledger, next row) bool {
	switch b.stage {
	case before:
		b.bases[id] = next
		return false
	case after:
		return false
	}
	peak := b.Totals[ledger].PeakBytes
	if b.derived {
		// The peak rises only in commit, so this row comes after it.
		next = next.since(b.bases[id])
		held := t.at(peak)
		next.peakAllocations = held.peakAllocations
		next.peakBytes = held.peakBytes
	}
	t.row, t.peakSeen = next, peak
	return true
}

// commit ends an interval.
func (b *book) commit(rss int64) {
	if b.stage != inside {
		return
	}
	for ledger := range profile.Ledgers {
		totals := &b.Totals[ledger]
		totals.PeakBytes = max(totals.PeakBytes, totals.LeakedBytes)
		b.moment.Live[ledger] = totals.LeakedBytes
		b.moment.Highest[ledger] = max(b.moment.Highest[ledger], totals.LeakedBytes)
		b.moment.Allocations += totals.Allocations
	}
	b.moment.RSS = rss
	b.trimSpikes()
	b.timekeeper.Add(b.Process, b.moment)
}

func (b *book) close() {
	for i := range b.accounts {
		a := &b.accounts[i]
		counters := a.at(b.Totals[a.ledger].PeakBytes).counters()
		b.profile.Sites[a.site].Add(counters)
		b.Totals[a.ledger].PeakAllocations += counters.PeakAllocations
		if a.ledger == profile.Heap && b.reachability != nil {
			split := b.reachabilityOf(uint32(i), counters)
			b.profile.Sites[a.site].Add(split)
			b.Totals[profile.Heap].Add(split)
		}
	}
	for _, t := range b.order {
		if counters := t.at(b.Totals[profile.Heap].PeakBytes).counters(); counters != (profile.Counters{}) {
			b.Threads = append(b.Threads, profile.Thread{TID: t.tid, Name: t.name, Counters: counters})
		}
	}
	b.Survivors = b.survivors.now()
	b.countSurvivors()
	if b.endsAtPeak {
		b.EndAtPeak()
	}
	b.profile.ChargeResident(b.Process)
}

// at returns the row with its share of the ledger's peak. If that peak came after the
// row, the account held then what it holds now.
func (t *tally) at(peak int64) row {
	r := t.row
	if t.peakSeen != peak {
		r.peakAllocations, r.peakBytes = r.liveAllocations, r.liveBytes
	}
	return r
}

// since returns what happened after base. Totals do not say which blocks were freed, so
// what is live is the net rise.
func (r row) since(base row) row {
	return row{
		allocations: r.allocations - base.allocations, allocatedBytes: r.allocatedBytes - base.allocatedBytes,
		liveAllocations: max(0, r.liveAllocations-base.liveAllocations), liveBytes: max(0, r.liveBytes-base.liveBytes),
		temporaries: r.temporaries - base.temporaries,
	}
}

func (r row) counters() profile.Counters {
	return profile.Counters{
		Allocations: r.allocations, AllocatedBytes: r.allocatedBytes, LeakedAllocations: r.liveAllocations,
		LeakedBytes: r.liveBytes, Temporaries: r.temporaries, PeakAllocations: r.peakAllocations, PeakBytes: r.peakBytes,
	}
}

// flow returns the counters that add up over accounts at any time.
func (r row) flow() profile.Counters {
	r.peakAllocations, r.peakBytes = 0, 0
	return r.counters()
}
