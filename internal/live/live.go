// Package live serves a running recording over HTTP, and is the client of such a server.
//
// An answer is an ordinary report. It is read from the recording's own files, together with a preview
// of the interval that has not ended yet, which each process's loop makes on request. So it agrees with
// what is later read from those files, and nothing is done while nobody asks. The loop is held
// up only for the preview; all that a slow reader can hold is a finished answer.
package live

import (
	"context"
	"errors"
	"net/url"
	"time"

	"nativehook/internal/formats/pb"
	"nativehook/internal/report"
)

// TokenVariable is the environment variable that sets the token.
const TokenVariable = "NATIVEHOOK_TOKEN"

// Patience is how long a request may wait for a recording, and a reader may take over an answer.
const Patience = 30 * time.Second

// The errors that are the caller's.
var (
	ErrNoProcess = errors.New("no such process is being recorded into an .htrace file")
	ErrRefused   = errors.New("refused")
)

// A Question says what is needed of the recordings.
type Question struct {
	PID       int  // 0 for all
	Survivors bool // which marks the live blocks came after
}

// Recordings are what a server watches. Any goroutine may call them.
type Recordings interface {
	// Look returns the files, and the previews that bring them up to every event that was logged before the call.
	Look(ctx context.Context, question Question) (paths []string, previews []*pb.Preview, err error)
	// Mark sets a mark in a process, or in all if pid is 0. It returns the name that each session gave it.
	Mark(ctx context.Context, pid int, name string) ([]string, error)
}

// A View says what a report is of.
type View struct {
	InUse     bool // leave out what processes held that have ended
	Survivors bool // as in a Question
	Final     bool // the files are whole, and are those of the last look if no process is left
}

// A Reporter makes a report, given options of the report command as parameters. It is called by one goroutine at a time.
type Reporter func(ctx context.Context, parameters url.Values, view View) (r *report.Report, paths []string, err error)
