package stats

import (
	"errors"
	"fmt"
	"iter"

	"nativehook/internal/event"
	"nativehook/internal/stacks"
	"nativehook/internal/tables"
)

// A Tally brings a Heap up to date with a client that counts its heap blocks itself. The client
// keeps the blocks until its last round, so the Heap must be given no heap event before that.
type Tally struct {
	heap     *Heap
	accounts []tallyAccount // by the client's numbers
	hasEnded bool

	blocks iter.Seq[event.CountedBlock]
	// seen is a copy of those, made at most once in a round, so that all who ask get the same answer.
	seen []event.CountedBlock
}

type tallyAccount struct {
	thread *Thread // that allocated the blocks; nil until the account is opened
	site   SiteID
	owner  uint32 // the account that has the blocks: this one, unless it is for another thread's frees

	// Only for an owner, to check the client's figures.
	live, atHigh, allocated event.Amount
}

// NewTally returns a Tally that has no accounts. It must be closed.
func NewTally(heap *Heap) *Tally { return &Tally{heap: heap} }

// Close gives back the memory.
func (t *Tally) Close() { tables.Discard(&t.seen) }

// Open takes an Account event.
func (t *Tally) Open(ev *event.Event, stack stacks.ID) error {
	if t.hasEnded { // the thread has not noticed yet
		return nil
	}
	number, owner := ev.Addr, ev.Size
	if number == 0 || number >= event.MaxAccounts || t.account(number) != nil {
		return fmt.Errorf("account %d cannot be opened", number)
	}
	var opened tallyAccount
	if owner == 0 {
		opened = tallyAccount{thread: t.heap.Thread(ev.TID), site: t.heap.plainSite(stack), owner: uint32(number)}
		opened.thread.hasAccounts = true
	} else if of := t.account(owner); of != nil {
		opened = tallyAccount{thread: of.thread, site: of.site, owner: of.owner}
	}
	if opened.thread == nil || opened.thread.isSummed() {
		return fmt.Errorf("account %d belongs to no thread that can have one", number)
	}
	t.accounts = append(t.accounts, make([]tallyAccount, max(0, int(number)+1-len(t.accounts)))...)
	t.accounts[number] = opened
	return nil
}

// account returns nil unless the account has been opened.
func (t *Tally) account(number uint64) *tallyAccount {
	if number >= uint64(len(t.accounts)) || t.accounts[number].thread == nil {
		return nil
	}
	return &t.accounts[number]
}

// Apply counts a round, and returns how many calls that stands for. After an error the Heap is as before, and the Tally is spoilt.
func (t *Tally) Apply(counts *event.Counts) (calls uint64, err error) {
	if err := t.check(counts.Changes); err != nil {
		return 0, err
	}
	h := t.heap
	// Up to the round's high and then on from there, so that the peak and each share of it are exact.
	for _, c := range counts.Changes {
		t.add(c.Account, Counters{}, c.LiveAtHigh)
	}
	h.heap.notePeak()
	for _, c := range counts.Changes {
		sums := Counters{Allocations: uint64(c.Allocated.Blocks), AllocatedBytes: uint64(c.Allocated.Bytes), Temporaries: c.Temporaries}
		t.add(c.Account, sums, c.Live.Minus(c.LiveAtHigh))
		calls += uint64(2*c.Allocated.Blocks - c.Live.Blocks)
	}
	h.heap.notePeak()
	for length, count := range counts.Sizes {
		h.histogram[length] += count
	}
	h.Health.UnknownFrees += counts.UnknownFrees

	tables.Discard(&t.seen)
	t.blocks = counts.Blocks
	h.tallied = t.live
	if counts.IsLast {
		t.takeOver(counts.Threads)
	}
	return calls + counts.UnknownFrees, nil
}

var errImpossible = errors.New("an account has figures that no calls can give")

// check makes sure that no account frees what it lacks, or holds what it never allocated.
func (t *Tally) check(changes []event.AccountChange) error {
	const most = 1 << 46 // in one round, so that no sum of all accounts overflows
	isInRange := func(a event.Amount) bool {
		return a.Covers(event.Amount{Blocks: -most, Bytes: -most}) && event.Amount{Blocks: most, Bytes: most}.Covers(a)
	}
	for _, c := range changes {
		account := t.account(uint64(c.Account))
		if account == nil {
			return fmt.Errorf("account %d was never opened", c.Account)
		}
		if !isInRange(c.Allocated) || !isInRange(c.Live) || !isInRange(c.LiveAtHigh) || !c.Allocated.Covers(event.Amount{}) || c.Temporaries > most {
			return errImpossible
		}
		owner := &t.accounts[account.owner]
		owner.live = owner.live.Plus(c.Live)
		owner.atHigh = owner.atHigh.Plus(c.LiveAtHigh)
		owner.allocated = owner.allocated.Plus(c.Allocated)
	}
	for _, c := range changes {
		owner := &t.accounts[t.accounts[c.Account].owner]
		for _, held := range [...]event.Amount{owner.atHigh, owner.live} {
			if !held.Covers(event.Amount{}) || !owner.allocated.Covers(held) {
				return errImpossible
			}
		}
		owner.atHigh = owner.live
	}
	return nil
}

// add changes the counters of an account's site and thread, and the totals. What is live may fall, as the sums wrap.
func (t *Tally) add(number uint32, sums Counters, live event.Amount) {
	sums.LiveAllocations, sums.LiveBytes = uint64(live.Blocks), uint64(live.Bytes)
	account, book := &t.accounts[number], &t.heap.heap
	t.heap.sites.touch(account.site, book.PeakBytes).addAll(sums)
	account.thread.savePeak(book.PeakBytes)
	account.thread.addAll(sums)
	account.thread.changed = true
	book.addAll(sums)
}

// live yields the client's blocks, but for those of an account that we have yet to hear of.
func (t *Tally) live(yield func(Block) bool) {
	const mostSeen = 1 << 21 // to make room for at once
	if t.seen == nil {
		t.seen = tables.New[event.CountedBlock](int(min(t.heap.heap.LiveAllocations, mostSeen)) + 1)[:0]
		for b := range t.blocks {
			if t.account(uint64(b.Account)) != nil {
				t.seen = tables.Append(t.seen, b)
			}
		}
	}
	for _, b := range t.seen {
		if !yield(Block{Malloc, t.accounts[b.Account].site, b.Addr, uint64(b.Size)}) {
			return
		}
	}
}

// takeOver leaves the Heap as if it had been given every event.
func (t *Tally) takeOver(threads []event.CountingThread) {
	h := t.heap
	for _, state := range threads {
		thread := h.Thread(state.TID)
		thread.lastBlock = state.LastBlock
		if state.Resized.Addr != 0 {
			t.adopt(state.Resized)
			h.beginRelease(thread, &event.Event{Addr: state.Resized.Addr})
		}
	}
	for b := range t.blocks {
		t.adopt(b)
	}
	h.tallied = nil
	*t = Tally{heap: h, hasEnded: true}
}

// adopt puts a block that has been counted into the Heap's table.
func (t *Tally) adopt(b event.CountedBlock) {
	account, amount := t.account(uint64(b.Account)), event.Amount{Blocks: 1, Bytes: int64(b.Size)}
	if account == nil || b.Addr == 0 || !account.live.Covers(amount) {
		return
	}
	account.live = account.live.Minus(amount)
	book := &t.heap.heap
	book.put(t.heap.vacate(book, b.Addr), b.Addr, block{uint64(b.Size), account.site, account.thread.ID})
}
