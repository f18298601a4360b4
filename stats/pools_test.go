package stats

import (
	"testing"

	"nativehook/internal/event"
)

func TestAnInnerPoolsFirstObjectHasItsPagesAddress(t *testing.T) {
	page := ev{Kind: event.TracedAlloc, TID: 1, Addr: 0x1000, Size: 4096, Text: []byte("pages")}
	object := ev{Kind: event.TracedAlloc, TID: 1, Addr: 0x1000, Size: 24, Text: []byte("objects")}
	release := func(pool string) ev { return ev{Kind: event.TracedFree, TID: 1, Addr: 0x1000, Text: []byte(pool)} }
	for name, tc := range map[string]struct {
		events []ev
		live   uint64
	}{
		"both are live":                    {[]ev{page, object}, 4120},
		"the object goes alone":            {[]ev{page, object, release("objects")}, 4096},
		"with no tag, the innermost goes":  {[]ev{page, object, release("")}, 4096},
		"the page takes the object along":  {[]ev{page, object, release("pages")}, 0},
		"a pool reuses its own address":    {[]ev{page, object, object}, 4120},
		"the object comes and goes, twice": {[]ev{page, object, release("objects"), object, release("objects"), release("pages")}, 0},
	} {
		if totals, _ := replay(t, Options{}, tc.events).Totals(Traced); totals.LiveBytes != tc.live {
			t.Errorf("%s: %d bytes are live, want %d", name, totals.LiveBytes, tc.live)
		}
	}
}
