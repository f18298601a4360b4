package snapshot

import (
	"bufio"
	"cmp"
	"fmt"
	"io"
	"path/filepath"
	"strings"

	"nativehook/internal/text/names"
	"nativehook/internal/text/printable"
	"nativehook/unwind"
)

// A Stack is the result of `nativehook unwind`, in the form of its JSON.
type Stack struct {
	End            string  `json:"end"`
	ErrorCode      uint8   `json:"error_code"`
	ErrorAddress   Hex     `json:"error_address"`
	StackStart     Hex     `json:"stack_start"`
	StackEnd       Hex     `json:"stack_end"`
	UsedTimeNS     int64   `json:"used_time_ns"`
	MissingJITInfo bool    `json:"missing_jit_info"`
	Frames         []Frame `json:"frames"`
}

// A Frame is one function of a Stack.
type Frame struct {
	PC       Hex    `json:"pc"`
	SP       Hex    `json:"sp"`
	Function string `json:"function"`
	Module   string `json:"module"`
	Address  Hex    `json:"address"`
	Signal   bool   `json:"signal_frame,omitempty"`
}

// Unwind walks and names the stack.
func (s *Snapshot) Unwind(maxFrames int) Stack {
	frames, result := s.Space.Unwind(s.Regs, s.Stack, unwind.Options{MaxFrames: maxFrames, Timed: true}, nil)
	stack := Stack{
		End: result.End.String(), ErrorCode: uint8(result.End), ErrorAddress: Hex(result.Address),
		StackStart: Hex(result.StackStart), StackEnd: Hex(result.StackEnd),
		UsedTimeNS: result.Time.Nanoseconds(), MissingJITInfo: result.MissingJITInfo, Frames: []Frame{},
	}
	for _, frame := range frames {
		stack.Frames = append(stack.Frames, s.name(frame))
	}
	return stack
}

func (s *Snapshot) name(frame unwind.Frame) Frame {
	named := Frame{PC: Hex(frame.PC), SP: Hex(frame.SP), Address: Hex(frame.PC), Signal: frame.Signal}
	location, ok := s.Space.Locate(frame.Site())
	if !ok {
		return named
	}
	named.Module = location.Path
	named.Address = Hex(location.Address + frame.PC - frame.Site())
	if location.File != nil {
		if _, library, ok := strings.Cut(filepath.Base(location.File.Name()), filepath.Base(location.Path)+"!"); ok {
			named.Module += "!" + library
		}
		symbol, _ := location.File.Symbol(location.Address)
		named.Function = names.Demangle(symbol.Name)
	}
	return named
}

// WriteText prints a line for each frame, and then why the stack ended.
func (s Stack) WriteText(out io.Writer) error {
	w := bufio.NewWriter(out)
	module := ""
	for i, frame := range s.Frames {
		module = printable.Line(cmp.Or(frame.Module, "[anonymous]"))
		fmt.Fprintf(w, "#%-3d %#x  ", i, uint64(frame.PC))
		if frame.Function != "" {
			fmt.Fprint(w, printable.Line(frame.Function), "  ")
		}
		fmt.Fprintf(w, "%s+%#x", module, uint64(frame.Address))
		if frame.Signal {
			fmt.Fprint(w, "  (signal frame)")
		}
		fmt.Fprintln(w)
	}
	switch end := unwind.End(s.ErrorCode); {
	case end == unwind.Complete:
		fmt.Fprintln(w, "The stack is complete.")
	case len(s.Frames) == 0:
		fmt.Fprintf(w, "There is no stack: %s.\n", end.Reason())
	case s.ErrorAddress != 0:
		fmt.Fprintf(w, "The stack ended in %s: %s (at %#x).\n", filepath.Base(module), end.Reason(), uint64(s.ErrorAddress))
	default:
		fmt.Fprintf(w, "The stack ended in %s: %s.\n", filepath.Base(module), end.Reason())
	}
	return w.Flush()
}
