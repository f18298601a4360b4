package event

import "iter"

// Counts are one round of a client that counts its heap blocks itself, in numbered accounts.
// They are as untrusted as any event, and valid only until the next.
type Counts struct {
	Changes      []AccountChange
	Sizes        [33]uint64 // allocations, by the bit length of their size
	UnknownFrees uint64

	// Blocks yields those that are live when it is called. Unless IsLast, the process may be changing them.
	Blocks iter.Seq[CountedBlock]
	// IsLast says that the client logs its heap blocks from now on. Threads is set only then.
	IsLast  bool
	Threads []CountingThread
}

// MaxAccounts is above the number of every account.
const MaxAccounts = 1 << 16

// An Amount is blocks and their bytes, or a change of those.
type Amount struct{ Blocks, Bytes int64 }

// Plus returns the sum of two amounts.
func (a Amount) Plus(b Amount) Amount { return Amount{a.Blocks + b.Blocks, a.Bytes + b.Bytes} }

// Minus returns their difference.
func (a Amount) Minus(b Amount) Amount { return Amount{a.Blocks - b.Blocks, a.Bytes - b.Bytes} }

// Covers reports whether another amount can be taken from this one.
func (a Amount) Covers(b Amount) bool { return a.Blocks >= b.Blocks && a.Bytes >= b.Bytes }

// An AccountChange is what a round has done to one account.
type AccountChange struct {
	Account     uint32
	Allocated   Amount
	Live        Amount // since the start of the round
	LiveAtHigh  Amount // the same, at the first moment of the round when the whole heap was largest
	Temporaries uint64
}

// A CountedBlock is a live block, with the account that it was allocated in.
type CountedBlock struct {
	Addr          uint64
	Size, Account uint32
}

// A CountingThread is where a thread stands after the last round.
type CountingThread struct {
	TID       uint32
	LastBlock uint64
	// Resized is the block that it has passed to a realloc, if Addr is set. Account is 0 for an unknown one.
	Resized CountedBlock
}
