package hook

import (
	"encoding/binary"

	"nativehook/configs"
	"nativehook/internal/formats/pb"
)

var le = binary.LittleEndian

// A dialect is the stock wire of one release. Pairs are for 64-bit and 32-bit clients.
type dialect struct {
	config  configLayout
	records [2]recordLayout
	types   map[uint16]recordType // those above the ten that never moved

	mutexType     uint32
	earlyFrees    bool // a free or munmap reads the clock before the real call
	earlyBare     bool // statistics bring bare frees, which are written before the real call
	lessFour      bool // fp addresses have had 4 subtracted
	shortWalk     bool // the fp walk stops 16 KiB above the hook's frame
	collidingTags bool // every file mapping sends a tag, whose id may be one of traced memory's
	oneUseTags    bool // every use of a tag takes a new id, and ids come round again
	hangUp        bool // it is stopped by closing the socket, not by a signal
}

// A configLayout holds offsets in the client's config; 0 is a field that it lacks. The
// size filter, block size and sample interval are at 0, 4 and 8 in every release.
type configLayout struct {
	size                     [2]int
	statistics, clock, depth int // seven flags follow the depth
	library                  int // response-library mode, then bare frees
	nmd, nmdWhen             int
	script                   int // the ArkTS mode, depth, fp flag and name filter
}

const sampleIntervalAt = 8

// A recordLayout holds offsets in a record's header. The time is at 0 and the address at 16.
type recordLayout struct {
	size, chain int
	pid         int // then the tid, the type and the tag id
	body        int
}

type recordType uint8

const (
	mallocRecord recordType = iota
	freeRecord
	mmapRecord
	mmapFileRecord
	munmapRecord
	tracedRecord
	untracedRecord
	tagRecord
	threadNameRecord
	prctlRecord
	scriptRecord
	fileRecord
	allocatorRecord
	endRecord
)

var (
	records41 = [2]recordLayout{{size: 24, pid: 32, body: 48}, {size: 20, pid: 24, body: 40}}
	records50 = [2]recordLayout{{size: 24, chain: 32, pid: 40, body: 56}, {size: 20, chain: 24, pid: 32, body: 48}}
	records61 = [2]recordLayout{{size: 32, chain: 40, pid: 48, body: 72}, {size: 24, chain: 32, pid: 40, body: 64}}

	types50 = map[uint16]recordType{10: scriptRecord, 11: allocatorRecord, 12: endRecord, 256: fileRecord}
	types60 = map[uint16]recordType{10: scriptRecord, 11: fileRecord, 12: allocatorRecord, 13: endRecord}
)

func config503(size64, size32 int) configLayout {
	return configLayout{size: [2]int{size64, size32}, statistics: 12, clock: 16, depth: 20, library: 28, nmd: 30, nmdWhen: 32, script: 40}
}

var dialects = map[configs.Release]*dialect{
	configs.Release41: {
		config:  configLayout{size: [2]int{32, 32}, clock: 12, depth: 16, library: 24},
		records: records41, types: map[uint16]recordType{256: fileRecord}, mutexType: 0x81,
	},
	configs.Release500: {
		config:  configLayout{size: [2]int{104, 104}, clock: 12, depth: 16, library: 24, nmd: 26, nmdWhen: 28, script: 32},
		records: records50, types: types50, mutexType: 1, earlyFrees: true,
	},
	configs.Release503: {config: config503(112, 112), records: records50, types: types50, mutexType: 1, earlyFrees: true, earlyBare: true},
	configs.Release510: {config: config503(128, 128), records: records50, types: types50, mutexType: 1, earlyFrees: true, earlyBare: true, lessFour: true, shortWalk: true},
	configs.Release60: {
		config: config503(152, 136), records: records50, types: types60,
		mutexType: 1, earlyFrees: true, earlyBare: true, lessFour: true, shortWalk: true, collidingTags: true, hangUp: true,
	},
	// Read from upstream's OpenHarmony-6.1-Release branch; no capture confirms it. Its
	// further record types come only with a resource mask, which we leave 0.
	configs.Release61: {
		config:  configLayout{size: [2]int{336, 320}, statistics: 12, clock: 16, depth: 20, library: 40, nmd: 42, nmdWhen: 44, script: 56},
		records: records61, types: types60,
		mutexType: 1, earlyFrees: true, earlyBare: true, lessFour: true, shortWalk: true, oneUseTags: true, hangUp: true,
	},
}

// maxAddresses is the client's own limit in fp mode.
const maxAddresses = 100

// asksForBareFrees follows the stock daemon, which does so only on its path without a
// queue. A bare free that is late is hard to tell from one that is not.
func asksForBareFrees(c *pb.NativeHookConfig) bool {
	return c.StatisticsInterval > 0 && c.FpUnwind && c.Blocked && c.OfflineSymbolization && c.SampleInterval > 1 && c.JsStackReport == 0
}

// bareFrees reports whether a plain free is sent as its address alone.
func (d *dialect) bareFrees(c *pb.NativeHookConfig) bool {
	return d.earlyBare && c.StatisticsInterval > 0 || asksForBareFrees(c)
}

// askForReport changes an encoded config.
func (d *dialect) askForReport(config []byte, kind int32) {
	if at := d.config; at.nmd != 0 {
		config[at.nmd] = 1
		le.PutUint32(config[at.nmdWhen:], uint32(kind))
	}
}

// encodeConfig leaves three things zero on purpose. One ring keeps every record in order.
// The target library is a live C++ string in the app, so the daemon filters instead. And
// the watched sizes would hide blocks.
func (d *dialect) encodeConfig(c *pb.NativeHookConfig, clock int32, narrow int) []byte {
	at := d.config
	b := make([]byte, at.size[narrow])
	flags := func(offset int, values ...bool) {
		for i, on := range values {
			if on {
				b[offset+i] = 1
			}
		}
	}
	le.PutUint32(b, uint32(c.FilterSize))
	le.PutUint32(b[4:], uint32(c.SmbPages)*4096)
	le.PutUint32(b[sampleIntervalAt:], c.SampleInterval)
	le.PutUint32(b[at.clock:], uint32(clock))
	b[at.depth] = uint8(min(c.MaxStackDepth, maxAddresses))
	// Statistics have no use for these stacks, and 6.0 would send raw memory as a munmap's.
	events := c.StatisticsInterval == 0
	flags(at.depth+1, c.MallocDisable, c.MmapDisable, c.FreeStackReport && events, c.MunmapStackReport && events, c.FpUnwind, c.Blocked, c.MemtraceEnable)
	flags(at.library, c.ResponseLibraryMode && c.FpUnwind, asksForBareFrees(c))
	if at.statistics != 0 {
		le.PutUint32(b[at.statistics:], c.StatisticsInterval)
	}
	if at.nmd != 0 {
		flags(at.nmd, c.DumpNmd)
		if !c.DumpNmd {
			le.PutUint32(b[at.nmdWhen:], ^uint32(0))
		}
	}
	if at.script != 0 && c.FpUnwind {
		le.PutUint32(b[at.script:], uint32(c.JsStackReport))
		b[at.script+4] = uint8(c.MaxJsStackDepth)
		flags(at.script+5, true)
		copy(b[at.script+6:][:63], c.FilterNapiName)
	}
	return b
}
