package trace

import (
	"fmt"
	"maps"
	"slices"

	"google.golang.org/protobuf/encoding/protowire"

	"nativehook/internal/event"
)

// From 6.1 traced memory has messages of its own, and covers resources such as
// descriptors and the objects of a moving collector.

// resourceNames is indexed by TraceType, and statisticsNames by MemoryType less 4.
var (
	resourceNames = []string{
		"FD", "THREAD", "GPU_VK", "GPU_GLES", "GPU_CL", "OTHER", "ARKTS_HEAP", "JS_HEAP", "KMP_HEAP", "RN_HEAP",
		"ASHMEM", "DMA", "SO", "ARK_GLOBAL_HANDLE",
	}
	statisticsNames = []string{
		"FD", "THREAD", "GPU_VK", "GPU_GLES", "GPU_CL", "SO", "ARKTS_HEAP", "JS_HEAP", "KMP_HEAP", "RN_HEAP",
		"ASHMEM", "DMA", "OTHER", "ARK_GLOBAL_HANDLE",
	}
)

// otherResource is also the type of a free whose tag the daemon did not know.
const otherResource = 5

func nameIn(names []string, index uint64) string {
	if index < uint64(len(names)) {
		return names[index]
	}
	return fmt.Sprintf("resource %d", index)
}

// tracedBlocks gives each live block a handle, which stands for its address in the heap.
// The address itself will not do: it can move, be 0, or be the same for two types of resource.
type tracedBlocks struct {
	regions map[uint64]map[tracedKey]uint64 // by address >> regionShift
	handles uint64
}

type tracedKey struct{ resource, addr uint64 }

const regionShift = 16

// put returns the handle that was at that place, or 0.
func (t *tracedBlocks) put(key tracedKey, handle uint64) (replaced uint64) {
	if t.regions == nil {
		t.regions = map[uint64]map[tracedKey]uint64{}
	}
	region := t.regions[key.addr>>regionShift]
	if region == nil {
		region = map[tracedKey]uint64{}
		t.regions[key.addr>>regionShift] = region
	}
	replaced, region[key] = region[key], handle
	return replaced
}

// take removes a block and returns its handle, or 0.
func (t *tracedBlocks) take(key tracedKey) uint64 {
	region := t.regions[key.addr>>regionShift]
	for resource := uint64(0); region != nil && key.resource == otherResource && region[key] == 0 && resource < uint64(len(resourceNames)); resource++ {
		if other := (tracedKey{resource, key.addr}); region[other] != 0 {
			key = other
		}
	}
	handle := region[key]
	delete(region, key)
	if len(region) == 0 {
		delete(t.regions, key.addr>>regionShift)
	}
	return handle
}

// within returns the blocks of a resource that start in a range.
func (t *tracedBlocks) within(start tracedKey, size uint64) (keys []tracedKey) {
	first, count := start.addr>>regionShift, size>>regionShift+2
	var regions []uint64
	if count > uint64(len(t.regions)) {
		regions = slices.Collect(maps.Keys(t.regions))
	} else {
		for i := range count {
			regions = append(regions, first+i)
		}
	}
	for _, region := range regions {
		for key := range t.regions[region] {
			if key.addr-start.addr < size && (key.resource == start.resource || start.resource == otherResource) {
				keys = append(keys, key)
			}
		}
	}
	return keys
}

// addTraced queues what a message about traced memory comes to.
func (f *stockFile) addTraced(ev stockEvent, kind protowire.Number, resource, newAddr uint64) {
	blocks, key := &ev.process.traced, tracedKey{resource, ev.Addr}
	free := func(handle uint64) {
		release := ev
		release.Kind, release.Addr = event.TracedFree, handle
		f.stream.delayed.push(&release)
	}
	switch kind {
	case dataTracedAlloc:
		blocks.handles++
		if replaced := blocks.put(key, blocks.handles); replaced != 0 {
			free(replaced)
		}
		ev.Kind, ev.Addr = event.TracedAlloc, blocks.handles
		if len(ev.Text) == 0 && resource != otherResource {
			ev.Text = []byte(nameIn(resourceNames, resource))
		}
		f.stream.delayed.push(&ev)
	case dataTracedFree:
		free(blocks.take(key))
	case dataTracedMove:
		if handle := blocks.take(key); handle != 0 {
			free(blocks.put(tracedKey{resource, newAddr}, handle))
		}
	case dataTracedFreeRange:
		for _, key := range blocks.within(key, ev.Size) {
			free(blocks.take(key))
		}
	}
}
