package binder

import (
	"encoding/binary"
	"fmt"
	"os"
	"slices"
	"unicode/utf16"
)

var le = binary.LittleEndian

// A Parcel is the body of a transaction. Its values are aligned to four bytes, and no more.
type Parcel struct {
	Data []byte
	// Files are the descriptors that came with it, by the offset of their objects in Data.
	// The driver lists those offsets, so bytes that only look like a descriptor are not here.
	Files map[int]*os.File

	objects []uint64 // the offsets of those that we send
}

// The kernel's struct flat_binder_object.
const (
	objectBytes  = 24
	localObject  = 's'<<24 | 'b'<<16 | '*'<<8 | 0x85
	fileObject   = 'f'<<24 | 'd'<<16 | '*'<<8 | 0x85
	objectFlags  = 0x17f // the lowest priority, and it accepts descriptors
	objectFileAt = 8
)

// Close closes the descriptors that no Reader has taken.
func (p *Parcel) Close() {
	for _, file := range p.Files {
		_ = file.Close() // nothing was written to it
	}
	p.Files = nil
}

// PutInt appends a value of 32 bits or fewer, or a bool.
func (p *Parcel) PutInt(value int32) { p.Data = le.AppendUint32(p.Data, uint32(value)) }

// PutString appends UTF-8.
func (p *Parcel) PutString(text string) {
	p.PutInt(int32(len(text)))
	p.Data = append(append(p.Data, text...), 0)
	p.pad()
}

// PutString16 appends UTF-16.
func (p *Parcel) PutString16(text string) {
	units := utf16.Encode([]rune(text))
	p.PutInt(int32(len(units)))
	for _, unit := range append(units, 0) {
		p.Data = le.AppendUint16(p.Data, unit)
	}
	p.pad()
}

// PutToken appends what begins each request to an interface.
func (p *Parcel) PutToken(descriptor string) {
	const strictModePolicy, workSource = 0x100, 0
	p.PutInt(strictModePolicy)
	p.PutInt(workSource)
	p.PutString16(descriptor)
}

// PutOwnObject appends the one object that a Server stands for.
func (p *Parcel) PutOwnObject() {
	const address, cookie = 1, 1 // the driver only hands them back
	p.objects = append(p.objects, uint64(len(p.Data)))
	p.Data = le.AppendUint32(le.AppendUint32(p.Data, localObject), objectFlags)
	p.Data = le.AppendUint64(le.AppendUint64(p.Data, address), cookie)
}

func (p *Parcel) pad() { p.Data = append(p.Data, make([]byte, -len(p.Data)&3)...) }

// A Reader takes the values out of a parcel. After the first fault it gives zeros, and Err says what it was.
type Reader struct {
	parcel *Parcel
	at     int
	err    error
}

// NewReader reads from the start of a parcel.
func NewReader(p *Parcel) *Reader { return &Reader{parcel: p} }

// Err returns the first fault. Bytes left over are none, since a caller may append its tracing data.
func (r *Reader) Err() error { return r.err }

func (r *Reader) failf(format string, args ...any) {
	if r.err == nil {
		r.err = fmt.Errorf("byte %d of the parcel: %s", r.at, fmt.Sprintf(format, args...))
	}
}

// take returns the next bytes, or nil, and passes their padding.
func (r *Reader) take(count int64) []byte {
	left := int64(len(r.parcel.Data) - r.at)
	padded := (count + 3) &^ 3
	if padded > left {
		r.failf("a value needs %d bytes, and %d are left", padded, left)
	}
	if r.err != nil {
		return nil
	}
	value := r.parcel.Data[r.at:][:count]
	r.at += int(padded)
	return value
}

// Uint reads a value of 32 bits or fewer.
func (r *Reader) Uint() uint32 {
	if value := r.take(4); value != nil {
		return le.Uint32(value)
	}
	return 0
}

// Int reads a signed one.
func (r *Reader) Int() int32 { return int32(r.Uint()) }

// Bool reads a bool.
func (r *Reader) Bool() bool { return r.Uint() != 0 }

// Uint64 reads 64 bits.
func (r *Reader) Uint64() uint64 {
	low := r.Uint()
	return uint64(low) | uint64(r.Uint())<<32
}

// units reads a string whose units have so many bytes, and leaves out the zero that ends it.
func (r *Reader) units(width int64) []byte {
	count := int64(r.Uint())
	text := r.take((count + 1) * width)
	if text == nil {
		return nil
	}
	if slices.Max(text[count*width:]) != 0 {
		r.failf("a string does not end in a zero")
		return nil
	}
	return text[:count*width]
}

// Text reads UTF-8.
func (r *Reader) Text() string { return string(r.units(1)) }

// Token reads what PutToken writes, and returns the descriptor.
func (r *Reader) Token() string {
	r.take(8)
	var units []uint16
	for unit := range slices.Chunk(r.units(2), 2) {
		units = append(units, le.Uint16(unit))
	}
	return string(utf16.Decode(units))
}

// File reads a descriptor, which is then the caller's to close.
func (r *Reader) File() *os.File {
	at := r.at
	file := r.parcel.Files[at]
	if file == nil {
		r.failf("there is no descriptor")
	}
	if r.take(objectBytes) == nil {
		return nil
	}
	delete(r.parcel.Files, at)
	return file
}
