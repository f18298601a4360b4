package writer

import (
	"cmp"
	"errors"

	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/proto"

	"nativehook/internal/event"
	"nativehook/internal/formats/pb"
	"nativehook/internal/formats/pb/field"
)

// formatVersion is that of our extension; see internal/formats/pb/extension.proto.
const formatVersion = 1

// batchBytes is the size at which a batch is written. It stays in the processor's cache.
const batchBytes = 128 << 10

// TraceOptions say how a Trace is written.
type TraceOptions struct {
	Config  *pb.NativeHookConfig // resolved
	Version string               // of nativehook
	Start   int64                // on the clock of the events
	Parts   Parts
}

// A Trace encodes processes as batches of stock messages and our extension.
type Trace struct {
	sink    Sink
	options TraceOptions
	err     error

	part      uint32
	partBytes uint64
	partEnded bool
	departed  uint32 // how many processes have ended, or have been listed as unrecorded

	batch                                   []byte
	extension                               *pb.Extension // what is defined and not yet written
	newFrames, newNodes, newSites, siteRows columns
	interval                                *pb.Interval
	ids                                     *fileIDs
	lastTime                                int64
	start                                   eventStart
	address                                 varintForm               // of the latest event's
	frames                                  []uint32                 // scratch
	ops                                     []event.Op               // scratch
	stackIDs                                [event.LongestRun]uint32 // scratch: the stack_id of each op
}

// NewTrace writes the start of a trace to the sink, which it then owns.
func NewTrace(sink Sink, options TraceOptions) (*Trace, error) {
	t := &Trace{sink: sink, options: options}
	t.begin()
	return t, t.err
}

func (t *Trace) begin() {
	// With more than one target in the config, SmartPerf would keep ids apart by pid, and
	// in some modes abort. Ours are unique in the file, so we name at most one.
	config := proto.CloneOf(t.options.Config)
	config.ExpandPids = nil
	if config.Pid > 0 {
		config.ProcessName = ""
	}
	data, err := proto.Marshal(config)
	t.err = cmp.Or(t.err, err)
	t.write(ConfigRecord, data)

	t.ids = newFileIDs()
	t.extension = &pb.Extension{Recording: &pb.Recording{
		FormatVersion: formatVersion, Part: t.part, RecorderVersion: t.options.Version, StartNs: uint64(t.options.Start),
		EveryEvent: t.WantsChanges() && matchingWindow(config) == 0, SampleInterval: uint64(config.SampleInterval),
		EarlierProcesses: proto.Uint32(t.departed),
	}}
	t.flush()
}

// WantsChanges implements Output.
func (t *Trace) WantsChanges() bool { return t.options.Config.StatisticsInterval == 0 }

// Note implements Output.
func (t *Trace) Note(text string) { t.pending().Notes = append(t.pending().Notes, []byte(text)) }

// Unrecorded lists a process that ran unseen.
func (t *Trace) Unrecorded(process *pb.Unrecorded) {
	t.pending().Unrecorded = append(t.pending().Unrecorded, process)
}

// Reaped adds what a parent has learned of a process's end.
func (t *Trace) Reaped(process *pb.Reaped) { t.pending().Reaped = append(t.pending().Reaped, process) }

// Close implements Output.
func (t *Trace) Close() error {
	t.pending().Finished = true
	t.flush()
	if t.sink == nil { // the next part could not be made
		return t.err
	}
	return errors.Join(t.err, t.sink.Close())
}

func (t *Trace) pending() *pb.Extension {
	if t.extension == nil {
		t.extension = &pb.Extension{}
	}
	return t.extension
}

func (t *Trace) write(name string, data []byte) {
	if t.err != nil {
		return
	}
	const framingBytes = 40
	t.err = t.sink.WriteRecord(name, data)
	t.partBytes += uint64(len(data)) + framingBytes
}

// flush writes the batch, with the extension after the stock names that it refers to.
func (t *Trace) flush() {
	t.departed += uint32(len(t.extension.GetUnrecorded()))
	t.batch = t.appendExtension(t.batch)
	t.extension, t.interval = nil, nil
	t.ids.nodesWritten = t.ids.nodes
	if len(t.batch) > 0 {
		t.write(DataRecord, t.batch)
	}
	t.batch = t.batch[:0]
	if cap(t.batch) > 4*batchBytes { // one large message, such as a symbol table, is no reason to keep that much
		t.batch = nil
	}
}

// appendExtension appends nothing if nothing is pending.
func (t *Trace) appendExtension(batch []byte) []byte {
	b := protowire.AppendTag(batch, field.BatchNativeHookDataExtension, protowire.BytesType)
	b = append(b, 0) // the length, which closeField sets
	start := len(b)
	b = t.appendMessage(b, t.extension)
	b = t.newFrames.moveTo(b, field.ExtensionFrames)
	b = t.newNodes.moveTo(b, field.ExtensionNodes)
	b = t.newSites.moveTo(b, field.ExtensionSites)
	if t.interval != nil {
		var intervalStart int
		b, intervalStart = openField(b, field.ExtensionIntervals)
		b = t.appendMessage(b, t.interval)
		b = t.siteRows.moveTo(b, field.IntervalSites)
		b = closeField(b, intervalStart)
	}
	if len(b) == start {
		return b[:len(batch)]
	}
	return closeField(b, start)
}

func (t *Trace) appendMessage(b []byte, message proto.Message) []byte {
	b, err := proto.MarshalOptions{}.MarshalAppend(b, message)
	t.err = cmp.Or(t.err, err)
	return b
}

func (t *Trace) flushIfFull() {
	if len(t.batch) >= batchBytes {
		t.flush()
	}
}

// nextTime keeps times strictly rising: SmartPerf sorts by them, and drops a free
// that is no later than its allocation.
func (t *Trace) nextTime(time int64) int64 {
	t.lastTime = max(t.lastTime+1, time)
	return t.lastTime
}

// nameProcess gives SmartPerf the process's name, which it takes from another plugin's record.
func (t *Trace) nameProcess(p *Process) {
	const processesField, pidField, nameField = 1, 1, 2 // of that plugin's MemoryData and ProcessMemoryInfo
	process := appendUint(nil, pidField, uint64(p.Info.Pid))
	process = appendString(process, nameField, p.Info.Name)
	t.write(memoryRecord, appendString(nil, processesField, process))
}
