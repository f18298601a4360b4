// Package perfmap reads the file in which a runtime names the code that it generates.
//
// Each line of /tmp/perf-PID.map is "START SIZE NAME", with the numbers in hex. The file grows
// while the process runs, and a later line replaces any earlier one that it overlaps.
// It is untrusted: a line that does not parse is counted and passed over.
package perfmap

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"
	"strconv"
	"strings"

	"nativehook/internal/text/decode"

	"github.com/google/btree"
)

const (
	largestFile = 256 << 20
	mostEntries = 1 << 20
	longestLine = 64 << 10
	longestName = 1 << 10
)

// errTooLarge says that the rest of a map was not read.
var errTooLarge = fmt.Errorf("it has more than %d MiB or %d functions", largestFile>>20, mostEntries)

// Path returns where the process with this number, in its own namespace, has its map.
func Path(pid int) string { return fmt.Sprintf("/tmp/perf-%d.map", pid) }

// An Entry is one piece of generated code.
type Entry struct {
	Start, End uint64
	Name       string
}

// A Map holds the lines that have been read so far. The zero value is empty.
type Map struct {
	BadLines int

	entries *btree.BTreeG[Entry] // disjoint, by their ends
	read    int64                // how many bytes, up to the end of a line
}

// Update reads the whole lines that are new in a file, and returns the entries that they replace.
func (m *Map) Update(file io.ReaderAt) (replaced []Entry, err error) {
	if m.entries == nil {
		const degree = 16
		m.entries = btree.NewG(degree, func(a, b Entry) bool { return a.End < b.End })
	}
	lines := bufio.NewReaderSize(io.NewSectionReader(file, m.read, largestFile+1-m.read), longestLine)
	for length := 0; ; {
		line, err := lines.ReadSlice('\n')
		length += len(line)
		switch {
		case m.read+int64(length) > largestFile, m.entries.Len() >= mostEntries:
			return replaced, errTooLarge
		case errors.Is(err, bufio.ErrBufferFull):
			continue
		case errors.Is(err, io.EOF): // the last line may be half written
			return replaced, nil
		case err != nil:
			return replaced, err
		}
		entry, parsed := parseLine(line)
		if parsed && length == len(line) {
			replaced = m.put(entry, replaced)
		} else if len(bytes.TrimSpace(line)) > 0 {
			m.BadLines++
		}
		m.read += int64(length)
		length = 0
	}
}

// Len returns the number of entries.
func (m *Map) Len() int {
	if m.entries == nil {
		return 0
	}
	return m.entries.Len()
}

func parseLine(line []byte) (entry Entry, ok bool) {
	rest := strings.TrimSpace(decode.Text(line))
	var numbers [2]uint64
	for i := range numbers {
		var word string
		word, rest, _ = strings.Cut(rest, " ")
		rest = strings.TrimLeft(rest, " ")
		number, err := strconv.ParseUint(strings.TrimPrefix(strings.ToLower(word), "0x"), 16, 64)
		if err != nil {
			return entry, false
		}
		numbers[i] = number
	}
	entry = Entry{numbers[0], numbers[0] + numbers[1], strings.Clone(rest[:min(len(rest), longestName)])}
	return entry, entry.Name != "" && entry.End >= entry.Start
}

func (m *Map) put(entry Entry, replaced []Entry) []Entry {
	if known, _ := m.entries.Get(entry); known == entry || entry.Start == entry.End { // each worker of node lists the shared code again
		return replaced
	}
	first := len(replaced)
	m.entries.AscendGreaterOrEqual(Entry{End: entry.Start + 1}, func(old Entry) bool {
		overlaps := old.Start < entry.End
		if overlaps {
			replaced = append(replaced, old)
		}
		return overlaps
	})
	for _, old := range replaced[first:] {
		m.entries.Delete(old)
	}
	m.entries.ReplaceOrInsert(entry)
	return replaced
}

// Find returns the entry that holds an address.
func (m *Map) Find(address uint64) (entry Entry, found bool) {
	if m.entries != nil {
		m.entries.AscendGreaterOrEqual(Entry{End: address + 1}, func(e Entry) bool {
			entry, found = e, e.Start <= address && address < e.End
			return false
		})
	}
	return entry, found
}
