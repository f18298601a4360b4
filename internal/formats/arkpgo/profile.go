// Package arkpgo reads, merges and writes the profiles (.ap) with which the Ark
// runtime tells its ahead-of-time compiler which methods ran.
//
// Version 0.0.0.1 is read and written in full, as binary and as text. Of later
// versions only the checksums and the method lists are read.
package arkpgo

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"maps"
	"math"
	"slices"
)

// MaxFileSize is the most that a profile may take, in either form.
const MaxFileSize = 256 << 20

// A Version is the last part of 0.0.0.x.
type Version uint8

// Writable is the one version that is known in full.
const Writable Version = 1

const newest Version = 16

func (v Version) String() string { return fmt.Sprintf("0.0.0.%d", uint8(v)) }

// MarshalText implements encoding.TextMarshaler.
func (v Version) MarshalText() ([]byte, error) { return []byte(v.String()), nil }

// A Profile is one .ap file. In version 0.0.0.1 everything is sorted and
// distinct; in later ones it is in the file's order, and record names may repeat.
type Profile struct {
	Version   Version  `json:"version"`
	Checksums []uint32 `json:"checksums"` // of the .abc files that it is for
	Records   []Record `json:"records"`
}

// A Record is a source module.
type Record struct {
	Name    string   `json:"name"`
	ABC     string   `json:"abc,omitempty"`         // its bytecode file, from version 11
	Partial bool     `json:"partly_read,omitempty"` // it may have more methods
	Methods []Method `json:"methods"`
}

// A Method is identified by its offset in the .abc file.
type Method struct {
	ID       uint32 `json:"id"`
	Count    uint32 `json:"count"`
	Mode     Mode   `json:"mode"`
	Name     string `json:"name"`
	Checksum uint32 `json:"checksum,omitempty"` // of its opcodes and name, from version 4
}

// A Mode tells how a method came to be sampled.
type Mode uint8

// The modes.
const (
	Hotness Mode = iota // the interpreter found it hot
	Call                // it was counted by calls
)

var modeNames = []string{"HOTNESS_MODE", "CALL_MODE"}

func (m Mode) String() string { return modeNames[m] }

// MarshalText implements encoding.TextMarshaler.
func (m Mode) MarshalText() ([]byte, error) { return []byte(m.String()), nil }

// Parse reads a profile in binary or text form, and applies no threshold.
func Parse(data []byte) (*Profile, error) {
	if bytes.HasPrefix(data, []byte(magic)) {
		return parseBinary(data)
	}
	return parseText(data)
}

// CheckWritable explains why a profile of a later version cannot be merged or converted.
func (p *Profile) CheckWritable() error {
	if p.Version != Writable {
		return fmt.Errorf("version %v can be dumped and matched but not written, since its type information would be lost; only %v can", p.Version, Writable)
	}
	return nil
}

// Merge adds up profiles of version 0.0.0.1. Their order makes no difference.
func Merge(profiles ...*Profile) *Profile {
	all := &Profile{}
	for _, p := range profiles {
		all.Checksums = append(all.Checksums, p.Checksums...)
		all.Records = append(all.Records, p.Records...)
	}
	return all.normalized(func(a, b Method) Method {
		count := min(uint64(a.Count)+uint64(b.Count), math.MaxUint32)
		return Method{ID: a.ID, Count: uint32(count), Mode: min(a.Mode, b.Mode), Name: min(a.Name, b.Name)}
	})
}

func keepFirst(first, _ Method) Method { return first }

// normalized joins records by name and methods by id, and sorts everything.
func (p *Profile) normalized(join func(earlier, later Method) Method) *Profile {
	byName := map[string][]Method{}
	for _, record := range p.Records {
		byName[record.Name] = append(byName[record.Name], record.Methods...)
	}
	result := &Profile{Writable, append([]uint32{}, slices.Compact(slices.Sorted(slices.Values(p.Checksums)))...), []Record{}}
	for _, name := range slices.Sorted(maps.Keys(byName)) {
		methods := byName[name]
		slices.SortStableFunc(methods, func(a, b Method) int { return cmp.Compare(a.ID, b.ID) })
		joined := methods[:0]
		for _, method := range methods {
			if last := len(joined) - 1; last >= 0 && joined[last].ID == method.ID {
				joined[last] = join(joined[last], method)
			} else {
				joined = append(joined, method)
			}
		}
		if len(joined) > 0 {
			result.Records = append(result.Records, Record{Name: name, Methods: joined})
		}
	}
	return result
}

// ApplyThreshold removes the methods that were counted by calls fewer than
// threshold times, and the records that this empties. It returns how many methods went.
func (p *Profile) ApplyThreshold(threshold uint32) (removed int) {
	for i := range p.Records {
		record := &p.Records[i]
		removed += len(record.Methods)
		record.Methods = slices.DeleteFunc(record.Methods, func(m Method) bool { return m.Mode == Call && m.Count < threshold })
		removed -= len(record.Methods)
	}
	p.Records = slices.DeleteFunc(p.Records, func(r Record) bool { return len(r.Methods) == 0 && !r.Partial })
	return removed
}

// Match reports whether a record of exactly that name has the method. It fails
// where the method may lie in the part of a record that could not be read.
func (p *Profile) Match(record string, id uint32) (bool, error) {
	var err error
	for _, r := range p.Records {
		switch {
		case r.Name != record:
		case slices.ContainsFunc(r.Methods, func(m Method) bool { return m.ID == id }):
			return true, nil
		case r.Partial:
			err = errors.New("the record could be read only in part, and the method is not in that part")
		}
	}
	return false, err
}
