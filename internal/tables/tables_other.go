//go:build !linux

package tables

// Elsewhere traces are only read, and Go's heap serves.

func withCapacity[T any](table []T, capacity int) []T {
	return append(make([]T, 0, capacity), table...)
}

// New returns a table of zeros.
func New[T any](length int) []T { return make([]T, length) }

// Release does nothing.
func Release[T any]([]T) {}

// Discard lets go of a table.
func Discard[T any](table *[]T) { *table = nil }
