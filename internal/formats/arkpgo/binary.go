package arkpgo

import (
	"encoding/binary"
	"errors"
	"fmt"
	"hash/adler32"

	"nativehook/internal/formats/fields"
)

const (
	magic          = "PANDA\x00\x00\x00"
	descriptorSize = 12
	methodHeader   = 13 // size, id, count and mode
)

// The versions in which the layout changed.
const (
	withTypeItems       Version = 2
	withMethodChecksums Version = 4
	withFileChecksum    Version = 6
	withRecordKeys      Version = 9
	withTypePool        Version = 11
	withRecordSizes     Version = 12
	withCompatibility   Version = 13
	withTransitions     Version = 14
	withABCIDs          Version = 15
)

// The sections that every version has, and the first that later ones add.
const checksumSection, recordSection, recordNameSection = 0, 1, 3

type descriptor struct{ offset, size, count uint64 }

func readDescriptor(r *fields.Reader) descriptor {
	return descriptor{uint64(r.U32()), uint64(r.U32()), uint64(r.U32())}
}

type parser struct {
	Profile
	data     []byte
	sections []descriptor
	names    map[uint32]string // of records, by key
	abcs     map[uint32]string // of each record's bytecode file, by the record's key
}

func parseBinary(data []byte) (*Profile, error) {
	p := parser{data: data, Profile: Profile{Checksums: []uint32{}, Records: []Record{}}}
	for _, part := range []func() error{p.header, p.checksums, p.pools, p.records} {
		if err := part(); err != nil {
			return nil, err
		}
	}
	if p.Version == Writable {
		return p.normalized(keepFirst), nil
	}
	return &p.Profile, nil
}

func (p *parser) header() error {
	r := fields.From(p.data, uint64(len(magic)))
	version := r.Bytes(4)
	if r.Failed {
		return errors.New("the header is cut off")
	}
	if number := binary.BigEndian.Uint32(version); number < uint32(Writable) || number > uint32(newest) {
		return fmt.Errorf("version %d.%d.%d.%d is unknown; %v to %v can be read", version[0], version[1], version[2], version[3], Writable, newest)
	}
	p.Version = Version(version[3])
	if p.Version >= withFileChecksum {
		stored, size := r.U32(), r.U32()
		r.Bytes(8)
		if r.Failed || uint64(size) != uint64(len(p.data)) { // header size, byte order
			return fmt.Errorf("the header says that the file has %d bytes, but it has %d", size, len(p.data))
		}
		if actual := fileChecksum(p.data); actual != stored {
			return fmt.Errorf("the file is damaged: its Adler-32 is %#08x, but the header says %#08x", actual, stored)
		}
	}
	if p.Version >= withCompatibility {
		r.U32()
	}
	count := r.U32()
	if !r.Failed && (count < 2 || p.Version == Writable && count > 2) {
		return fmt.Errorf("version %v cannot have %d sections", p.Version, count)
	}
	for range r.Times(uint64(count)) {
		section := readDescriptor(&r)
		if end := section.offset + section.size; end > uint64(len(p.data)) {
			return fmt.Errorf("section %d ends at offset %d, past the file's %d bytes", len(p.sections), end, len(p.data))
		}
		p.sections = append(p.sections, section)
	}
	if r.Failed {
		return errors.New("the header is cut off")
	}
	return nil
}

// fileChecksum is Adler-32 of all but the magic and itself, started from 0 and not from 1.
func fileChecksum(data []byte) uint32 {
	const modulus = 65521
	hash := adler32.New()
	hash.Write(data[8:12])
	hash.Write(data[16:])
	sum, length := hash.Sum32(), uint32((len(data)-12)%modulus)
	return (sum>>16+modulus-length)%modulus<<16 | (sum&0xffff+modulus-1)%modulus
}

func (p *parser) section(i int) (fields.Reader, descriptor) {
	if i >= len(p.sections) {
		return fields.Reader{Failed: true}, descriptor{}
	}
	d := p.sections[i]
	return fields.From(p.data[:d.offset+d.size], d.offset), d
}

// item takes an item that starts with its own size, and returns what follows the size.
func item(r *fields.Reader) fields.Reader {
	rest := r.Bytes(uint64(r.U32()) - 4)
	return fields.Reader{Rest: rest, Failed: r.Failed}
}

func (p *parser) checksums() error {
	r, d := p.section(checksumSection)
	for i := range d.count {
		var entry fields.Reader
		if p.Version >= withABCIDs {
			entry = fields.From(r.Bytes(8), 4)
		} else {
			entry = item(&r)
		}
		p.Checksums = append(p.Checksums, entry.U32())
		if entry.Failed {
			return fmt.Errorf("checksum %d of %d does not fit in the section at offset %d", i+1, d.count, d.offset)
		}
	}
	return nil
}

