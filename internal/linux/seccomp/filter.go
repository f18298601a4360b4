package seccomp

import (
	"encoding/binary"
	"runtime"

	"golang.org/x/net/bpf"
	"golang.org/x/sys/unix"
)

// A Call is a system call with typical arguments.
type Call struct {
	Name   string
	Number uint32
	Args   [6]uint64
}

var auditArch = map[string]uint32{"amd64": unix.AUDIT_ARCH_X86_64, "arm64": unix.AUDIT_ARCH_AARCH64, "arm": unix.AUDIT_ARCH_ARM}

// Allows reports whether a filter lets a call through.
func Allows(filter []unix.SockFilter, call Call) (bool, error) {
	raw := make([]bpf.RawInstruction, len(filter))
	for i, in := range filter {
		raw[i] = bpf.RawInstruction{Op: in.Code, Jt: in.Jt, Jf: in.Jf, K: in.K}
	}
	program, _ := bpf.Disassemble(raw) // NewVM refuses what is not understood
	machine, err := bpf.NewVM(program)
	if err != nil {
		return false, err
	}

	// This is struct seccomp_data. The machine is made for packets, so it reads each word as big-endian.
	words := []uint32{call.Number, auditArch[runtime.GOARCH], 0, 0}
	for _, arg := range call.Args {
		words = append(words, uint32(arg), uint32(arg>>32))
	}
	data, _ := binary.Append(nil, binary.BigEndian, words)
	result, err := machine.Run(data)
	action := uint32(result) & unix.SECCOMP_RET_ACTION_FULL
	return action == unix.SECCOMP_RET_ALLOW || action == unix.SECCOMP_RET_LOG, err
}
