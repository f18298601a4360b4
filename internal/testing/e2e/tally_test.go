package e2e

import (
	"encoding/json"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strconv"
	"strings"
	"testing"

	"nativehook/internal/testing/testkit"
)

// answers are all that a recording says of a heap, without what differs from run to run.
type answers struct {
	Totals    heapCounts
	Stacks    map[string]heapCounts
	Threads   []string
	Histogram []uint64 `json:"size_histogram"`
	Unknown   uint64
}

// A clientState is what tally.c says of the client.
type clientState struct{ ringWords, mappedBytes uint64 }

func recordRandomCalls(t *testing.T, options []string, program string, seed int, ending string) (a answers, before, after clientState) {
	r := newRecorder(t, options, program, "random_calls", strconv.Itoa(seed), ending)
	result := testkit.Capture(t, r.Cmd)
	if _, err := fmt.Sscan(result.Stdout, &before.ringWords, &before.mappedBytes, &after.ringWords, &after.mappedBytes); err != nil {
		t.Fatalf("%v: %+v", err, result)
	}
	var report struct {
		heapReport
		Histogram []uint64 `json:"size_histogram"`
	}
	mustSucceed(t, json.Unmarshal([]byte(testkit.MustRun(t, testkit.QuickBinary(t), "report", "--format", "json", "--no-lines", r.trace)), &report))
	report.expectSound(t)
	a = answers{Totals: report.Totals, Stacks: map[string]heapCounts{}, Histogram: report.Histogram, Unknown: report.Health.Unknown}
	for _, stack := range report.Stacks {
		a.Stacks[fmt.Sprint(stack.Frames)] = stack.heapCounts
	}
	for _, thread := range report.Threads {
		a.Threads = append(a.Threads, fmt.Sprint(thread.heapCounts))
	}
	slices.Sort(a.Threads)
	return a, before, after
}

func TestCountingAndLoggingGiveTheSameAnswers(t *testing.T) {
	t.Parallel()
	program := buildProgram(t, "tally.c", "-Wno-use-after-free")
	for seed, ending := range []string{"exit", "kill", "mark", "huge", "limit", "threads", "leaves", "accounts"} {
		t.Run(ending, func(t *testing.T) {
			t.Parallel()
			logged, ringBefore, ringAfter := recordRandomCalls(t, []string{"--events"}, program, seed, ending)
			counted, before, after := recordRandomCalls(t, nil, program, seed, ending)
			for _, stack := range slices.Sorted(maps.Keys(logged.Stacks)) {
				if got, want := counted.Stacks[stack], logged.Stacks[stack]; got != want {
					t.Fatalf("counted, %s has %+v; logged, %+v", stack, got, want)
				}
			}
			if len(counted.Stacks) != len(logged.Stacks) || logged.Totals.Allocations < 20000 {
				t.Errorf("%d stacks are counted, and %d logged with %+v", len(counted.Stacks), len(logged.Stacks), logged.Totals)
			}
			if counted.Stacks, logged.Stacks = nil, nil; !reflect.DeepEqual(counted, logged) {
				t.Errorf("counted, the answers are %+v; logged, %+v", counted, logged)
			}

			hasCounted := 2*before.ringWords < ringBefore.ringWords
			hasCountedOn := 4*(after.ringWords-before.ringWords) < ringAfter.ringWords-ringBefore.ringWords
			if !hasCounted || hasCountedOn != (ending == "exit" || ending == "kill") {
				t.Errorf("the client went from %+v to %+v; with --events, from %+v to %+v", before, after, ringBefore, ringAfter)
			}
			if gaveBack := after.mappedBytes < ringAfter.mappedBytes+1<<20; gaveBack != (ending == "limit") {
				t.Errorf("the client has %d bytes mapped, and %d with --events", after.mappedBytes, ringAfter.mappedBytes)
			}
		})
	}
}

func TestThreadsThatRaceAreCountedExactly(t *testing.T) {
	t.Parallel()
	program := buildProgram(t, "tally.c", "-Wno-use-after-free")
	for seed, ending := range strings.Fields("exit mark mark threads limit") {
		report, _ := recordAsBare(t, nil, program, "racing_calls", strconv.Itoa(seed), ending)
		report.expectSound(t)
		raced, top := sumStacks(report.stacksThrough("malloc", "raced")), sumStacks(report.stacksThrough("malloc", "at_the_top"))
		if raced.Allocations != 8*60000 || raced.Leaked != 0 || raced.LeakedBytes != 0 || raced.PeakBytes != 0 || report.Health.Unknown != 0 {
			t.Errorf("%s: the raced blocks are %+v, with %+v", ending, raced, report.Health)
		}
		if top.PeakBytes != 32<<20 || sumStacks(report.Stacks).PeakBytes != report.Totals.PeakBytes {
			t.Errorf("%s: the blocks at the top are %+v, and the totals %+v", ending, top, report.Totals)
		}
	}
}
