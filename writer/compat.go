package writer

import "nativehook/internal/frames"

// These names were released in this package, and stay for the programs that use them.

// A Module is one executable mapping of a file.
type Module = frames.Module

// A Frame is a place in the code.
type Frame = frames.Frame

// ExpandedRoot is added to the root of a stack that was completed from an earlier one.
const ExpandedRoot = frames.ExpandedRoot
