//go:build amd64 || arm64 || arm

package tables

import "unsafe"

// Prefetch starts to load memory without waiting for it, which Go has no way to say.
//
//go:noescape
func Prefetch(a, b, c, d unsafe.Pointer)
