package perfdata

import (
	"bytes"
	"fmt"
	"strconv"
	"strings"

	"nativehook/internal/formats/fields"
	"nativehook/unwind"
)

// The features: sections after the records that describe the recording.
const (
	featureBuildIDs   = 2
	featureRelease    = 4
	featureArch       = 6
	featureEventNames = 12

	featureSimpleperfSymbols  = 128
	featureMetaInfo           = 129
	featureDebugFileList      = 130
	featureDebugFiles         = 131
	featureSimpleperfSymbols2 = 132
	featureLastOfSimpleperf   = 133

	featureHiperfSymbols = 192
	featureStackTables   = 197
)

// upToZero returns the text before the first zero byte, or all of it.
func upToZero(padded []byte) []byte {
	text, _, _ := bytes.Cut(padded, []byte{0})
	return text
}

// counted takes a string that follows its length.
func counted(r *fields.Reader) []byte { return upToZero(r.Bytes(uint64(r.U32()))) }

func (f *file) text(feature int) string {
	return string(counted(&fields.Reader{Rest: f.features[feature]}))
}

// kernelArch returns the architecture whose registers the samples hold, or nil for one that we cannot unwind.
func (f *file) kernelArch() *unwind.Arch {
	switch name := f.text(featureArch); {
	case name == "x86_64":
		return unwind.AMD64
	case name == "aarch64", name == "arm64", name == "armv8l":
		return unwind.ARM64
	case strings.HasPrefix(name, "arm"):
		return unwind.ARM
	case name != "":
		return nil
	}
	// A file that was cut has no features, but recorders ask for every register.
	const amd64Mask, arm64Mask, armMask = 0xff0fff, 1<<33 - 1, 1<<16 - 1
	return map[uint64]*unwind.Arch{amd64Mask: unwind.AMD64, arm64Mask: unwind.ARM64, armMask: unwind.ARM}[f.events[0].registerMask]
}

// metaInfo returns one of simpleperf's values.
func (f *file) metaInfo(key string) string {
	for r := (fields.Reader{Rest: f.features[featureMetaInfo]}); !r.Failed; {
		if k, value := r.Terminated(), r.Terminated(); string(k) == key {
			return string(value)
		}
	}
	return ""
}

func (f *file) pacMask() uint64 {
	mask, _ := strconv.ParseUint(f.metaInfo("arm64_pac_mask"), 0, 64) // absent when the processor does not sign
	return mask
}

func (f *file) nameEvents() {
	r := fields.Reader{Rest: f.features[featureEventNames]}
	count, attributeSize := r.U32(), r.U32()
	for _, e := range f.events[:min(uint64(count), uint64(len(f.events)))] {
		r.Bytes(uint64(attributeSize))
		ids, name := r.U32(), counted(&r)
		r.Array(uint64(ids), 8)
		if !r.Failed {
			e.name = string(name)
		}
	}
	names := map[string]string{} // by "type,config"
	for line := range strings.SplitSeq(f.metaInfo("event_type_info"), "\n") {
		if name, key, ok := strings.Cut(line, ","); ok {
			names[key] = name
		}
	}
	for _, e := range f.events {
		if name, ok := names[fmt.Sprintf("%d,%d", e.kind, e.config)]; ok {
			e.name = name
		}
	}
}

// buildIDs returns the build id of each path that has one in the features.
func (f *file) buildIDs() map[string][]byte {
	ids := map[string][]byte{}
	for r := (fields.Reader{Rest: f.features[featureBuildIDs]}); len(r.Rest) > 0; {
		header := r.U64()
		addBuildID(ids, record{misc: uint16(header >> 32), body: r.Bytes(header>>48 - recordHeaderSize)})
	}
	return ids
}

func addBuildID(ids map[string][]byte, rec record) {
	const size = 20
	r := fields.From(rec.body, 4) // pid
	id := r.Bytes(size + 4)
	if r.Failed {
		return
	}
	if rec.misc&miscIDSize != 0 {
		id = id[:min(id[size], size)]
	}
	id = id[:min(len(id), size)]
	if len(bytes.Trim(id, "\x00")) > 0 {
		ids[string(upToZero(r.Rest))] = bytes.Clone(id)
	}
}

// debugFiles returns the whole libraries that simpleperf's debug-unwind mode embeds, by path.
func (f *file) debugFiles() map[string][]byte {
	files := map[string][]byte{}
	contents := fields.Reader{Rest: f.features[featureDebugFiles]}
	for list := (fields.Message{Rest: f.features[featureDebugFileList]}); list.Next(); {
		const pathField, sizeField = 1, 2
		var size uint64
		if entry := (fields.Message{Rest: list.Bytes}); entry.Seek(sizeField) {
			size = entry.Value
		}
		files[string(fields.Nested(list.Bytes, pathField))] = contents.Bytes(size)
	}
	return files
}
