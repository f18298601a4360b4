package perfdata

import (
	"bytes"
	"encoding/binary"
	"encoding/hex"
	"os"
	"slices"

	"nativehook/internal/formats/symtab"
)

// kallsyms has the functions of /proc/kallsyms.
type kallsyms struct {
	functions symtab.Table // each name runs on to the end of its line
}

// parseKallsyms reads lines of "ADDRESS TYPE NAME". Without the right to see
// them, all addresses are 0, and there are no functions.
func parseKallsyms(text []byte) *kallsyms {
	functions := make([]symtab.Symbol, 0, len(text)/40)
	for line := range bytes.Lines(text) {
		digits := bytes.IndexByte(line, ' ')
		wellFormed := (digits == 8 || digits == 16) && len(line) > digits+3
		if !wellFormed || bytes.IndexByte([]byte("tTwW"), line[digits+1]) < 0 {
			continue
		}
		var address [8]byte
		_, err := hex.Decode(address[8-digits/2:], line[:digits])
		if err == nil && address != [8]byte{} {
			functions = append(functions, symtab.Symbol{Address: binary.BigEndian.Uint64(address[:]), Name: line[digits+3:]})
		}
	}
	return &kallsyms{symtab.Sort(functions)}
}

// kernelName leaves out the module and the line's end.
func kernelName(s symtab.Symbol) string {
	if end := bytes.IndexAny(s.Name, " \t\r\n"); end >= 0 {
		return string(s.Name[:end])
	}
	return string(s.Name)
}

// find returns the function at an address, or "". Each runs up to the next.
func (k *kallsyms) find(address uint64) string {
	if k == nil {
		return ""
	}
	s, _ := k.functions.Nearest(address)
	name := kernelName(s)
	if name == "_etext" || name == "_einittext" { // these only end code
		return ""
	}
	return name
}

// has reports whether a function of that name starts at the address.
func (k *kallsyms) has(name string, address uint64) bool {
	for _, s := range slices.Backward(k.functions.UpTo(address)) {
		if s.Address != address {
			break
		}
		if kernelName(s) == name {
			return true
		}
	}
	return false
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
