package e2e

import (
	"encoding/binary"
	"fmt"
	"os"
	"strings"
	"testing"

	"google.golang.org/protobuf/proto"

	"nativehook/internal/formats/pb"
	"nativehook/internal/testing/testkit"
)

// allocationTimes returns when the last block of each size was allocated.
func allocationTimes(t *testing.T, path string) map[uint64]uint64 {
	t.Helper()
	data, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	times := map[uint64]uint64{}
	for rest := data[1024:]; len(rest) > 0; rest = rest[4+binary.LittleEndian.Uint32(rest):] {
		record, batch := new(pb.ProfilerPluginData), new(pb.BatchNativeHookData)
		if proto.Unmarshal(rest[4:][:binary.LittleEndian.Uint32(rest)], record) != nil || record.Name == "nativehook" && proto.Unmarshal(record.Data, batch) != nil {
			t.Fatalf("%s cannot be decoded", path)
		}
		for _, e := range batch.Events {
			times[e.GetAllocEvent().GetSize()] = e.TvSec*1e9 + e.TvNsec
		}
	}
	return times
}

// The client reuses a reading of the clock, but only for a moment.
func TestEventsHaveTheTimeOfTheirCall(t *testing.T) {
	r := newRecorder(t, []string{"--events"}, buildProgram(t, "counting.c"), "timed")
	calls := strings.Split(strings.TrimSpace(testkit.Capture(t, r.Cmd).Stdout), "\n")
	r.report(t).expectSound(t)
	times := allocationTimes(t, r.trace)
	for _, call := range calls {
		var size, before, after uint64
		if _, err := fmt.Sscan(call, &size, &before, &after); err != nil || times[size]+3000 < before || times[size] > after {
			t.Errorf("the call %q has the time %d: %v", call, times[size], err)
		}
	}
}
