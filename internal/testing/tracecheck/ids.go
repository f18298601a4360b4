package tracecheck

import "nativehook/internal/formats/pb"

const (
	sizeFrame   = 0xffffff0000000000
	scriptFrame = 0xfffffe0000000000
)

type ids struct {
	symbols, paths, threads map[uint32]string
	frames, stacks          map[uint32]bool
}

func newIDs() ids {
	return ids{map[uint32]string{}, map[uint32]string{}, map[uint32]string{}, map[uint32]bool{}, map[uint32]bool{}}
}

func defineID[T any](c *checker, label, kind string, table map[uint32]T, id uint32, value T) {
	_, known := table[id]
	c.demand(id != 0 && !known, label, "%s %d is 0 or defined twice", kind, id)
	table[id] = value
}

func useID[T any](c *checker, kind string, table map[uint32]T, id uint32) T {
	value, known := table[id]
	c.demand(known, "I2", "%s %d is used before it is defined", kind, id)
	return value
}

func (c *checker) isOffline() bool {
	return c.config.OfflineSymbolization || c.config.ResponseLibraryMode
}

func (c *checker) hasStackIDs() bool {
	return c.isOffline() || c.config.StatisticsInterval != 0 || c.config.CallframeCompress
}

// define takes in a message if it is a definition.
func (c *checker) define(message *pb.NativeHookData) bool {
	switch e := message.Event.(type) {
	case *pb.NativeHookData_SymbolName:
		defineID(c, "I1", "symbol", c.symbols, e.SymbolName.Id, string(e.SymbolName.Name))
	case *pb.NativeHookData_FilePath:
		defineID(c, "I1", "path", c.paths, e.FilePath.Id, string(e.FilePath.Name))
	case *pb.NativeHookData_ThreadNameMap:
		defineID(c, "I7", "thread name", c.threads, e.ThreadNameMap.Id, string(e.ThreadNameMap.Name))
	case *pb.NativeHookData_FrameMap:
		defineID(c, "I1", "frame", c.frames, e.FrameMap.Id, true)
		c.frame(e.FrameMap.Frame, true)
	case *pb.NativeHookData_StackMap:
		defineID(c, "I1", "stack", c.stacks, e.StackMap.Id, true)
		c.stack(e.StackMap)
	case *pb.NativeHookData_SymbolTab:
		c.symbolTable(e.SymbolTab)
	case *pb.NativeHookData_MapsInfo:
		c.mapping(e.MapsInfo)
	default:
		return false
	}
	return true
}

func (c *checker) frame(f *pb.Frame, byID bool) {
	if !byID {
		c.demand(len(f.GetSymbolName()) != 0 && f.GetSymbolNameId() == 0, "F5", "a frame has no name, though the config has no compression")
		c.Functions[string(f.GetSymbolName())] = true
		return
	}
	c.demand(f.GetSymbolNameId() != 0 && f.GetFilePathId() != 0, "I3", "a frame lacks a name id or a path id")
	useID(c, "path", c.paths, f.GetFilePathId())
	c.Functions[useID(c, "symbol", c.symbols, f.GetSymbolNameId())] = true
}

func (c *checker) stack(s *pb.StackMap) {
	c.demand(c.hasStackIDs() && (len(s.Ip) == 0 || c.isOffline()) && (len(s.FrameMapId) == 0 || !c.isOffline()), "F5", "stack %d is not in the config's mode", s.Id)
	for _, id := range s.FrameMapId {
		c.demand(id&sizeFrame != sizeFrame, "S3", "stack %d has a size among its frame ids", s.Id)
		useID(c, "frame", c.frames, uint32(id))
	}
	for i, ip := range s.Ip {
		switch ip & sizeFrame {
		case sizeFrame:
			c.demand(i == 0, "S3", "stack %d has a size after its first address", s.Id)
		case scriptFrame:
			c.demand(c.frames[uint32(ip)], "O7", "stack %d refers to frame %d, which is missing", s.Id, uint32(ip))
		default:
			c.address(ip)
		}
	}
}
