package coverage

import (
	"fmt"
	"slices"
	"testing"

	"nativehook/internal/formats/pb"
)

func kinds(c Coverage) (kinds []Kind) {
	for _, gap := range c {
		kinds = append(kinds, gap.Kind)
	}
	return kinds
}

func TestSettingsThatLeaveMemoryOut(t *testing.T) {
	for name, tc := range map[string]struct {
		config  *pb.NativeHookConfig
		process *pb.Process
		want    []Kind
	}{
		"launched whole":        {&pb.NativeHookConfig{FilterSize: 1, SampleInterval: 1}, &pb.Process{Attached: "launch"}, nil},
		"attached":              {nil, &pb.Process{Attached: "ptrace"}, []Kind{Earlier}},
		"sampled":               {&pb.NativeHookConfig{SampleInterval: 2}, &pb.Process{}, []Kind{Sampled}},
		"small blocks left out": {&pb.NativeHookConfig{FilterSize: 2}, &pb.Process{}, []Kind{SomeBlocks}},
		"no heap":               {&pb.NativeHookConfig{FilterSize: -1}, &pb.Process{}, []Kind{SomeBlocks}},
		"no mappings":           {&pb.NativeHookConfig{MmapDisable: true}, &pb.Process{}, []Kind{SomeMappings}},
		"one library":           {&pb.NativeHookConfig{TargetSoName: "liba.so"}, &pb.Process{}, []Kind{SomeBlocks, SomeMappings}},
		"a client that drops":   {nil, &pb.Process{DropsUncounted: true}, []Kind{Uncounted}},
	} {
		if got := kinds(OfProcess(tc.config, tc.process)); !slices.Equal(got, tc.want) {
			t.Errorf("%s: the gaps are %v, want %v", name, got, tc.want)
		}
	}
}

func TestAFloodOfReasonsHidesNoKind(t *testing.T) {
	var c Coverage
	for i := range 1000 {
		c = c.With(Unhooked, fmt.Sprint(i))
	}
	if c = c.WithLostEvents(1); len(c) != mostGaps+1 || !c.Has(LostEvents) {
		t.Errorf("%d gaps: %v", len(c), kinds(c))
	}
}

func TestAddingAGapLeavesTheOriginalAlone(t *testing.T) {
	base := append(make(Coverage, 0, 8), Gap{Earlier, "a"})
	first, _ := base.With(Sampled, "b"), base.With(Unhooked, "c")
	if want := []Kind{Earlier, Sampled}; !slices.Equal(kinds(first), want) {
		t.Errorf("got %v", first)
	}
}

func TestAKindOfALaterReleaseStaysAGap(t *testing.T) {
	stored := Coverage{{Sampled, "a"}, {99, "b"}}.Message()
	if got, want := FromMessage(stored), (Coverage{{Sampled, "a"}, {Uncounted, "b"}}); !slices.Equal(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
}
