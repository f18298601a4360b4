package stats

import (
	"math"
	"math/bits"
)

// When sampling, counts are kept in 1/256ths: a block just under the interval
// stands for 1.58 blocks, and rounding each one would bias the sum.
const countFractionBits = 8

// SizeClass rounds a size up as jemalloc does: to 8, to a multiple of 16 up to
// 128, and from there to one of four steps for each doubling.
func SizeClass(size uint64) uint64 {
	if size <= 8 {
		return (size + 7) &^ 7
	}
	step := uint64(1) << max(4, bits.Len64(size-1)-3)
	return max(size, (size+step-1)&^(step-1))
}

// SampleWeight returns how many blocks of this size one sampled block stands for.
// Clients report every block of at least the interval.
func SampleWeight(size, interval uint64) float64 {
	if interval <= 1 || size >= interval {
		return 1
	}
	return -1 / math.Expm1(-float64(max(size, 1))/float64(interval))
}

// counted returns the bytes that a block of this size takes up in the totals.
func (h *Heap) counted(kind Type, size uint64) uint64 {
	if kind == Malloc && h.options.SizeClasses {
		return SizeClass(size)
	}
	return size
}

// charge depends only on type and size, so a free takes away just what was added.
func (h *Heap) charge(kind Type, size uint64) charge {
	if !h.sampled {
		return charge{1, h.counted(kind, size)}
	}
	w := charge{1 << countFractionBits, h.counted(kind, size)}
	if size < h.options.SampleInterval && (kind == Malloc || kind == Mmap && h.options.SampledMappings) {
		weight := SampleWeight(size, h.options.SampleInterval)
		w = charge{uint64(weight*float64(w.count) + 0.5), uint64(weight*float64(w.bytes) + 0.5)}
	}
	return w
}

func (h *Heap) wholeCount(count uint64) uint64 {
	if h.sampled {
		return (count + 1<<(countFractionBits-1)) >> countFractionBits
	}
	return count
}

func (h *Heap) whole(c Counters) Counters {
	c.Allocations = h.wholeCount(c.Allocations)
	c.LiveAllocations = h.wholeCount(c.LiveAllocations)
	c.Temporaries = h.wholeCount(c.Temporaries)
	return c
}
