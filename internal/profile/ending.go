package profile

import "fmt"

// An Ending says how a process ended.
type Ending struct {
	How         string `json:"how"` // exit, signal, exec, stop or unknown
	Status      *int32 `json:"status,omitempty"`
	Signal      string `json:"signal,omitempty"`
	OutOfMemory bool   `json:"out_of_memory,omitempty"`
}

// Trouble completes a sentence about a process that did not end well. It is "" for any other.
func (e Ending) Trouble() string {
	switch {
	case e.OutOfMemory:
		return "was killed for lack of memory (" + e.Signal + ")"
	case e.How == "signal":
		return "was ended by " + e.Signal
	case e.Status != nil && *e.Status != 0:
		return fmt.Sprintf("exited with status %d", *e.Status)
	}
	return ""
}
