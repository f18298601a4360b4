//go:build !amd64 && !arm64 && !arm

package stats

func prefetch(_, _, _, _ *slot) {}
