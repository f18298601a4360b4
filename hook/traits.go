package hook

import "nativehook/internal/event"

// Traits implements Client.
func (n *Native) Traits() event.Traits {
	return event.Traits{
		OwnCode:          n.OwnCode,
		CopiesAtCall:     true,
		SendsMaps:        true,
		IsHeldUp:         func() bool { return n.hole.open },
		HasEarlierBlocks: func() bool { return n.header.hasOlderBlocks.Load()&blocksFromBefore != 0 },
		Walker:           n,
		Scanned:          n,
		Detourer:         n,
		SendRunsTo:       func(handle func(*event.Run)) { n.HandleRun = handle },
	}
}

// Traits implements Client.
func (s *Stock) Traits() event.Traits {
	return event.Traits{SkippedFrames: 2} // the hook, and the function that copies the stack
}
