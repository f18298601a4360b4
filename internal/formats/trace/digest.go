package trace

import (
	"bytes"
	"crypto/sha256"
	"encoding/binary"
	"errors"
	"hash"
	"sync"

	"nativehook/internal/formats/fields"
	"nativehook/internal/formats/pb/field"
)

var errWrongDigest = errors.New("its contents do not match the SHA-256 that was stored when it was closed")

// A verifier checks the SHA-256 that nativehook stores when it closes a file: in the header, or in
// a last record where the header cannot be rewritten. Stock writers store wrong hashes, so it is
// only for our own files.
type verifier struct {
	hash   sideHash
	stored []byte // the header's; nil if the file was not closed
	left   int64  // how many of the bytes that it covers are still to come
}

// newVerifier takes the start of a file's header, and the file's size.
func newVerifier(header []byte, size int64) *verifier {
	v := &verifier{hash: sideHash{hash: sha256.New()}}
	if len(header) < headerDigestAt+sha256.Size {
		return v
	}
	length := binary.LittleEndian.Uint64(header[headerLengthAt:])
	stored := header[headerDigestAt:][:sha256.Size]
	closed := len(bytes.Trim(stored, "\x00")) > 0
	if closed && length <= uint64(size) { // a shorter file is a cut copy, and is reported as that
		v.stored = bytes.Clone(stored)
		v.left = int64(length) - headerSize
	}
	return v
}

// add takes the next record, with its length.
func (v *verifier) add(record []byte) error {
	const longestDigestRecord = 128
	if len(record) <= longestDigestRecord {
		stored := digestIn(record[lengthBytes:])
		if stored != nil && !bytes.Equal(stored, v.hash.sum()) {
			return errWrongDigest
		}
	}
	if v.stored == nil || v.left > 0 {
		v.hash.write(record)
		v.left -= int64(len(record))
	}
	return nil
}

// finish is called after the last record.
func (v *verifier) finish() error {
	if v.stored != nil && !bytes.Equal(v.stored, v.hash.sum()) {
		return errWrongDigest
	}
	return nil
}

func digestIn(record []byte) []byte {
	batch := fields.Nested(record, field.ProfilerPluginDataData)
	return fields.Nested(fields.Nested(batch, field.BatchNativeHookDataExtension), field.ExtensionDigest)
}

// A sideHash hashes one batch on another processor while the reader fills the next. With every event in
// the file, the hash takes longer than all else.
type sideHash struct {
	hash             hash.Hash
	filling, hashing []byte
	busy             sync.WaitGroup
}

func (s *sideHash) write(data []byte) {
	const batch = 2 << 20
	s.filling = append(s.filling, data...)
	if len(s.filling) >= batch {
		s.passOn()
	}
}

func (s *sideHash) passOn() {
	s.busy.Wait()
	s.filling, s.hashing = s.hashing[:0], s.filling
	s.busy.Go(func() { s.hash.Write(s.hashing) })
}

func (s *sideHash) sum() []byte {
	s.passOn()
	s.busy.Wait()
	return s.hash.Sum(nil)
}
