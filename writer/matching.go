package writer

import (
	"cmp"
	"slices"
	"time"

	"nativehook/internal/event"
	"nativehook/internal/formats/pb"
	"nativehook/stats"
)

// matchingWindow returns how long a config holds events back, in ns, or 0.
func matchingWindow(config *pb.NativeHookConfig) int64 {
	if config.SaveFile || config.StatisticsInterval != 0 {
		return 0
	}
	return int64(config.MallocFreeMatchingInterval) * int64(time.Second)
}

// WithMatching applies malloc_free_matching_interval to an output: a block that comes
// and goes within one window is left out of the events. The intervals still count it.
func WithMatching(out Output, config *pb.NativeHookConfig) Output {
	if matchingWindow(config) == 0 {
		return out
	}
	return &matching{out, matchingWindow(config), map[*Process]*window{}}
}

type matching struct {
	Output
	length  int64
	windows map[*Process]*window
}

// A window's memory grows with the blocks that are live at its start or now, not with its events.
type window struct {
	start  int64
	serial uint64
	live   map[blockKey]heldChange // allocations that a release may still cancel
	kept   []heldChange
}

type blockKey struct {
	kind stats.Type
	addr uint64
}

type heldChange struct {
	stats.Change
	serial uint64
	naming *event.Event // in place of a change
}

func (m *matching) Change(p *Process, c *stats.Change) {
	w := m.windows[p]
	if w == nil {
		w = &window{start: c.Time, live: map[blockKey]heldChange{}}
		m.windows[p] = w
	} else if c.Time-w.start >= m.length {
		m.flush(p, w, c.Time)
	}
	w.serial++
	key := blockKey{c.Type, c.Addr}
	change := heldChange{Change: *c, serial: w.serial}
	if c.Fate == stats.Allocated {
		w.live[key] = change
		return
	}
	if allocation, held := w.live[key]; held {
		delete(w.live, key)
		if c.GoneSize == 0 {
			return
		}
		w.kept = append(w.kept, allocation) // a part of the mapping stays
	}
	w.kept = append(w.kept, change)
}

// NameMapping waits behind the mapping that it names.
func (m *matching) NameMapping(p *Process, ev *event.Event) {
	if w := m.windows[p]; w != nil {
		w.serial++
		w.kept = append(w.kept, heldChange{serial: w.serial, naming: &event.Event{Time: ev.Time, Addr: ev.Addr, Size: ev.Size, Text: slices.Clone(ev.Text)}})
	}
}

func (m *matching) flush(p *Process, w *window, now int64) {
	for _, change := range w.live {
		w.kept = append(w.kept, change)
	}
	slices.SortFunc(w.kept, func(a, b heldChange) int { return cmp.Compare(a.serial, b.serial) })
	for i := range w.kept {
		if ev := w.kept[i].naming; ev != nil {
			m.Output.NameMapping(p, ev)
			continue
		}
		c := &w.kept[i].Change
		if c.Type == stats.Malloc && p.Info.SizeClasses {
			c.Size = stats.SizeClass(c.Size)
		}
		m.Output.Change(p, c)
	}
	clear(w.live)
	w.kept, w.start = w.kept[:0], now
}

func (m *matching) Interval(p *Process, s Status) error {
	if w := m.windows[p]; w != nil && (s.Last || s.Time-w.start >= m.length) {
		m.flush(p, w, s.Time)
	}
	if s.Last {
		delete(m.windows, p)
	}
	return m.Output.Interval(p, s)
}
