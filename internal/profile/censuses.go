package profile

import (
	"cmp"
	"slices"
)

// What is kept of the censuses between a process's first and last.
const mostCensuses, mostSharesOfEach = 32, 2000

// withCensus returns a new list. If that is too long, it lacks the census that is closest to the one before it.
func withCensus(censuses []*Census, added *Census) []*Census {
	if len(added.Shares) > mostSharesOfEach {
		added = new(*added)
		largestFirst := slices.SortedFunc(slices.Values(added.Shares), func(a, b Share) int { return cmp.Compare(b.Resident+b.Pinned, a.Resident+a.Pinned) })
		added.Shares = slices.Clone(largestFirst[:mostSharesOfEach])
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
