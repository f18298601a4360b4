package trace

import (
	"fmt"
	"regexp"
	"strconv"
	"strings"

	"nativehook/internal/formats/pb"
	"nativehook/internal/profile"
)

// Entries of a stock stack that are no addresses, by their top 24 bits.
const (
	markShift  = 40
	sizeMark   = 0xFFFFFF // the block's size
	scriptMark = 0xFFFFFE // the id of a ready frame

	pointerAuthentication = 0xFFFFFF8000000000
)

// stackResolver turns the stacks of one process in one stock file into nodes.
type stackResolver struct {
	*stockFile
	pid      int32
	byID     map[uint32]uint32
	byIP     map[mappedIP]uint32
	byFrame  map[uint32]uint32
	byFields map[string]uint32 // frames that stand in an event, by their encoding
	scratch  []uint32
}

type mappedIP struct {
	ip         uint64
	mapsBefore int
}

func (f *stockFile) newStackResolver(pid int32) *stackResolver {
	return &stackResolver{
		stockFile: f, pid: pid,
		byID: map[uint32]uint32{0: 0}, byIP: map[mappedIP]uint32{}, byFrame: map[uint32]uint32{}, byFields: map[string]uint32{},
	}
}

func (s *stackResolver) stack(id uint32) uint32 {
	node, ok := s.byID[id]
	if ok {
		return node
	}
	if s.whole != nil && uint64(id) < s.whole.nodes.nextID() { // our events give the extension's node as their stack id
		node = s.profile.CopyStack(s.whole.profile, s.whole.nodes.find(uint64(id)).node)
	} else if stack, ok := find(s.definitions, stacksOf, s.pid, id); ok {
		s.scratch = s.scratch[:0]
		for _, frame := range stack.FrameMapId {
			if frame>>markShift != sizeMark {
				s.scratch = append(s.scratch, s.frameByID(uint32(frame)))
			}
		}
		for _, ip := range stack.Ip {
			switch {
			case ip == 0 || ip>>markShift == sizeMark && ip == stack.Ip[0]:
			case ip>>markShift == scriptMark:
				s.scratch = append(s.scratch, s.frameByID(uint32(ip)))
			default:
				s.scratch = append(s.scratch, s.frameByIP(mappedIP{ip, stack.mapsBefore}))
			}
		}
		node = s.profile.Stack(s.scratch)
	} else {
		node = s.profile.Node(0, s.undefined("stack", id))
	}
	s.byID[id] = node
	return node
}

// undefined stands in for a definition that is missing, so that its bytes still count.
func (s *stackResolver) undefined(what string, id uint32) uint32 {
	s.profile.Notef("%s uses stacks or frames that it does not define; if it is one part of a split trace, give the earlier parts first", s.path)
	return s.profile.Frame(profile.Frame{Function: fmt.Sprintf("[undefined %s %d]", what, id)})
}

func (s *stackResolver) frameByID(id uint32) uint32 {
	frame, ok := s.byFrame[id]
	if !ok {
		if m, defined := find(s.definitions, framesOf, s.pid, id); defined {
			frame = s.frame(m)
		} else {
			frame = s.undefined("frame", id)
		}
		s.byFrame[id] = frame
	}
	return frame
}

func (s *stackResolver) frameByFields(encoded []byte) (uint32, error) {
	frame, ok := s.byFields[string(encoded)]
	if ok {
		return frame, nil
	}
	err := decode(encoded, func(m *pb.Frame) error {
		frame = s.frame(m)
		return nil
	})
	const mostRemembered = 1 << 18 // each holds a stack pointer, so they can be as many as the events
	if len(s.byFields) == mostRemembered {
		clear(s.byFields)
	}
	s.byFields[string(encoded)] = frame
	return frame, err
}

var scriptPath = regexp.MustCompile(`:\d+:\d+$`)

func (s *stackResolver) frame(m *pb.Frame) uint32 {
	name, path := string(m.GetSymbolName()), string(m.GetFilePath())
	if m.GetSymbolNameId() != 0 {
		name, _ = find(s.definitions, symbolsOf, s.pid, m.SymbolNameId)
	}
	if m.GetFilePathId() != 0 {
		path, _ = find(s.definitions, pathsOf, s.pid, m.FilePathId)
	}
	frame := profile.Frame{Module: s.module(path), Address: m.GetOffset() + m.GetSymbolOffset(), Function: name}
	if hex, madeUp := strings.CutPrefix(name, path+"+0x"); madeUp {
		frame.Address, _ = strconv.ParseUint(hex, 16, 64)
		if s.whole != nil {
			frame.Function = ""
		}
	} else if m.GetIp() == 0 && scriptPath.MatchString(path) {
		frame.Kind, frame.Address = profile.Script, 0
	} else if frame.Address == 0 {
		frame.Address = m.GetIp()
	}
	return s.profile.Frame(frame)
}

func (s *stackResolver) frameByIP(key mappedIP) uint32 {
	if frame, ok := s.byIP[key]; ok {
		return frame
	}
	ip := key.ip
	m := s.mapping(s.pid, ip, key.mapsBefore)
	if m == nil {
		ip &^= pointerAuthentication // which the stock daemon's path without a queue leaves in
		m = s.mapping(s.pid, ip, key.mapsBefore)
	}
	frame := profile.Frame{Address: key.ip}
	if m != nil {
		path, _ := find(s.definitions, pathsOf, s.pid, m.FilePathId)
		frame = profile.Frame{Module: s.module(path), Address: ip - m.Start + m.Offset}
		if symbols, ok := find(s.definitions, tablesOf, s.pid, m.FilePathId); ok {
			frame.Address += symbols.TextExecVaddr - symbols.TextExecVaddrFileOffset
			frame.Function = symbols.name(frame.Address)
		} else if s.AddressOf != nil {
			frame.Address = s.AddressOf(path, frame.Address)
		}
	}
	s.byIP[key] = s.profile.Frame(frame)
	return s.byIP[key]
}

func (s *stackResolver) module(path string) uint32 {
	return s.profile.Module(profile.Module{Path: path, BuildID: s.buildIDs[path]})
}
