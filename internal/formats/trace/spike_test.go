package trace

import (
	"slices"
	"testing"

	"nativehook/internal/profile"
)

func TestWhoHeldASpikeThatWasNotThePeak(t *testing.T) {
	const earlier, brief = 1, 2
	for name, tc := range map[string]struct {
		block int64
		want  []profile.Change
	}{
		"it began in the interval before, beside many small blocks": {1, []profile.Change{{Site: earlier, Live: 990}, {Site: brief, Live: 10}}},
		"one large block came after the earlier had gone":           {1000, []profile.Change{{Site: brief, Live: 1000}}},
	} {
		g := guess{falls: []profile.Change{{Site: earlier, Live: 990}}, briefly: []profile.Change{{Site: brief, Live: 1000}}, block: tc.block}
		if got := g.holders(1000); !slices.Equal(got, tc.want) {
			t.Errorf("%s: got %v, want %v", name, got, tc.want)
		}
	}
}
