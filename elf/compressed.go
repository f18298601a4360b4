package elf

import (
	"bytes"
	goelf "debug/elf"
	"errors"
	"fmt"
	"hash/crc32"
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

// maxDictionaries is for all blocks of an xz stream together. xz -9 takes 64 MiB.
const maxDictionaries = 512 << 20

func inflationLimit(stored []byte) uint64 { return min(maxInflated, maxInflation*uint64(len(stored))) }

// contents returns a section's bytes, decompressed into the heap if need be.
func (f *File) contents(s *section) (data []byte) {
	if s.flags&goelf.SHF_COMPRESSED == 0 {
		return f.stored(s)
	}
	f.guard(func() {
		var err error
		data, err = f.inflate(f.stored(s))
		if err != nil {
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
	method := goelf.CompressionType(r.word() & 0xffffffff)
	size := r.word()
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
	if wanted := dictionaryBytes(stored); wanted > maxDictionaries {
		return nil, fmt.Errorf("it asks for %d bytes of dictionaries, past the limit of %d", wanted, maxDictionaries)
	}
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

// dictionaryBytes sums what the blocks of an xz stream ask for, since the decoder
// allocates that unchecked. A block's header is aligned, and ends in its own CRC.
func dictionaryBytes(stream []byte) (total uint64) {
	const reservedFlags, lzma2 = 0x3c, "\x21\x01"
	for ; len(stream) >= 8; stream = stream[4:] {
		size := 4 * int(stream[0])
		if size == 0 || size+4 > len(stream) || stream[1]&reservedFlags != 0 || crc32.ChecksumIEEE(stream[:size]) != le.Uint32(stream[size:]) {
			continue
		}
		// The filter comes last, before zeros. A dictionary of the least size is itself a zero.
		if header := bytes.TrimRight(stream[:size], "\x00"); len(header) > 2 && bytes.HasSuffix(header[:len(header)-1], []byte(lzma2)) {
			code := min(header[len(header)-1], 40)
			total += uint64(2|code&1) << (code/2 + 11)
		}
	}
	return total
}
