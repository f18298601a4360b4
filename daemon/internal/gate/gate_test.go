package gate

import (
	"slices"
	"sync"
	"testing"
	"testing/synctest"
	"time"
)

// entryTimes sends goroutines to a gate with two places, one after another. It returns when each got in, on a fake clock.
func entryTimes(t *testing.T, goroutines int, work func(*Pass)) (entered []time.Duration) {
	synctest.Test(t, func(t *testing.T) {
		gate := &Gate{places: make(chan struct{}, 2)}
		entered = make([]time.Duration, goroutines)
		began := time.Now()
		var all sync.WaitGroup
		for i := range goroutines {
			all.Go(func() {
				pass := gate.Enter()
				defer pass.Leave()
				entered[i] = time.Since(began)
				work(pass)
			})
			synctest.Wait()
		}
		all.Wait()
		if taken := len(gate.places); taken != 0 {
			t.Errorf("%d places are still taken", taken)
		}
	})
	return entered
}

func TestGoroutinesEnterAFewAtATimeAndInOrder(t *testing.T) {
	const ms = time.Millisecond
	for name, tc := range map[string]struct {
		work func(*Pass)
		want []time.Duration
	}{
		"each waits for a place": {
			func(*Pass) { time.Sleep(10 * ms) },
			[]time.Duration{0, 0, 10 * ms, 10 * ms, 20 * ms},
		},
		"one that hangs loses its place": {
			func(*Pass) { time.Sleep(time.Hour) },
			[]time.Duration{0, 0, longestStay, longestStay, 2 * longestStay},
		},
		"one that hangs after coming back loses it too": {
			func(p *Pass) { p.Leave(); p.Reenter(); time.Sleep(time.Hour) },
			[]time.Duration{0, 0, longestStay, longestStay},
		},
		"one that sleeps outside holds none": {
			func(p *Pass) { p.Leave(); time.Sleep(time.Hour); p.Reenter() },
			[]time.Duration{0, 0, 0, 0, 0},
		},
		"one that comes straight back goes to the end of the line": {
			func(p *Pass) { time.Sleep(10 * ms); p.Leave(); p.Reenter(); time.Sleep(50 * ms) },
			[]time.Duration{0, 0, 10 * ms, 10 * ms, 20 * ms},
		},
		"leaving twice frees one place": {
			func(p *Pass) { time.Sleep(10 * ms); p.Leave() },
			[]time.Duration{0, 0, 10 * ms, 10 * ms, 20 * ms},
		},
	} {
		if got := entryTimes(t, len(tc.want), tc.work); !slices.Equal(got, tc.want) {
			t.Errorf("%s: they entered at %v, want %v", name, got, tc.want)
		}
	}
}
