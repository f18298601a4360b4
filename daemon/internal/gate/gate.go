// Package gate limits how many goroutines work for recorded processes at one time.
//
// Go starts an operating system thread for each goroutine that the kernel holds in a system call,
// and never ends it. The kernel can hold them all at once: for example, every open waits while our
// table of descriptors grows. We would be left with a thread for each process, and those count
// against the same limit as the program's own processes. A goroutine that waits at a gate needs none.
package gate

import (
	"runtime"
	"time"
)

const (
	// sparePlaces keep the processors busy while a few goroutines wait for the kernel.
	sparePlaces = 2
	// longestStay is how long a goroutine holds its place. One that stays longer works on
	// uncounted, so that a slow leak check or a hung file does not keep the others out.
	longestStay = 100 * time.Millisecond
)

// A Gate lets a few goroutines in at a time, in the order in which they came.
type Gate struct {
	places chan struct{} // has an element for each place that is taken
}

// New returns a gate with a few more places than there are processors.
func New() *Gate {
	return &Gate{places: make(chan struct{}, runtime.GOMAXPROCS(0)+sparePlaces)}
}

// A Pass takes one goroutine through a gate, any number of times.
type Pass struct {
	gate *Gate
	stay *time.Timer // runs while the pass holds a place
}

// Enter waits for a place.
func (g *Gate) Enter() *Pass {
	g.takePlace()
	return &Pass{gate: g, stay: time.AfterFunc(longestStay, g.freePlace)}
}

// Leave gives the place back, unless the pass holds none.
func (p *Pass) Leave() {
	if p.stay.Stop() {
		p.gate.freePlace()
	}
}

// Reenter waits for a place again. Call it only after Leave.
func (p *Pass) Reenter() {
	p.gate.takePlace()
	p.stay.Reset(longestStay)
}

func (g *Gate) takePlace() { g.places <- struct{}{} }
func (g *Gate) freePlace() { <-g.places }
