package unwind

import (
	"slices"
	"strconv"
	"strings"
	"testing"

	"nativehook/elf"

	"pgregory.net/rapid"
)

func noFile(Mapping) *elf.File { return nil }

func TestParseMaps(t *testing.T) {
	got, err := ParseMaps([]byte("\ufeff1000-2000 r-xp 00003000 fe:00 7      /my dir/a  b.so (deleted)\r\n\r\n2000-3000 rw-p 00000000 00:00 0 \n"))
	want := []Mapping{{0x1000, 0x2000, 0x3000, 7, "/my dir/a  b.so", true, true}, {Start: 0x2000, End: 0x3000}}
	if err != nil || !slices.Equal(got, want) {
		t.Errorf("got %+v, %v", got, err)
	}
	for _, bad := range []string{"1000 r-xp 0 0:0 0", "2000-1000 r-xp 0 0:0 0", "1000-2000 r-xp"} {
		if _, err := ParseMaps([]byte("\n" + bad)); err == nil || !strings.Contains(err.Error(), "line 2") {
			t.Errorf("%q: error %v", bad, err)
		}
	}
}

func TestSpaceAgreesWithATableOfAddresses(t *testing.T) {
	type place struct {
		path   string
		offset uint64
	}
	rapid.Check(t, func(t *rapid.T) {
		space, model := NewSpace(AMD64, noFile), [32]place{}
		for i := range rapid.IntRange(1, 12).Draw(t, "changes") {
			m := Mapping{Start: rapid.Uint64Range(1, 31).Draw(t, "start"), End: rapid.Uint64Range(1, 31).Draw(t, "end")}
			if rapid.Bool().Draw(t, "map") {
				m.Path, m.Offset = "/"+strconv.Itoa(i), uint64(100*i)
				space.Map(m)
			} else {
				space.Unmap(m.Start, m.End)
			}
			for address := m.Start; address < m.End; address++ {
				model[address] = place{m.Path, m.Offset + address - m.Start}
			}
			for address, want := range model {
				got, ok := space.Locate(uint64(address))
				if ok != (want.path != "") || ok && (place{got.Path, got.Address}) != want {
					t.Fatalf("%d is at %+v, want %+v", address, got, want)
				}
				mapped := ok || address > 0 && model[address-1].path != ""
				if rule := space.Rule(uint64(address)); (rule.End != InvalidMap) != mapped {
					t.Fatalf("%d has the stale rule %+v", address, rule)
				}
			}
		}
	})
}

func TestStrip(t *testing.T) {
	const signed = 0x003b_aaf5_0000_1235
	for name, tc := range map[string]struct {
		arch            *Arch
		top, mask, want uint64
	}{
		"amd64 strips nothing": {AMD64, 0x7fff_0000_0000, 0, signed},
		"the Thumb bit":        {ARM, 0xffff_0000, 0, 0x1234},
		"39-bit addresses":     {ARM64, 0x7f_ffff_f000, 0, 0x75_0000_1235},
		"48-bit addresses":     {ARM64, 0xffff_ffff_f000, 0, 0xaaf5_0000_1235},
		"a recorded mask wins": {ARM64, 0x7f_ffff_f000, 0x007f_0000_0000_0000, 0xaaf5_0000_1235},
	} {
		space := NewSpace(tc.arch, noFile)
		space.Map(Mapping{Start: tc.top - 0x1000, End: tc.top})
		space.Map(Mapping{Start: 0xffff_ffc0_0000_0000, End: 0xffff_ffff_0000_0000})
		if space.SetPACMask(tc.mask); space.Strip(signed) != tc.want {
			t.Errorf("%s: got %#x, want %#x", name, space.Strip(signed), tc.want)
		}
	}
}

func TestCallThroughBadPointerGoesOnFromTheLinkRegister(t *testing.T) {
	space, regs := NewSpace(ARM, noFile), make([]uint64, 16)
	space.Map(Mapping{Start: 0x1000, End: 0x2000})
	regs[armPC], regs[armLR] = 0x9000, 0x1101
	if frames, _ := space.Unwind(regs, nil, Options{}, nil); !slices.Equal(pcsOf(frames), []uint64{0x9000, 0x1100}) {
		t.Errorf("got %v", frames)
	}
	if frames, result := space.Unwind(regs[:15], nil, Options{}, nil); len(frames) != 0 || result.End != InvalidParameter {
		t.Errorf("without a pc: %v, %v", frames, result.End)
	}
}
