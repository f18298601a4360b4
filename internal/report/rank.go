package report

import (
	"cmp"
	"slices"

	"nativehook/internal/profile"
)

// topSites orders sites by a measure, and keeps the first limit of them unless that is 0.
func (r *Report) topSites(sites []uint32, by measure, limit int) []uint32 {
	return top(sites, limit, func(id uint32) *profile.Counters { return &r.Sites[id].Counters }, by)
}

// A rank is an item's place in an order.
type rank struct {
	tier           int // see tierOf
	size, tieBreak int64
	index          int
}

func compareRanks(a, b rank) int {
	return cmp.Or(a.tier-b.tier, cmp.Compare(b.size, a.size), cmp.Compare(b.tieBreak, a.tieBreak), a.index-b.index)
}

// tierOf puts growth that stayed before growth that was freed by the end, and both before none.
func tierOf(c *profile.Counters, by measure) int {
	switch {
	case by.name != byGrowth.name:
		return 0
	case c.GrowthBytes == 0:
		return 2
	case c.GrowthWasFreed():
		return 1
	}
	return 0
}

// top ranks by the size of a measure, so that in a comparison a fall stands beside an equal rise.
func top[T any](items []T, limit int, counters func(T) *profile.Counters, by measure) []T {
	if limit == 0 || limit > len(items) {
		limit = len(items)
	}
	var best []rank
	var floor *rank // the last that was kept when best was cut back
	for i, item := range items {
		c := counters(item)
		value := by.value(c)
		place := rank{tierOf(c, by), max(value, -value), c.AllocatedBytes + c.Period, i}
		if floor == nil || compareRanks(place, *floor) < 0 {
			best = append(best, place)
		}
		if len(best) > 2*limit+64 {
			slices.SortFunc(best, compareRanks)
			best, floor = best[:limit], new(best[limit-1])
		}
	}
	slices.SortFunc(best, compareRanks)
	result := make([]T, limit)
	for i := range result {
		result[i] = items[best[i].index]
	}
	return result
}
