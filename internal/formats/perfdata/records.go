package perfdata

import (
	"bytes"
	"cmp"
	"fmt"
	"io"
	"slices"

	"github.com/klauspost/compress/zstd"

	"nativehook/internal/formats/fields"
)

// The types of record that matter here.
const (
	recordMmap        = 1
	recordLost        = 2
	recordComm        = 3
	recordExit        = 4
	recordFork        = 7
	recordSample      = 9
	recordMmap2       = 10
	recordLostSamples = 13

	firstUserRecord   = 64 // from here on they come from the recorder and not the kernel
	recordAttribute   = 64
	recordTracingData = 66
	recordBuildID     = 67
	recordAuxTrace    = 71
	recordFeature     = 80
	recordCompressed  = 81
	recordCompressed2 = 83

	firstSimpleperfRecord = 32769
	recordKernelSymbols   = 32769
	recordSplit           = 32772
	recordSplitEnd        = 32773
	recordEventIDs        = 32774
	recordUnwindingResult = 32776
)

// The bits of a record's misc field.
const (
	miscMode    = 7
	modeKernel  = 1
	modeUser    = 2
	miscExec    = 1 << 13 // in a comm record; in a fork record, that the recorder made it up
	miscBuildID = 1 << 14 // in an mmap2 record
	miscIDSize  = 1 << 15 // in a build id record
)

const (
	recordHeaderSize = 8
	releaseEvery     = 512 << 20 // bytes of records
)

type record struct {
	kind   uint32
	misc   uint16
	offset uint64 // in the file, or in what its compressed records unpack to
	time   uint64 // set by inOrder
	body   []byte
	whole  []byte // with the header and whatever trails the body
}

// scan visits the records in data, which lies at offset start. One that is cut off ends the scan.
func (f *file) scan(data []byte, start uint64, visit func(record) error) error {
	for at := uint64(0); at < uint64(len(data)); {
		r := fields.From(data, at)
		header := r.U64()
		rec := record{kind: uint32(header), misc: uint16(header >> 32), offset: start + at}
		size := header >> 48
		if rec.kind >= firstSimpleperfRecord && f.recorder == simpleperf {
			size |= uint64(rec.misc) << 16
		}
		if size < recordHeaderSize && !r.Failed {
			return fmt.Errorf("the record at offset %d is damaged: its size is %d", rec.offset, size)
		}
		rec.body = r.Bytes(size - recordHeaderSize)
		switch trailer := (fields.Reader{Rest: rec.body}); rec.kind {
		case recordAuxTrace:
			r.Bytes(trailer.U64())
		case recordTracingData:
			r.Bytes(uint64(trailer.U32()))
		}
		if r.Failed {
			f.cut = true
			return nil
		}
		next := uint64(len(data) - len(r.Rest))
		rec.whole = data[at:next]
		if err := visit(rec); err != nil {
			return err
		}
		if next/releaseEvery != at/releaseEvery {
			f.release()
		}
		at = next
	}
	return nil
}

// inOrder returns the records that the analysis needs in the order they happened,
// and counts each event's samples. hiperf and simpleperf write them in that order;
// perf writes one processor's buffer after another.
func (f *file) inOrder() ([]record, error) {
	var records []record
	var packed []io.Reader
	var pieces []byte
	var collect func(rec record) error
	collect = func(rec record) error {
		r := fields.Reader{Rest: rec.body}
		switch rec.kind {
		case recordCompressed, recordCompressed2:
			if rec.kind == recordCompressed2 {
				r.Rest = r.Bytes(r.U64())
			}
			if f.recorder == linuxPerf {
				packed = append(packed, bytes.NewReader(r.Rest))
			}
		case recordSplit:
			pieces = append(pieces, rec.body...)
		case recordSplitEnd:
			joined := pieces
			pieces = nil
			return f.scan(joined, rec.offset, func(inner record) error {
				if inner.kind == recordSplit { // pieces do not nest
					return nil
				}
				return collect(inner)
			})
		case recordEventIDs:
			for range r.Times(r.U64()) {
				if index, id := r.U64(), r.U64(); index < uint64(len(f.events)) {
					f.byID[id] = f.events[index]
				}
			}
		case recordSample:
			f.countSample(rec)
			fallthrough
		case recordMmap, recordMmap2, recordComm, recordFork, recordExit, recordLost, recordLostSamples,
			recordBuildID, recordKernelSymbols, recordUnwindingResult:
			rec.time = f.timeOf(rec)
			records = append(records, rec)
			if limit := recordsForAny + recordsPerByte*f.stored; int64(len(records)) > limit {
				return fmt.Errorf("it unpacks to more than %d records, which is the limit for its size", limit)
			}
		}
		return nil
	}
	if err := f.scan(f.data, f.dataStart, collect); err != nil {
		return nil, err
	}
	if len(packed) > 0 {
		data, err := f.unpackRecords(io.MultiReader(packed...))
		if err == nil {
			err = f.scan(data, 0, collect)
		}
		if err != nil {
			return nil, fmt.Errorf("in its compressed records: %w", err)
		}
	}
	if f.recorder == linuxPerf && !slices.ContainsFunc(f.events, func(e *event) bool { return !e.idOnAll }) {
		slices.SortStableFunc(records, func(a, b record) int { return cmp.Compare(a.time, b.time) })
	}
	return records, nil
}

// unpackRecords reads the one zstd stream that perf record -z spreads over many records, and never ends.
func (f *file) unpackRecords(packed io.Reader) ([]byte, error) {
	stream, err := zstd.NewReader(packed, zstd.WithDecoderConcurrency(1), zstd.WithDecoderMaxWindow(128<<20))
	if err != nil {
		return nil, err
	}
	defer stream.Close()
	return f.spill(stream, f.unpackLimit())
}
