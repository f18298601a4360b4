//go:build !linux

package mapped

func release([]byte) {}

// PreferHugePages does nothing on this system.
func PreferHugePages([]byte) {}
