//go:build amd64 || arm64 || arm

package stats

import "unsafe"

// prefetch starts to load memory without waiting for it, which Go has no way to say.
//
//go:noescape
func prefetch(a, b, c, d unsafe.Pointer)
