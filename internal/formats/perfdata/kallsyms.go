package perfdata

import (
	"bytes"
	"cmp"
	"encoding/binary"
	"encoding/hex"
	"os"
	"slices"
	"sort"
)

// kallsyms has the functions in the text of /proc/kallsyms. There are some
// hundred thousand, so their names stay in the text.
type kallsyms struct {
	text      []byte
	functions []kernelFunction
}

type kernelFunction struct {
	address uint64
	nameAt  int
}

// parseKallsyms reads lines of "ADDRESS TYPE NAME". Without the right to see
// them, all addresses are 0, and there are no functions.
func parseKallsyms(text []byte) *kallsyms {
	k := &kallsyms{text, make([]kernelFunction, 0, len(text)/40)}
	at := 0
	for line := range bytes.Lines(text) {
		var address [8]byte
		digits := bytes.IndexByte(line, ' ')
		if (digits == 8 || digits == 16) && len(line) > digits+3 && bytes.IndexByte([]byte("tTwW"), line[digits+1]) >= 0 {
			if _, err := hex.Decode(address[8-digits/2:], line[:digits]); err == nil && address != [8]byte{} {
				k.functions = append(k.functions, kernelFunction{binary.BigEndian.Uint64(address[:]), at + digits + 3})
			}
		}
		at += len(line)
	}
	slices.SortFunc(k.functions, func(a, b kernelFunction) int { return cmp.Or(cmp.Compare(a.address, b.address), a.nameAt-b.nameAt) })
	return k
}

func (k *kallsyms) name(f kernelFunction) string {
	name := k.text[f.nameAt:]
	if end := bytes.IndexAny(name, " \t\r\n"); end >= 0 {
		name = name[:end]
	}
	return string(name)
}

// above returns the index of the first function above an address.
func (k *kallsyms) above(address uint64) int {
	return sort.Search(len(k.functions), func(i int) bool { return k.functions[i].address > address })
}

// find returns the function at an address, or "". Each runs up to the next.
func (k *kallsyms) find(address uint64) string {
	if k == nil || k.above(address) == 0 {
		return ""
	}
	if name := k.name(k.functions[k.above(address)-1]); name != "_etext" && name != "_einittext" { // these only end code
		return name
	}
	return ""
}

func (k *kallsyms) has(name string, address uint64) bool {
	return address != 0 && slices.ContainsFunc(k.functions[k.above(address-1):k.above(address)], func(f kernelFunction) bool { return k.name(f) == name })
}

// readOwnKallsyms starts reading the running kernel's symbols, which takes it a while to print.
func readOwnKallsyms() <-chan *kallsyms {
	result := make(chan *kallsyms, 1)
	go func() {
		text := bytes.NewBuffer(make([]byte, 0, 16<<20))
		if file, err := os.Open("/proc/kallsyms"); err == nil {
			_, _ = text.ReadFrom(file) // unreadable is as good as empty
			file.Close()
		}
		result <- parseKallsyms(text.Bytes())
	}()
	return result
}
