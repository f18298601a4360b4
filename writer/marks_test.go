package writer

import (
	"slices"
	"testing"

	"nativehook/stats"
)

func TestOnlyChangedSurvivorsAreWritten(t *testing.T) {
	row := func(site stats.SiteID, afterMark uint32, blocks uint64) stats.Survivor {
		return stats.Survivor{Site: site, AfterMark: afterMark, Allocations: blocks, Bytes: 10 * blocks}
	}
	before := []stats.Survivor{row(1, 1, 5), row(2, 1, 5), row(2, 2, 5), row(4, 1, 5)}
	now := []stats.Survivor{row(1, 1, 5), row(2, 2, 3), row(3, 2, 1)}
	want := []stats.Survivor{row(2, 1, 0), row(2, 2, 3), row(3, 2, 1), row(4, 1, 0)}
	if got := changedSurvivors(before, now); !slices.Equal(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
}
