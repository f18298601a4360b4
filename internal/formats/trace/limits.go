package trace

import "fmt"

// Limits on what a trace may define.
const (
	formatVersion   = 1
	maxRecordBytes  = 256 << 20 // SmartPerf's limit too
	maxProcesses    = 100_000
	maxListLength   = 1 << 20 // threads in one interval, words in a command
	maxReplayed     = 1000    // processes whose events are replayed
	maxMappings     = 1 << 16 // of code, in one process of an offline trace
	maxDepth        = 65535
	maxMarks        = 1000 // in one process
	longestMarkName = 1024
)

var errTooDeep = fmt.Errorf("a stack has more than %d frames", maxDepth)

// A file may unpack, and expand in memory, to a fixed amount plus a multiple of its size on disk.
// Real traces stay far below both, and a small file cannot take gigabytes.
const (
	maxExpansion   = 128
	unpackedForAny = 32 << 20
	memoryForAny   = 384 << 20
)

// About how many bytes of memory each kind of entry takes, with its share of the tables that find it.
const (
	censusCost   = 512
	nodeCost     = 32
	survivorCost = 48
	frameCost    = 160
	siteCost     = 256 // and one for each of its frames, which a report has to walk
	recordCost   = 192 // of a module, name, thread or stock definition, beside its text
)

// An allowance is the memory that the files being read may take.
type allowance struct{ total, spent int64 }

func newAllowance(files []*file) *allowance {
	a := &allowance{total: memoryForAny}
	for _, f := range files {
		a.total += maxExpansion * f.info.Size()
	}
	return a
}

// spend accounts for count entries of one cost, and fails if they do not fit.
func (a *allowance) spend(count, cost int) error {
	a.spent += int64(count) * int64(cost)
	if a.spent > a.total {
		return fmt.Errorf("it expands to more than %d MiB in memory, which is the limit for its size", a.total>>20)
	}
	return nil
}

// fits returns how many more entries of one cost there is room for.
func (a *allowance) fits(cost int) int64 { return (a.total - a.spent) / int64(cost) }
