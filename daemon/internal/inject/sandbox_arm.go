package inject

import (
	"errors"

	"nativehook/internal/linux/ptrace"
)

func checkSandbox(*ptrace.Thread) error { return errors.ErrUnsupported }
