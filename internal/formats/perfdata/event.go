package perfdata

import (
	"fmt"
	"math/bits"

	"nativehook/internal/formats/fields"
)

// The bits of sample_type, from perf_event_open(2).
const (
	sampleIP = 1 << iota
	sampleTID
	sampleTime
	sampleAddress
	sampleRead
	sampleChain
	sampleID
	sampleCPU
	samplePeriod
	sampleStreamID
	sampleRaw
	sampleBranches
	sampleUserRegisters
	sampleUserStack
	_
	_
	sampleIdentifier

	sampleServerPIDs = 1 << 31 // hiperf on the HarmonyOS kernel
)

const (
	minAttributeSize = 64
	maxEvents        = 1 << 12
	maxEventIDs      = 1 << 22
)

// An event is what was sampled, and the layout of its samples.
type event struct {
	name                               string
	kind                               uint32
	config                             uint64
	period                             uint64 // of a sample that states none
	sampleType, readFormat, branchType uint64
	registerMask                       uint64
	idOnAll                            bool // every record ends in the sample's identifying fields
	userOnly                           bool
	inherited                          bool // new threads get counters of their own
	samples                            uint64
}

func (f *file) addEvent(attribute, ids []byte) error {
	const inheritFlag, userOnlyFlag, frequencyFlag, idOnAllFlag = 1 << 1, 1 << 5, 1 << 10, 1 << 18
	if len(f.events) == maxEvents || len(ids)/8 > maxEventIDs-f.idCount {
		return fmt.Errorf("it has more than %d events or %d event ids", maxEvents, maxEventIDs)
	}
	r := fields.Reader{Rest: attribute} // fields that an older attribute lacks read as 0
	e := &event{kind: r.U32()}
	r.U32() // size
	e.config = r.U64()
	e.period = r.U64()
	e.sampleType = r.U64()
	e.readFormat = r.U64()
	flags := r.U64()
	r.Bytes(24) // wake-up, breakpoint
	e.branchType = r.U64()
	e.registerMask = r.U64()
	e.idOnAll = flags&idOnAllFlag != 0
	e.userOnly = flags&userOnlyFlag != 0
	e.inherited = flags&inheritFlag != 0
	if flags&frequencyFlag != 0 || e.period == 0 {
		e.period = 1
	}
	e.name = fmt.Sprintf("%d:%#x", e.kind, e.config)
	f.events, f.idCount = append(f.events, e), f.idCount+len(ids)/8
	for ; len(ids) >= 8; ids = ids[8:] {
		f.byID[le.Uint64(ids)] = e
	}
	return nil
}

// words counts the fields that the event has among some of one word each.
func (e *event) words(among uint64) int { return bits.OnesCount64(e.sampleType & among) }

func wordAt(body []byte, offset int) uint64 {
	r := fields.From(body, uint64(offset))
	return r.U64()
}

// eventOf returns the event of a record, or nil for a sample of an unknown one.
// The first event's layout says where the id is, as it does for perf.
func (f *file) eventOf(rec record) *event {
	first := f.events[0]
	if len(f.events) == 1 || first.words(sampleID|sampleIdentifier) == 0 {
		return first
	}
	before := first.words(sampleIP | sampleTID | sampleTime | sampleAddress)
	after := first.words(sampleStreamID | sampleCPU)
	if first.sampleType&sampleIdentifier != 0 {
		before, after = 0, 0
	}
	if rec.kind == recordSample {
		return f.byID[wordAt(rec.body, 8*before)]
	}
	if e := f.byID[wordAt(rec.body, len(rec.body)-8*(after+1))]; e != nil {
		return e
	}
	return first
}

// timeOf returns a record's time, or 0.
func (f *file) timeOf(rec record) uint64 {
	e := f.eventOf(rec)
	switch {
	case e == nil || e.sampleType&sampleTime == 0 || rec.kind >= firstUserRecord:
		return 0
	case rec.kind == recordSample:
		return wordAt(rec.body, 8*e.words(sampleIdentifier|sampleIP|sampleTID))
	case e.idOnAll:
		return wordAt(rec.body, len(rec.body)-8*e.words(sampleTime|sampleID|sampleStreamID|sampleCPU|sampleIdentifier))
	}
	return 0
}