func (p *parser) pools() (err error) {
	if p.Version < withRecordKeys {
		return nil
	}
	text := func(r *fields.Reader) string { return string(r.Terminated()) }
	p.names, err = p.pool(recordNameSection, "record names", text)
	if err != nil || p.Version < withTypePool {
		return err
	}
	types := recordNameSection + 1
	if p.Version >= withTransitions {
		types++
	}
	var files map[uint32]string
	if types+1 < len(p.sections) {
		files, err = p.pool(types+1, ".abc names", text)
		if err != nil {
			return err
		}
	}
	p.abcs, err = p.pool(types, "type pool", func(r *fields.Reader) string { return files[uint32(r.U64()>>32&0x3ff)] })
	return err
}

func (p *parser) pool(section int, what string, value func(*fields.Reader) string) (map[uint32]string, error) {
	r, d := p.section(section)
	pool := map[uint32]string{}
	for range r.Times(readDescriptor(&r).count) {
		key := r.U32()
		pool[key] = value(&r)
	}
	if r.Failed {
		return nil, fmt.Errorf("section %d (%s) at offset %d is missing or cut off", section, what, d.offset)
	}
	return pool, nil
}

func (p *parser) records() error {
	r, d := p.section(recordSection)
	for i := range d.count {
		at := d.offset + d.size - uint64(len(r.Rest))
		record, err := p.record(&r)
		if err != nil {
			return fmt.Errorf("record %d of %d, at offset %d: %w", i+1, d.count, at, err)
		}
		p.Records = append(p.Records, record)
	}
	return nil
}

func (p *parser) record(r *fields.Reader) (Record, error) {
	record, named := Record{Methods: []Method{}}, true
	if p.Version >= withRecordKeys {
		key := r.U32()
		record.Name, named = p.names[key]
		record.ABC = p.abcs[key]
	} else {
		record.Name = string(r.Terminated())
	}
	d := readDescriptor(r)
	r.Bytes(d.offset - descriptorSize)
	methods := r
	if p.Version >= withRecordSizes {
		methods = &fields.Reader{Rest: r.Bytes(d.size)}
	}
	if r.Failed {
		return record, errors.New("it does not fit in its section")
	} else if !named {
		return record, errors.New("its key is not among the record names")
	}
	// Uncounted bytes may follow certain type items. After the first of those, only
	// the record's size can tell whether we are still in step.
	certain := -1
	for range methods.Times(d.count) {
		method, doubtful := p.method(methods)
		if methods.Failed && p.Version < withRecordSizes {
			return record, fmt.Errorf("method %d of %d is damaged or cut off", len(record.Methods)+1, d.count)
		}
		if !methods.Failed || doubtful {
			record.Methods = append(record.Methods, method)
		}
		if doubtful && certain < 0 {
			certain = len(record.Methods)
		}
	}
	record.Partial = p.Version >= withRecordSizes && (methods.Failed || len(methods.Rest) > 0)
	if record.Partial && certain >= 0 {
		record.Methods = record.Methods[:certain]
	}
	return record, nil
}

// method reads a method and skips its type items. It reports whether one of
// those may be followed by prototype chains.
func (p *parser) method(r *fields.Reader) (m Method, doubtful bool) {
	const propertyAccess = 4
	entry := item(r)
	m.ID, m.Count = entry.U32(), entry.U32()
	mode := entry.Bytes(1)
	m.Name = string(entry.Terminated())
	if entry.Failed || Mode(mode[0]) > Call {
		r.Fail()
		return m, false
	}
	m.Mode = Mode(mode[0])
	if p.Version >= withMethodChecksums {
		m.Checksum = r.U32()
	}
	if p.Version >= withTypeItems {
		for range r.Times(uint64(r.U32())) {
			kind := item(r).Rest
			doubtful = doubtful || len(kind) > 0 && kind[0] == propertyAccess
		}
	}
	return m, doubtful
}

func appendWords(data []byte, words ...uint32) []byte {
	for _, word := range words {
		data = binary.LittleEndian.AppendUint32(data, word)
	}
	return data
}

// Binary returns a profile of version 0.0.0.1 as the runtime writes it.
func (p *Profile) Binary() ([]byte, error) {
	const headerSize, checksumSize = 40, 8
	var checksums, records []byte
	for _, checksum := range p.Checksums {
		checksums = appendWords(checksums, checksumSize, checksum)
	}
	for _, record := range p.Records {
		records = appendWords(append(append(records, record.Name...), 0), descriptorSize, 0, uint32(len(record.Methods)))
		for _, m := range record.Methods {
			size := 16 + (len(m.Name)+3)&^3
			records = append(append(appendWords(records, uint32(size), m.ID, m.Count), byte(m.Mode)), m.Name...)
			records = append(records, make([]byte, size-methodHeader-len(m.Name))...)
		}
	}
	if size := headerSize + len(checksums) + len(records); size > MaxFileSize {
		return nil, fmt.Errorf("the profile would have %d bytes; the limit is %d", size, MaxFileSize)
	}
	data := appendWords(append([]byte(magic), 0, 0, 0, byte(Writable)), 2,
		headerSize, uint32(len(checksums)), uint32(len(p.Checksums)),
		headerSize+uint32(len(checksums)), uint32(len(records)), uint32(len(p.Records)))
	return append(append(data, checksums...), records...), p.CheckWritable()
}
