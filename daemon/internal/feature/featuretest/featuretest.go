// Package featuretest gives a feature's tests what the loop would give the feature.
package featuretest

import (
	"testing"
	"time"

	"nativehook/configs"
	"nativehook/daemon/internal/access"
	"nativehook/daemon/internal/feature"
	"nativehook/daemon/internal/subject"
	"nativehook/internal/formats/pb"
	"nativehook/stats"
	"nativehook/unwind"
	"nativehook/writer"
)

// A Connection stands in for a client's.
type Connection struct {
	HasEnded   bool
	LostEvents uint64
}

func (c *Connection) Ended() bool  { return c.HasEnded }
func (c *Connection) Lost() uint64 { return c.LostEvents }

// Parts returns those of a launched process that has logged nothing. They have no Frames.
func Parts(t *testing.T, pid int, connection *Connection) feature.Parts {
	heap := stats.NewHeap(stats.Options{})
	t.Cleanup(heap.Close)
	facts := subject.Facts{
		Process:      access.Process{PID: pid},
		Arch:         unwind.AMD64,
		Info:         subject.Describe(pid, pb.NativeClient, "launch"),
		Config:       configs.FromProto(new(pb.NativeHookConfig)),
		SessionBegan: time.Now(),
		Warn:         func(string) {},
	}
	return feature.Parts{Subject: subject.New(facts, connection), Heap: heap}
}

// Status returns what some parts would add to an interval.
func Status(isLast bool, parts ...interface{ Describe(*writer.Status) }) *writer.Status {
	status := &writer.Status{Last: isLast}
	for _, part := range parts {
		part.Describe(status)
	}
	return status
}
