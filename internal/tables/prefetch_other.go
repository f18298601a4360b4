//go:build !amd64 && !arm64 && !arm

package tables

import "unsafe"

func Prefetch(_, _, _, _ unsafe.Pointer) {}
