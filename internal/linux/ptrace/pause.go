package ptrace

import (
	"errors"
	"time"

	"nativehook/internal/linux/deputy"
)

// A State is what a paused thread holds.
type State struct {
	ID        int
	Registers []uint64 // by DWARF number, with the pc last
	Pointer   uint64   // the thread pointer, beside which its thread-locals lie
	Vectors   []byte   // the vector registers, in no stated order; nil in a system call
}

// A Look examines a process while all its threads are stopped. It may ask to look again a moment later.
type Look func(threads []State) (again bool)

// Pause stops every thread of a process for a look, and then lets them run on.
func Pause(pid int, look Look) error {
	return Do(func() error {
		for {
			again, err := pauseOnce(pid, look)
			if !again {
				return err
			}
			time.Sleep(time.Millisecond)
		}
	})
}

func pauseOnce(pid int, look Look) (again bool, err error) {
	threads, err := stopAll(pid)
	if err != nil {
		return false, err
	}
	defer Resume(threads...)
	states := make([]State, len(threads))
	for i, t := range threads {
		states[i] = State{ID: t.ID, Registers: t.Registers(), Pointer: t.Pointer()}
		if !t.InSystemCall() {
			_, states[i].Vectors, _ = t.vectorState() // nil if it was killed
		}
	}
	return look(states), nil
}

var pauseJob = deputy.Job{Name: "pause", Work: pauseAsDeputy}

func init() { pauseJob.ServeIfAsked() }

// PauseByDeputy is Pause with a deputy as the tracer. That is no ancestor of the process, as Yama may demand.
func PauseByDeputy(pid int, look Look) error {
	return pauseJob.Run(func(link *deputy.Link) error {
		var threads []State
		err := link.Ask(pid, &threads)
		for err == nil {
			if len(threads) == 0 {
				return ErrGone
			}
			if again := look(threads); !again {
				return nil
			}
			threads = nil
			err = link.Ask(true, &threads)
		}
		return err
	})
}

// pauseAsDeputy sends the threads of each pause, or none if the process is gone. Hanging up ends the last pause.
func pauseAsDeputy(link *deputy.Link) error {
	var pid int
	if err := link.Receive(&pid); err != nil {
		return err
	}
	err := Pause(pid, func(threads []State) (again bool) {
		_ = link.Ask(threads, &again)
		return again
	})
	if errors.Is(err, ErrGone) {
		return link.Send([]State{})
	}
	return err
}
