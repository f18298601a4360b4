package profile

import (
	"cmp"
	"math/bits"
	"slices"
)

// What is kept of the censuses between a process's first and last.
const mostCensuses, mostSharesOfEach = 32, 2000

// withCensus returns a new list. If that is too long, it lacks the census that is closest to the one before it.
func withCensus(censuses []*Census, added *Census) []*Census {
	if len(added.Shares) > mostSharesOfEach {
		added = new(*added)
		added.Shares = largestShares(added.Shares)
	}
	censuses = append(slices.Clone(censuses), added)
	slices.SortFunc(censuses, func(a, b *Census) int { return cmp.Compare(a.Time, b.Time) })
	if len(censuses) <= mostCensuses {
		return censuses
	}
	closest := 1
	for i := 2; i < len(censuses)-1; i++ {
		if censuses[i].Time-censuses[i-1].Time < censuses[closest].Time-censuses[closest-1].Time {
			closest = i
		}
	}
	return slices.Delete(censuses, closest, closest+1)
}

// largestShares compares only their bit lengths, since sorting a million for each census would be slow.
func largestShares(shares []Share) (kept []Share) {
	magnitude := func(s Share) int { return bits.Len64(uint64(s.Resident + s.Pinned)) }
	var counts [65]int
	for _, share := range shares {
		counts[magnitude(share)]++
	}
	least, room := len(counts)-1, mostSharesOfEach
	for ; least > 0 && counts[least] <= room; least-- {
		room -= counts[least]
	}
	for _, share := range shares {
		if m := magnitude(share); m > least {
			kept = append(kept, share)
		} else if m == least && room > 0 {
			kept, room = append(kept, share), room-1
		}
	}
	return kept
}
