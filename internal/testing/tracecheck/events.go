package tracecheck

import "nativehook/internal/formats/pb"

type block struct {
	pid        int32
	size, time uint64
	tagged     bool
}

type events struct {
	lastTime  uint64
	anyEvent  bool
	heap      map[uint64]block
	mappings  map[[2]uint64]block // by address, and whether it is traced memory
	rows      map[uint32]*pb.RecordStatisticsEvent
	survivors map[uint32]bool // the stacks that have had a row with live bytes
}

func newEvents() events {
	return events{heap: map[uint64]block{}, mappings: map[[2]uint64]block{}, rows: map[uint32]*pb.RecordStatisticsEvent{}, survivors: map[uint32]bool{}}
}

type heapEvent interface {
	GetPid() int32
	GetFrameInfo() []*pb.Frame
	GetThreadNameId() uint32
	GetStackId() uint32
}

func (c *checker) event(message *pb.NativeHookData) {
	// The first events may be a moment older than the file, or for a later part a ringful older.
	const slack, year = 600e9, 365 * 86400e9
	time := message.TvSec*1e9 + message.TvNsec
	c.demand(time+slack > c.startedAt && time < c.startedAt+year, "E1", "an event at %d is not on the header's clock, which read %d", time, c.startedAt)
	c.demand(time >= c.lastTime, "E2", "an event at %d follows one at %d", time, c.lastTime)
	c.lastTime = time
	switch e := message.Event.(type) {
	case *pb.NativeHookData_AllocEvent:
		allocate(c, c.heap, e.AllocEvent.Addr, e.AllocEvent, block{e.AllocEvent.Pid, e.AllocEvent.Size, time, false})
		c.Allocations++
		c.Bytes += e.AllocEvent.Size
	case *pb.NativeHookData_FreeEvent:
		release(c, c.heap, e.FreeEvent.Addr, e.FreeEvent, time)
	case *pb.NativeHookData_MmapEvent:
		m := e.MmapEvent
		allocate(c, c.mappings, mappingKey(m.Addr, m.Traced), m, block{m.Pid, m.Size, time, len(m.Type) != 0})
	case *pb.NativeHookData_MunmapEvent:
		m := e.MunmapEvent
		c.demand(release(c, c.mappings, mappingKey(m.Addr, m.Traced), m, time).size == m.Size, "E6", "the munmap at %#x is not of one whole mapping", m.Addr)
	case *pb.NativeHookData_TagEvent:
		b, live := c.mappings[mappingKey(e.TagEvent.Addr, false)]
		c.demand(live && b.size == e.TagEvent.Size && !b.tagged, "E7", "the tag at %#x fits no untagged mapping", e.TagEvent.Addr)
	case *pb.NativeHookData_StatisticsEvent:
		c.row(e.StatisticsEvent)
	}
	c.demand(!c.anyEvent || len(c.rows) == 0, "S4", "the file has both events and statistics")
}

func mappingKey(addr uint64, traced bool) [2]uint64 {
	if traced {
		return [2]uint64{addr, 1}
	}
	return [2]uint64{addr}
}

func (c *checker) references(e heapEvent) {
	c.anyEvent, c.usedPIDs[e.GetPid()] = true, true
	if e.GetThreadNameId() != 0 {
		useID(c, "thread name", c.threads, e.GetThreadNameId())
	}
	if e.GetStackId() != 0 {
		useID(c, "stack", c.stacks, e.GetStackId())
	}
	c.demand(len(e.GetFrameInfo()) == 0 || !c.hasStackIDs(), "F5", "an event has frames, though the config says stack ids")
	for _, frame := range e.GetFrameInfo() {
		c.frame(frame, c.config.StringCompressed)
	}
}

func allocate[K comparable](c *checker, live map[K]block, key K, e heapEvent, b block) {
	c.references(e)
	old, taken := live[key]
	c.demand(!taken || old.pid == b.pid, "I6", "processes %d and %d both hold %v", old.pid, b.pid, key)
	c.demand(!taken, "E5", "%v is allocated while it is live", key)
	live[key] = b
}

func release[K comparable](c *checker, live map[K]block, key K, e heapEvent, time uint64) block {
	c.references(e)
	b, known := live[key]
	c.demand(known, "E4", "%v is released and not live", key)
	c.demand(time > b.time, "E3", "%v is released no later than it was allocated", key)
	delete(live, key)
	return b
}

func (c *checker) row(r *pb.RecordStatisticsEvent) {
	c.usedPIDs[int32(r.Pid)] = true
	c.demand(c.config.StatisticsInterval != 0, "F5", "there are statistics, though the config has none")
	useID(c, "stack", c.stacks, r.CallstackId)
	old := c.rows[r.CallstackId]
	rises := r.ApplyCount >= old.GetApplyCount() && r.ApplySize >= old.GetApplySize() && r.ReleaseCount >= old.GetReleaseCount() && r.ReleaseSize >= old.GetReleaseSize()
	c.demand(rises && r.ReleaseSize <= r.ApplySize && (old == nil || old.Type == r.Type), "S1", "stack %d goes from {%v} to {%v}", r.CallstackId, old, r)
	c.survivors[r.CallstackId] = c.survivors[r.CallstackId] || r.ApplySize != r.ReleaseSize
	// Blocks of no size can have no such row; from 5.1.0 the command-line parser loses their count.
	c.demand(c.survivors[r.CallstackId] || r.ApplySize == 0, "S2", "stack %d has had no row with live bytes", r.CallstackId)
	c.rows[r.CallstackId] = r
}

func (c *checker) total() {
	for _, b := range c.heap {
		c.Leaked, c.LeakedBytes = c.Leaked+1, c.LeakedBytes+b.size
	}
	for _, r := range c.rows {
		if r.Type == pb.RecordStatisticsEvent_MALLOC {
			c.Allocations += r.ApplyCount
			c.Bytes += r.ApplySize
			c.Leaked += r.ApplyCount - r.ReleaseCount
			c.LeakedBytes += r.ApplySize - r.ReleaseSize
		}
	}
}
