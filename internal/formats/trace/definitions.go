package trace

import (
	"encoding/binary"
	"fmt"
	"slices"
	"strings"

	"nativehook/internal/formats/pb"
	"nativehook/internal/formats/pb/field"
	"nativehook/internal/formats/symtab"
	"nativehook/internal/text/names"
)

// definitions holds what the ids of a stock file stand for. They are gathered in a pass
// of their own, because the stock daemon's threads can write a use ahead of its definition.
type definitions struct {
	perPID     bool
	earlier    *definitions // of the previous part: hiprofilerd splits a trace without repeating them
	paths      table[string]
	symbols    table[string]
	threads    table[string]
	frames     table[*pb.Frame]
	stacks     table[*stockStack]
	tables     table[*symbolTable]
	maps       map[int32][]*pb.MapsInfo // by pid, in file order
	statistics bool
}

type scopedID struct {
	pid int32 // 0: for every process
	id  uint32
}

type table[T any] map[scopedID]T

type stockStack struct {
	*pb.StackMap
	mapsBefore int // how many of its process's mappings had been written
}

func newDefinitions(config *pb.NativeHookConfig, earlier *definitions) *definitions {
	return &definitions{
		perPID:  len(config.GetExpandPids()) > 0 || config.GetPid() != 0 && config.GetProcessName() != "",
		earlier: earlier, paths: table[string]{}, symbols: table[string]{}, threads: table[string]{},
		frames: table[*pb.Frame]{}, stacks: table[*stockStack]{}, tables: table[*symbolTable]{}, maps: map[int32][]*pb.MapsInfo{},
	}
}

func define[T any](d *definitions, t table[T], pid int32, id uint32, value T) error {
	t[scopedID{pid, id}] = value
	if !d.perPID {
		t[scopedID{0, id}] = value
	}
	return nil
}

func find[T any](d *definitions, pick func(*definitions) table[T], pid int32, id uint32) (value T, ok bool) {
	for ; d != nil && !ok; d = d.earlier {
		value, ok = pick(d)[scopedID{pid, id}]
		if !ok {
			value, ok = pick(d)[scopedID{0, id}]
		}
	}
	return value, ok
}

func pathsOf(d *definitions) table[string]        { return d.paths }
func symbolsOf(d *definitions) table[string]      { return d.symbols }
func threadsOf(d *definitions) table[string]      { return d.threads }
func framesOf(d *definitions) table[*pb.Frame]    { return d.frames }
func stacksOf(d *definitions) table[*stockStack]  { return d.stacks }
func tablesOf(d *definitions) table[*symbolTable] { return d.tables }

func (d *definitions) add(message datum) error {
	addName := func(t table[string]) error {
		return decode(message.body, func(m *pb.NameMap) error { return define(d, t, m.Pid, m.Id, string(m.Name)) })
	}
	switch message.kind {
	case field.NativeHookDataFilePath:
		return addName(d.paths)
	case field.NativeHookDataSymbolName:
		return addName(d.symbols)
	case field.NativeHookDataThreadNameMap:
		return addName(d.threads)
	case field.NativeHookDataFrameMap:
		return decode(message.body, func(m *pb.FrameMap) error { return define(d, d.frames, m.Pid, m.Id, m.Frame) })
	case field.NativeHookDataStackMap:
		return decode(message.body, func(m *pb.StackMap) error {
			if len(m.Ip)+len(m.FrameMapId) > maxDepth {
				return errTooDeep
			}
			return define(d, d.stacks, m.Pid, m.Id, &stockStack{m, len(d.maps[d.scope(m.Pid)])})
		})
	case field.NativeHookDataSymbolTab:
		return decode(message.body, func(m *pb.SymbolTable) error {
			return define(d, d.tables, m.Pid, m.FilePathId, &symbolTable{SymbolTable: m})
		})
	case field.NativeHookDataMapsInfo:
		return decode(message.body, func(m *pb.MapsInfo) error {
			scope := d.scope(int32(m.Pid))
			d.maps[scope] = append(d.maps[scope], m)
			if len(d.maps[scope]) > maxMappings {
				return fmt.Errorf("a process has more than %d mappings of code", maxMappings)
			}
			return nil
		})
	case field.NativeHookDataStatisticsEvent:
		d.statistics = true
	}
	return nil
}

func (d *definitions) scope(pid int32) int32 {
	if d.perPID {
		return pid
	}
	return 0
}

// mapping returns the mapping that held ip when the first `before` had been written, or else the next to hold it.
func (d *definitions) mapping(pid int32, ip uint64, before int) *pb.MapsInfo {
	holds := func(m *pb.MapsInfo) bool { return m.Start <= ip && ip < m.End }
	maps := d.maps[d.scope(pid)]
	before = min(before, len(maps))
	for _, m := range slices.Backward(maps[:before]) {
		if holds(m) {
			return m
		}
	}
	if d.earlier != nil {
		if m := d.earlier.mapping(pid, ip, maxMappings); m != nil {
			return m
		}
	}
	if i := slices.IndexFunc(maps[before:], holds); i >= 0 {
		return maps[before+i]
	}
	return nil
}

// symbolTable is the raw ELF symbols that an offline trace embeds for a library.
type symbolTable struct {
	*pb.SymbolTable
	functions symtab.Table // built on first use; each name runs on to the end of the strings
	indexed   bool
}

func (t *symbolTable) index() {
	const typeFunction, typeIndirect = 2, 10
	t.indexed = true
	if t.SymEntrySize != 16 && t.SymEntrySize != 24 {
		return
	}
	le := binary.LittleEndian
	var functions []symtab.Symbol
	for entry := range slices.Chunk(t.SymTable, int(t.SymEntrySize)) {
		var s symtab.Symbol
		var info byte
		switch {
		case len(entry) != int(t.SymEntrySize):
			continue
		case len(entry) == 16:
			s.Address = uint64(le.Uint32(entry[4:]) &^ 1) // less the Thumb bit
			s.Size, info = uint64(le.Uint32(entry[8:])), entry[12]
		default:
			s.Address = le.Uint64(entry[8:])
			s.Size = le.Uint64(entry[16:])
			info = entry[4]
		}
		nameAt := uint64(le.Uint32(entry))
		isFunction := info&15 == typeFunction || info&15 == typeIndirect
		if isFunction && s.Address != 0 && nameAt < uint64(len(t.StrTable)) {
			s.Name = t.StrTable[nameAt:]
			functions = append(functions, s)
		}
	}
	t.functions = symtab.Sort(functions)
}

// name follows SmartPerf: the nearest function at or below the address, which may lie
// just past its end, as the return address of a last call does.
func (t *symbolTable) name(address uint64) string {
	const longestName = 64 << 10
	if !t.indexed {
		t.index()
	}
	s, found := t.functions.Nearest(address)
	if !found || address-s.Address > s.Size {
		return ""
	}
	end := slices.Index(s.Name[:min(len(s.Name), longestName)], 0)
	name, _, _ := strings.Cut(string(s.Name[:max(end, 0)]), "@")
	return names.Demangle(name)
}
