package record

import (
	"fmt"

	"nativehook/daemon/internal/feature"
	"nativehook/internal/text/bytesize"
)

// checkMemory returns an error once the process's tables have passed their bound.
func checkMemory(parts feature.Parts) error {
	const frameBytes = 200 // with its entries in the tables of its module and of the writer
	limit := parts.Subject.MemoryLimit()
	code := parts.Frames.Table()
	if parts.Heap.MemoryBytes()+code.Stacks.MemoryBytes()+uint64(len(code.Frames))*frameBytes <= limit {
		return nil
	}
	return fmt.Errorf("it is %w: its stacks and blocks take more than %s of our memory; raise max_memory, or use --sample",
		errTooLarge, bytesize.Format(limit))
}
