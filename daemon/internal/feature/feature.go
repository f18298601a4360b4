// Package feature is the contract between the loop and what it does besides counting.
//
// A feature is a type that owns its state. It sees the Parts and never the loop, which calls it
// on its one goroutine, in the order in which the handshake listed the features.
package feature

import (
	"nativehook/daemon/internal/subject"
	"nativehook/internal/event"
	"nativehook/internal/frames"
	"nativehook/stats"
	"nativehook/writer"
)

// Parts are what a feature may look at.
type Parts struct {
	Subject *subject.Subject
	Heap    *stats.Heap
	Frames  *frames.Resolver
}

// A Feature is told of each step of a recording.
type Feature interface {
	// Observe hears of each event but a plain malloc or free, once that has been counted.
	Observe(*event.Event)
	// Act is called between two drains.
	Act()
	// Stop says that the recording is about to be stopped. The client still logs.
	Stop()
	// Concluded reports that the feature has judged the heap as it is now, so that no more may be counted.
	Concluded() bool
	// Finish is called after the last drain.
	Finish()
	// Describe adds the feature's state to an interval. It changes nothing, since the interval may be only a preview.
	Describe(*writer.Status)
	// Written says that an interval is in the file.
	Written(*writer.Status)
}

// Idle does nothing at each step. A feature embeds it, and replaces the steps that it needs.
type Idle struct{}

func (Idle) Observe(*event.Event)    {}
func (Idle) Act()                    {}
func (Idle) Stop()                   {}
func (Idle) Concluded() bool         { return false }
func (Idle) Finish()                 {}
func (Idle) Describe(*writer.Status) {}
func (Idle) Written(*writer.Status)  {}
