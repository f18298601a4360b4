//go:build amd64 || arm64 || arm

package stats

// prefetch starts to load slots without waiting for them, which Go has no way to say.
//
//go:noescape
func prefetch(a, b, c, d *slot)
