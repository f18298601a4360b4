package leaks

import (
	"fmt"
	"time"

	"nativehook/daemon/internal/holders"
	"nativehook/internal/linux/reach"
)

// A reading is what was taken from a process while it stood still.
type reading struct {
	*reach.Result
	survey *holders.Survey // nil if there is no room to work the holders out
	at     time.Time
}

// An analysis makes findings of a reading. That can take seconds, so it has a goroutine of its own, and the loop drains on.
type analysis struct {
	done    chan struct{}
	found   *findings // these two are set once it is done
	failure error
}

// analyse takes the reading over. The blocks that were never recorded get the site given, or are left out if that is 0.
func analyse(r *reading, siteOfUnrecorded uint32) *analysis {
	a := &analysis{done: make(chan struct{})}
	go func() {
		defer close(a.done)
		defer r.Close()
		defer func() {
			if cause := recover(); cause != nil { // as for lack of memory
				a.failure = fmt.Errorf("it could not be worked out: %v", cause)
			}
		}()
		found := &findings{blocks: r.Blocks, held: r.Classify(), partlyRead: r.PartlyRead, at: r.at}
		if r.survey != nil {
			found.holders = r.survey.Holders()
		}
		for i := range found.blocks {
			if b := &found.blocks[i]; b.Owner == 0 {
				b.Owner = siteOfUnrecorded
			}
		}
		found.dropUnrecorded()
		a.found = found
	}()
	return a
}

func (a *analysis) isDone() bool {
	select {
	case <-a.done:
		return true
	default:
		return false
	}
}
