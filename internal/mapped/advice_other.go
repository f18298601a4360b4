//go:build !linux

package mapped

func release([]byte) {}

// preferHugePages does nothing on this system.
func preferHugePages([]byte) {}
