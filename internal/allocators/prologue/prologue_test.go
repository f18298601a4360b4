package prologue

import (
	"debug/elf"
	"encoding/hex"
	"strings"
	"testing"
)

const (
	functionAt   = 0x20000
	trampolineAt = 0x10000 // its moved instructions begin at 0x10010
)

func fromHex(t *testing.T, text string) []byte {
	t.Helper()
	code, err := hex.DecodeString(strings.ReplaceAll(text, " ", ""))
	if err != nil {
		t.Fatal(err)
	}
	return code
}

// Bytes after a bar follow the function. A want that is not hex is part of an error.
func TestPatch(t *testing.T) {
	for name, tc := range map[string]struct {
		machine    elf.Machine
		code, want string
	}{
		"push, mov and sub":         {elf.EM_X86_64, "55 4889e5 4883ec10 c3", "55 4889e5 4883ec10 e9ebff0000"},
		"endbr64 stays":             {elf.EM_X86_64, "f30f1efa b801000000 c3", "b801000000 e9efff0000"},
		"a load relative to rip":    {elf.EM_X86_64, "488b0500010000 c3", "488b05f0000100 e9ebff0000"},
		"a short branch grows":      {elf.EM_X86_64, "4885ff 7410 c3", "4885ff 0f84fcff0000 e9e7ff0000"},
		"a call returns to its own": {elf.EM_X86_64, "53 e800100000 5b c3", "53 6806000200 c744240400000000 e9e30f0100"},
		"padding makes room":        {elf.EM_X86_64, "c3 | 0f1f4000", "c3"},
		"no room":                   {elf.EM_X86_64, "31c0 c3", "too few instructions"},
		"a loop at the start":       {elf.EM_X86_64, "31c0 ffc0 83f803 75f9 c3", "jumps back"},
		"a loop past unknown code":  {elf.EM_X86_64, "31c0 ffc0 90 c5f877 75f8 c3", "jumps back"},
		"an indirect call":          {elf.EM_X86_64, "50 ffd7 58 c3", "cannot be moved"},
		"a vector instruction":      {elf.EM_X86_64, "c5f877 9090 c3", "not known"},
		"stp":                       {elf.EM_AARCH64, "fd7bbfa9 c0035fd6", "fd7bbfa9 fc3f0014"},
		"cbz":                       {elf.EM_AARCH64, "800000b4 c0035fd6", "400000b4 fc3f0014 fe3f0014"},
		"adrp":                      {elf.EM_AARCH64, "030000b0 c0035fd6", "030082d2 4300a0f2 0300c0f2 0300e0f2 f93f0014"},
		"bl":                        {elf.EM_AARCH64, "10000094 c0035fd6", "cannot be moved"},
		"a loop to the first word":  {elf.EM_AARCH64, "000400d1 e0ffffb5 c0035fd6", "jumps back"},
	} {
		own, spare, _ := strings.Cut(tc.code, "|")
		f := Function{functionAt, len(fromHex(t, own)), fromHex(t, own+spare)}
		patch, err := Patch(tc.machine, f, trampolineAt)
		if err != nil {
			if !strings.Contains(err.Error(), tc.want) {
				t.Errorf("%s: %v, want %s", name, err, tc.want)
			}
			continue
		}
		if got := hex.EncodeToString(patch.Code[16:]); got != strings.ReplaceAll(tc.want, " ", "") {
			t.Errorf("%s: the moved code is %s, want %s", name, got, tc.want)
		}
	}
}

// A patch stays inside the function's own bytes and the client's buffers.
func FuzzPatch(f *testing.F) {
	f.Add([]byte{0x55, 0x48, 0x89, 0xe5, 0x74, 0x02, 0xe8, 1, 2, 3, 4, 0xc3}, uint8(12))
	f.Add([]byte{0x80, 0, 0, 0xb4, 0xc0, 0x03, 0x5f, 0xd6}, uint8(8))
	f.Fuzz(func(t *testing.T, code []byte, size uint8) {
		for _, machine := range []elf.Machine{elf.EM_X86_64, elf.EM_AARCH64} {
			p, err := Patch(machine, Function{functionAt, int(size), code}, trampolineAt)
			fits := len(p.Jump) <= len(p.Replaced) && len(p.Replaced) <= 24 && int(p.At-functionAt)+len(p.Replaced) <= len(code)
			if err == nil && !fits {
				t.Errorf("%v: %+v", machine, p)
			}
		}
	})
}
