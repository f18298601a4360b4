package perfdata

import (
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"
)

// Deduplicated counts the samples that Deduplicate wrote.
type Deduplicated struct {
	WithID, Plain uint64 // a plain one keeps its chain, which did not fit in the table
}

// Deduplicate copies a hiperf recording to w with its call chains in unique stack
// tables, as hiperf record --dedup_stack would have written it.
func Deduplicate(path string, w io.Writer) (counts Deduplicated, err error) {
	err = withFile(path, func(f *file) error {
		if f.recorder != hiperf {
			return fmt.Errorf("only hiperf reads unique stack tables, and this file is from %v", f.recorder)
		}
		stored, err := importStackTables(f.features[featureStackTables])
		if err != nil {
			return err
		}
		// The header needs the size of the records, so they are rewritten twice.
		var size uint64
		d := deduplicator{file: f, stored: stored}
		if err := d.rewrite(func(record []byte) error { size += uint64(len(record)); return nil }); err != nil {
			return err
		}
		if f.cut || f.dataStart < fileHeaderSize {
			return errors.New("the file is cut off or damaged")
		}
		counts = d.Deduplicated
		f.features[featureStackTables] = exportStackTables(d.tables)
		return d.write(w, size)
	})
	return counts, err
}

type deduplicator struct {
	*file
	Deduplicated
	stored, tables map[uint32]*stackTable
}

// rewrite emits every record, with new tables.
func (d *deduplicator) rewrite(emit func([]byte) error) error {
	d.tables = map[uint32]*stackTable{}
	d.Deduplicated = Deduplicated{}
	var s sample
	var chain []uint64
	var out []byte
	return d.scan(d.data, d.dataStart, func(rec record) error {
		e := d.eventOf(rec)
		if rec.kind != recordSample || e == nil || !s.parse(rec.body, e, hiperf) || len(s.chain) == 0 && !s.hasStackID {
			return emit(rec.whole)
		}
		var ok bool
		chain, ok = chainOf(chain[:0], &s, d.stored)
		if !ok {
			return fmt.Errorf("the sample at offset %d has a stack id that is in no table", rec.offset)
		}
		if d.tables[s.pid] == nil {
			d.tables[s.pid] = newStackTable(initialSlots)
		}
		head := rec.whole[:recordHeaderSize+s.chainAt]
		tail := rec.body[s.chainAt+8+len(s.chain):]
		if s.hasStackID {
			tail = tail[:len(tail)-8]
		}
		// An id is known only by standing alone after the last field.
		if id, ok := d.tables[s.pid].insert(chain); ok && s.unread == 0 {
			out = le.AppendUint64(append(le.AppendUint64(append(out[:0], head...), 0), tail...), id)
			d.WithID++
		} else {
			out = le.AppendUint64(append(out[:0], head...), uint64(len(chain)))
			for _, address := range chain {
				out = le.AppendUint64(out, address)
			}
			out = append(out, tail...)
			d.Plain++
		}
		if len(out) > 0xffff {
			return fmt.Errorf("the sample at offset %d has a stack that fits neither in a table nor in a record", rec.offset)
		}
		le.PutUint16(out[6:], uint16(len(out)))
		return emit(out)
	})
}

func (d *deduplicator) write(w io.Writer, dataSize uint64) error {
	const dataSizeAt, featuresAt = 48, 72
	emit := func(part []byte) error {
		_, err := w.Write(part)
		return err
	}
	header := slices.Clone(d.image[:d.dataStart])
	le.PutUint64(header[dataSizeAt:], dataSize)
	header[featuresAt+featureStackTables/8] |= 1 << (featureStackTables % 8)
	if err := emit(header); err != nil {
		return err
	}
	if err := d.rewrite(emit); err != nil {
		return err
	}
	parts := [][]byte{nil} // the feature table, then the features
	offset := d.dataStart + dataSize + 16*uint64(len(d.features))
	for _, feature := range slices.Sorted(maps.Keys(d.features)) {
		contents := d.features[feature]
		parts[0] = le.AppendUint64(le.AppendUint64(parts[0], offset), uint64(len(contents)))
		parts = append(parts, contents)
		offset += uint64(len(contents))
	}
	for _, part := range parts {
		if err := emit(part); err != nil {
			return err
		}
	}
	return nil
}
