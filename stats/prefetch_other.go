//go:build !amd64 && !arm64 && !arm

package stats

import "unsafe"

func prefetch(_, _, _, _ unsafe.Pointer) {}
