package elf

import (
	"bytes"
	goelf "debug/elf"
	"errors"
	"fmt"
	"io"

	"github.com/klauspost/compress/zlib"
	"github.com/klauspost/compress/zstd"
	"github.com/ulikunitz/xz"
)

// A section may grow to maxInflated bytes, and to maxInflation times its stored size.
const (
	maxInflated  = 1 << 30
	maxInflation = 1024
)

func inflationLimit(stored []byte) uint64 { return min(maxInflated, maxInflation*uint64(len(stored))) }

// contents returns a section's bytes, decompressed into the heap if need be.
func (f *File) contents(s *section) (data []byte) {
	if s.flags&goelf.SHF_COMPRESSED == 0 {
		return f.stored(s)
	}
	f.guard(func() {
		var err error
		if data, err = f.inflate(f.stored(s)); err != nil {
			f.opts.warnf("%s: section %s: %v", f.name, s.name, err)
		}
	})
	f.Release()
	return data
}

func (f *File) inflate(stored []byte) ([]byte, error) {
	if uint64(len(stored)) < f.sized(12, 24) {
		return nil, errors.New("its compression header is cut off")
	}
	r := fields{stored, f.is64}
	method, size := goelf.CompressionType(r.word()&0xffffffff), r.word()
	r.word() // alignment
	if size > inflationLimit(stored) {
		return nil, fmt.Errorf("%d bytes claim to hold %d, past the limit of %d", len(stored), size, inflationLimit(stored))
	}
	var stream io.Reader
	switch method {
	case goelf.COMPRESS_ZLIB:
		decoder, err := zlib.NewReader(bytes.NewReader(r.rest))
		if err != nil {
			return nil, err
		}
		stream = decoder
	case goelf.COMPRESS_ZSTD:
		// One goroutine: a fault on another could not be caught.
		decoder, err := zstd.NewReader(bytes.NewReader(r.rest), zstd.WithDecoderConcurrency(1), zstd.WithDecoderMaxWindow(128<<20))
		if err != nil {
			return nil, err
		}
		defer decoder.Close()
		stream = decoder
	default:
		return nil, fmt.Errorf("unknown compression method %d", method)
	}
	data := make([]byte, size)
	if _, err := io.ReadFull(stream, data); err != nil {
		return nil, err
	}
	return data, nil
}

// miniDebugInfo returns the small ELF file of symbols that .gnu_debugdata holds, or nil.
func (f *File) miniDebugInfo() *File {
	stored := f.Section(".gnu_debugdata").Bytes
	if stored == nil {
		return nil
	}
	mini, err := unpackMiniDebugInfo(stored)
	if err != nil {
		f.opts.warnf("%s: section .gnu_debugdata: %v", f.name, err)
	}
	return mini
}

func unpackMiniDebugInfo(stored []byte) (*File, error) {
	stream, err := xz.NewReader(bytes.NewReader(stored))
	if err != nil {
		return nil, err
	}
	limit := int64(inflationLimit(stored))
	image, err := io.ReadAll(io.LimitReader(stream, limit+1))
	if err != nil {
		return nil, err
	}
	if int64(len(image)) > limit {
		return nil, fmt.Errorf("it unpacks past the limit of %d bytes", limit)
	}
	return FromBytes("its contents", image)
}
