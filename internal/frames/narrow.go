package frames

import (
	"slices"
	"strings"

	"nativehook/internal/formats/pb"
	"nativehook/internal/linux/libraries"
	"nativehook/internal/stacks"
	"nativehook/unwind"
)

// A narrower applies target_so_name and response_library_mode, once for each stack.
type narrower struct {
	table         *Table
	targetLibrary string // only calls from within a library whose path holds this are wanted
	oneFrame      bool   // a stack is cut to the frame that answers for it
	results       map[stacks.ID]narrowed
}

type narrowed struct {
	stack  stacks.ID
	wanted bool
}

// newNarrower returns nil if the config asks for neither.
func newNarrower(table *Table, config *pb.NativeHookConfig) *narrower {
	if !narrows(config) {
		return nil
	}
	return &narrower{table, config.TargetSoName, config.ResponseLibraryMode, map[stacks.ID]narrowed{}}
}

func narrows(config *pb.NativeHookConfig) bool {
	return config.TargetSoName != "" || config.ResponseLibraryMode
}

func (n *narrower) narrow(stack stacks.ID) (stacks.ID, bool) {
	result, known := n.results[stack]
	if !known {
		result = n.decide(stack)
		n.results[stack] = result
	}
	return result.stack, result.wanted
}

func (n *narrower) decide(stack stacks.ID) narrowed {
	ids, _ := n.table.Stacks.Frames(stack, nil)
	inTarget := func(id uint32) bool { return strings.Contains(n.table.libraryOf(id), n.targetLibrary) }
	if n.targetLibrary != "" && !slices.ContainsFunc(ids, inTarget) {
		return narrowed{wanted: false}
	}
	if n.oneFrame && len(ids) > 0 {
		stack = n.table.Stacks.Intern(stacks.ID(unwind.Complete), []uint32{n.answeringFrame(ids)})
	}
	return narrowed{stack: stack, wanted: true}
}

// answeringFrame chooses as the stock client does: the first frame outside the standard libraries, or else the fifth.
func (n *narrower) answeringFrame(ids []uint32) uint32 {
	candidates := ids[:min(len(ids), 5)]
	for _, id := range candidates {
		if !libraries.IsStandard(n.table.libraryOf(id)) {
			return id
		}
	}
	return candidates[len(candidates)-1]
}
