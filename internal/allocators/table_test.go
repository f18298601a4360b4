package allocators

import (
	"slices"
	"strings"
	"testing"

	"nativehook/internal/event"
)

func TestEveryEntryPointHasTheArgumentsOfItsRole(t *testing.T) {
	tables := []map[string]event.Shape{companionShapes()}
	tables = append(tables, familyShapes()...)
	for _, shapes := range tables {
		for name, shape := range shapes {
			needsSize := !slices.Contains([]event.Role{event.Release, event.Duplicate, event.DestroyHeap, event.VisitHeap}, shape.Role)
			needsBlock := !slices.Contains([]event.Role{event.Allocate, event.Duplicate, event.VisitHeap}, shape.Role)
			if strings.HasSuffix(name, "realpath") { // which allocates only if it is given no buffer
				needsBlock = true
			}
			if needsSize != (shape.Size != 0) || needsBlock != (shape.Block != 0) || !mayBeEntry([]byte(name)) {
				t.Errorf("%s is %+v", name, shape)
			}
		}
	}
}
