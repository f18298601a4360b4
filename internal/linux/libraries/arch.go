package libraries

import "debug/elf"

// GoArch returns Go's name for the machine that a binary is built for, or "" if we cannot record it.
func GoArch(machine elf.Machine) string {
	switch machine {
	case elf.EM_X86_64:
		return "amd64"
	case elf.EM_AARCH64:
		return "arm64"
	case elf.EM_ARM:
		return "arm"
	}
	return ""
}
