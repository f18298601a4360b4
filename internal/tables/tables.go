// Package tables holds the large arrays that every event passes through.
//
// Their elements must hold no pointers. On Linux they live outside Go's heap, where they grow
// without being copied, cost nothing until they are touched, and leave no garbage.
package tables

import "unsafe"

// HugePage is the size from which a table is asked to lie on huge pages.
const HugePage = 2 << 20

// Golden spreads a key over the top bits of a word.
const Golden = 0x9e3779b97f4a7c15

// Bytes returns how much memory a table has room for.
func Bytes[T any](table []T) uint64 { return uint64(cap(table)) * uint64(unsafe.Sizeof(table[0])) }

// Append adds a value to a table from New.
func Append[T any](table []T, value T) []T {
	if len(table) == cap(table) {
		table = withCapacity(table, 2*len(table))
	}
	return append(table, value)
}

// Lengthen returns a table from New with at least this length. What is added is zero.
func Lengthen[T any](table []T, length int) []T {
	if length > cap(table) {
		table = withCapacity(table, max(length, 2*cap(table)))
	}
	return table[:max(length, len(table))]
}
