package record

import (
	"errors"

	"nativehook/hook"
)

var (
	errTooLarge = errors.New("too large to record")
	errPanic    = errors.New("nativehook failed")
)

const brokeProtocol = "it broke the protocol"

// explain words an error that ends one process's recording: as a reason in the trace, and as what becomes of the process.
func explain(err error) (reason, outcome string) {
	const runsOn = "runs on unrecorded"
	switch {
	case errors.Is(err, hook.ErrNoRoom):
		return "a limit left no room for the client", runsOn
	case errors.Is(err, hook.ErrUnhooked):
		return "its hook was stopped", runsOn
	case errors.Is(err, errTooLarge):
		return "it passed max_memory", runsOn
	case errors.Is(err, errPanic):
		return "nativehook failed", runsOn
	}
	return brokeProtocol, "broke the protocol, so its recording ends early"
}
