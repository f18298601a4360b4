package profile

import (
	"testing"
	"time"

	"pgregory.net/rapid"
)

// addChild adds a process that holds bytes from one second to another, and leaks a tenth of them.
func addChild(p *Profile, from, to time.Duration, function string, bytes int64) {
	counters := Counters{Allocations: 2, AllocatedBytes: bytes, PeakBytes: bytes, LeakedAllocations: 1, LeakedBytes: bytes / 10}
	process := &Process{Name: "worker", Started: from * time.Second, Ended: true}
	process.Totals[Heap] = counters
	site := p.Site(SiteKey{Process: p.AddProcess(process), Node: p.Node(0, p.Frame(Frame{Function: function}))})
	p.Sites[site].Counters = counters
	process.Timeline = []Moment{{Time: to * time.Second, Live: [Ledgers]int64{bytes / 10}, Highest: [Ledgers]int64{bytes}, Changes: []Change{{site, bytes / 10}}}}
	process.Timeline[0].Spikes[Heap] = &Spike{Height: bytes - bytes/10, Sites: []Change{{site, bytes - bytes/10}}}
}

func TestFoldingKeepsTotalsAndThePeak(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		whole, folded := New(), New()
		for i := range time.Duration(rapid.IntRange(2, 300).Draw(t, "children")) {
			length := time.Duration(rapid.IntRange(1, 3).Draw(t, "length"))
			function, bytes := rapid.SampledFrom([]string{"a", "b"}).Draw(t, "function"), rapid.Int64Range(10, 1000).Draw(t, "bytes")
			addChild(whole, 2*i, 2*i+length, function, bytes)
			addChild(folded, 2*i, 2*i+length, function, bytes)
			if i%40 == 39 {
				folded.FoldEnded(func(*Process) bool { return true })
				folded.IndexSites()
			}
		}
		folded.FoldEnded(func(*Process) bool { return true })
		want, got := whole.Totals(Heap), folded.Totals(Heap)
		var ofSites Counters
		for _, site := range folded.Sites {
			ofSites.Add(site.Counters)
		}
		if got != want || ofSites != want || len(folded.Sites) > 2 || len(folded.Processes) != 1 || folded.Processes[0].StandsFor != len(whole.Processes) {
			t.Fatalf("got %+v, and %+v in %d sites; want %+v", got, ofSites, len(folded.Sites), want)
		}
		if moments := len(folded.Processes[0].Timeline); moments > maxMoments {
			t.Fatalf("%d moments", moments)
		}
	})
}
