package hook

import (
	"math/rand/v2"

	"nativehook/configs"
	"nativehook/internal/event"
)

// clientThread is the name of the stock client's own thread, whose calls are hooked like the app's.
const clientThread = "UnixSocketRecv"

// maxOwnBlocks is far above what the client's thread holds at once.
const maxOwnBlocks = 1024

// A stockFilter keeps back what the stock client reports although it should not.
type stockFilter struct {
	handle func(*event.Event)

	// With mmap_disable, 6.1 still reports file mappings, but not their munmaps.
	noMappings bool
	// sampleInterval is above 1 when the client sends every block and we are to choose.
	sampleInterval uint64

	doubter *doubter // nil where the wire leaves no doubt

	ownThread uint32
	ownBlocks map[uint64]bool // a bare free names no thread, so it is known by its address
}

func newStockFilter(options StockOptions) stockFilter {
	f := stockFilter{noMappings: options.Config.MmapDisable, ownBlocks: map[uint64]bool{}}
	if options.SampleHere {
		f.sampleInterval = uint64(options.Config.SampleInterval)
	}
	if options.Release == configs.Release41 && options.Config.FilterSize > 1 {
		f.doubter = newDoubter()
	}
	return f
}

func (f *stockFilter) pass(ev *event.Event) {
	isMapping := ev.Kind == event.Mmap || ev.Kind == event.MmapFile
	if f.isClientsOwn(ev) || isMapping && f.noMappings || f.isPassedOver(ev) {
		return
	}
	if f.doubter != nil {
		f.doubter.observe(ev)
	}
	f.handle(ev)
}

func (f *stockFilter) isClientsOwn(ev *event.Event) bool {
	if ev.Kind == event.ThreadName {
		if string(ev.Text) == clientThread {
			f.ownThread = ev.TID
		} else if ev.TID == f.ownThread { // the number has gone to another thread
			f.ownThread = 0
		}
	}
	isOwnThread := f.ownThread != 0 && ev.TID == f.ownThread
	if !isOwnThread && len(f.ownBlocks) == 0 {
		return false
	}
	switch ev.Kind {
	case event.ThreadName:
		return isOwnThread
	case event.Malloc:
		if isOwnThread && len(f.ownBlocks) < maxOwnBlocks {
			f.ownBlocks[ev.Addr] = true
			return true
		}
		delete(f.ownBlocks, ev.Addr)
	case event.Free:
		wasOwn := f.ownBlocks[ev.Addr]
		delete(f.ownBlocks, ev.Addr)
		return wasOwn
	}
	return false
}

// isPassedOver samples as the client would: a small block is taken if it holds one of the
// bytes that come up at random, an interval apart on average.
func (f *stockFilter) isPassedOver(ev *event.Event) bool {
	isSampled := f.sampleInterval > 1 && (ev.Kind == event.Malloc || ev.Kind == event.Mmap)
	if !isSampled || ev.Size >= f.sampleInterval {
		return false
	}
	return rand.ExpFloat64()*float64(f.sampleInterval) >= float64(ev.Size)
}
