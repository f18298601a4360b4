//go:build unix

package terminal

import "os"

func enableControlSequences(*os.File) bool { return true }
