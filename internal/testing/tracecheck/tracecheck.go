// Package tracecheck is for tests: it checks a trace against the demands of SmartPerf's
// parser, most of which that parser breaks on in silence.
//
// It shares no code with the writer or the reader. Each demand has a label: F for the
// file, I for ids, E for events, S for statistics and O for offline symbols.
package tracecheck

import (
	"bytes"
	"crypto/sha256"
	"encoding/binary"
	"fmt"
	"os"

	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/proto"

	"nativehook/internal/formats/pb"
)

// Result is a trace as SmartPerf would see it.
type Result struct {
	Breaches []string
	// Finished says that the writer closed the file; Whole, that the stock messages
	// account for every allocation, with no sampling, matching or earlier part.
	Finished, Whole bool
	// The heap's totals.
	Allocations, Bytes, Leaked, LeakedBytes uint64
	// Functions are the names of the frames of all stacks. Offline they are still mangled.
	Functions map[string]bool
}

type checker struct {
	Result
	config    *pb.NativeHookConfig
	startedAt uint64
	namedPIDs map[int32]bool
	usedPIDs  map[int32]bool
	ids
	events
	offline
}

func (c *checker) demand(holds bool, label, format string, args ...any) {
	if !holds && len(c.Breaches) < 20 {
		c.Breaches = append(c.Breaches, label+": "+fmt.Sprintf(format, args...))
	}
}

// File checks the trace at a path.
func File(path string) (Result, error) {
	data, err := os.ReadFile(path)
	if err != nil {
		return Result{}, err
	}
	return Bytes(data), nil
}

// Bytes checks a trace, which may be cut off anywhere.
func Bytes(data []byte) Result {
	c := &checker{namedPIDs: map[int32]bool{}, usedPIDs: map[int32]bool{}, ids: newIDs(), events: newEvents(), offline: newOffline()}
	c.Functions, c.Whole = map[string]bool{}, true
	if len(data) < 1024 || !bytes.HasPrefix(data, []byte("OHOSPROF")) {
		c.demand(false, "F1", "there is no header")
		return c.Result
	}
	length := binary.LittleEndian.Uint64(data[8:])
	c.Finished = length == uint64(len(data))
	c.startedAt = binary.LittleEndian.Uint64(data[68:])
	c.demand(length > 1024 && length >= uint64(len(data)), "F1", "the header's length is %d in a file of %d bytes", length, len(data))
	c.demand(binary.LittleEndian.Uint64(data[60:]) != 0 && c.startedAt != 0, "F1", "the header has no clocks")
	var records uint32
	for rest := data[1024:]; len(rest) >= 4 && uint64(binary.LittleEndian.Uint32(rest)) <= uint64(len(rest)-4); records++ {
		end := 4 + binary.LittleEndian.Uint32(rest)
		c.record(rest[4:end])
		rest = rest[end:]
	}
	if digest := sha256.Sum256(data[1024:]); c.Finished {
		c.demand(bytes.Equal(data[24:56], digest[:]) && binary.LittleEndian.Uint32(data[20:]) == 2*records, "F1", "the finished header has the wrong hash or count")
		for pid := range c.usedPIDs {
			c.demand(c.namedPIDs[pid], "I8", "process %d has no name", pid)
		}
	}
	c.total()
	return c.Result
}

func (c *checker) record(data []byte) {
	var record pb.ProfilerPluginData
	c.demand(proto.Unmarshal(data, &record) == nil, "F2", "a record does not parse")
	c.demand(len(data) < 256<<20, "F4", "a record has %d bytes", len(data))
	switch record.Name {
	case "nativehook_config":
		c.readConfig(record.Data)
	case "nativehook":
		c.demand(c.config != nil, "F5", "data comes before the config")
		if c.config != nil {
			c.batch(record.Data)
		}
	case "memory-plugin":
		c.demand(record.TvSec != 0 && record.TvNsec != 0, "I8", "the record that names a process has no time")
		var process pb.NameMap // it has the same two fields
		for _, f := range fields(record.Data) {
			if f.number == 1 && proto.Unmarshal(f.bytes, &process) == nil {
				c.namedPIDs[int32(process.Id)] = true
			}
		}
	case "":
		c.demand(false, "F2", "a record has no name")
	default:
		c.demand(false, "F3", "a record is named %q", record.Name)
	}
}

func (c *checker) readConfig(data []byte) {
	c.config = new(pb.NativeHookConfig)
	c.demand(proto.Unmarshal(data, c.config) == nil, "F5", "the config does not parse")
	for _, f := range fields(data) {
		c.demand(f.value != 0 || len(f.bytes) != 0, "F6", "config field %d is present and zero", f.number)
	}
	// Ids that are unique in the file need no pid, and then offline munmaps may have stacks.
	c.demand(len(c.config.ExpandPids) == 0, "I4", "expand_pids makes ids per process")
	c.demand(c.config.Pid == 0 || c.config.ProcessName == "", "I5", "the config has both pid and process_name")
	c.Whole = c.Whole && c.config.SampleInterval <= 1 && c.config.MallocFreeMatchingInterval == 0
}

func (c *checker) batch(data []byte) {
	for _, f := range fields(data) {
		if f.number == 1000 {
			var extension pb.Extension
			c.Whole = c.Whole && proto.Unmarshal(f.bytes, &extension) == nil && extension.GetRecording().GetPart() == 0
			continue
		}
		var message pb.NativeHookData
		c.demand(f.number == 1 && proto.Unmarshal(f.bytes, &message) == nil && message.Event != nil, "F3", "field %d of a batch is no event", f.number)
		if message.GetStackMap() != nil {
			c.checkPacked(f.bytes)
		}
		if !c.define(&message) {
			c.event(&message)
		}
	}
}

func (c *checker) checkPacked(message []byte) {
	for _, event := range fields(message) {
		runs := 0
		for _, f := range fields(event.bytes) {
			if f.number == 2 || f.number == 3 {
				runs++
				c.demand(f.kind == protowire.BytesType && runs == 1, "F7", "a stack's list is not packed in one run")
			}
		}
	}
}

type field struct {
	number protowire.Number
	kind   protowire.Type
	value  uint64
	bytes  []byte
}

func fields(message []byte) (all []field) {
	for {
		number, kind, n := protowire.ConsumeField(message)
		if n < 0 {
			return all
		}
		f := field{number: number, kind: kind}
		body := message[protowire.SizeTag(number):n]
		if kind == protowire.BytesType {
			f.bytes, _ = protowire.ConsumeBytes(body)
		} else {
			f.value, _ = protowire.ConsumeVarint(body)
		}
		all, message = append(all, f), message[n:]
	}
}
