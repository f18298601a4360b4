package e2e

import (
	"io"
	"os"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"google.golang.org/protobuf/proto"

	"nativehook/internal/formats/pb"
	"nativehook/internal/linux/pages"
	"nativehook/internal/testing/testkit"
)

const mib = 1 << 20

// censusesIn reads a plain trace by itself, and checks that the classes of each census add up.
func censusesIn(t *testing.T, path string) (censuses []*pb.Census) {
	t.Helper()
	for rest := []byte(contentsOf(t, path))[1024:]; len(rest) > 4; {
		length := min(int(littleEndian.Uint32(rest)), len(rest)-4)
		var record pb.ProfilerPluginData
		var batch pb.BatchNativeHookData
		if proto.Unmarshal(rest[4:4+length], &record) == nil && record.Name == "nativehook" && proto.Unmarshal(record.Data, &batch) == nil {
			for _, interval := range batch.GetExtension().GetIntervals() {
				censuses = append(censuses, interval.Censuses...)
			}
		}
		rest = rest[4+length:]
	}
	for _, c := range censuses {
		sum := c.HeapBytes + c.PinnedBytes + c.AllocatorFreeBytes + c.EarlierHeapBytes + c.MappingBytes +
			c.StackBytes + c.DataBytes + c.FileBytes + c.ProfilerBytes + c.OtherBytes
		pinned := uint64(0)
		for _, bytes := range c.Sites.GetPinnedBytes() {
			pinned += bytes
		}
		if sum != c.TotalBytes || pinned > c.PinnedBytes || pinned < c.PinnedBytes && heapOfNoSite(c) == 0 {
			t.Errorf("the classes add up to %d, and the sites pin %d: %v", sum, pinned, c)
		}
	}
	return censuses
}

// heapOfNoSite returns the resident bytes of the blocks from before an attach or a fork, where those were found.
func heapOfNoSite(c *pb.Census) uint64 {
	ofSites := uint64(0)
	for _, bytes := range c.Sites.GetResidentBytes() {
		ofSites += bytes
	}
	return c.HeapBytes - min(ofSites, c.HeapBytes)
}

func lastCensus(t *testing.T, path, occasion string) *pb.Census {
	t.Helper()
	censuses := censusesIn(t, path)
	if len(censuses) == 0 || censuses[len(censuses)-1].Occasion != occasion {
		t.Fatalf("the last of %d censuses is not at the %s", len(censuses), occasion)
	}
	return censuses[len(censuses)-1]
}

func expectBetween(t *testing.T, what string, got, least, most uint64) {
	t.Helper()
	if got < least || got > most {
		t.Errorf("%s is %d, want %d to %d", what, got, least, most)
	}
}

func TestCensusOnEachAllocator(t *testing.T) {
	t.Parallel()
	glibc := buildProgram(t, "resident.c")
	for name, library := range map[string]string{"glibc": "", "musl": "", "jemalloc": "libjemalloc.so.2", "tcmalloc": "libtcmalloc_minimal.so.4", "mimalloc": "libmimalloc.so.2"} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			program, preload := glibc, ""
			if name == "musl" {
				program = buildProgramWith(t, "musl-gcc", "resident.c")
			} else if library != "" {
				preload = strings.TrimSpace(testkit.MustRun(t, "cc", "-print-file-name="+library))
				testkit.Need(t, preload)
			}
			run := func(scenario string) (c *pb.Census, printed uint64) {
				r := newRecorder(t, nil, program, scenario)
				r.Env = append(os.Environ(), "LD_PRELOAD="+preload)
				printed, _ = strconv.ParseUint(strings.TrimSpace(expectResult(t, r.Cmd, 0)), 10, 64)
				c = lastCensus(t, r.trace, "exit")
				expectBetween(t, "other", c.OtherBytes, 0, c.TotalBytes/50)
				expectBetween(t, "the earlier heap", c.EarlierHeapBytes, 0, 0)
				return c, printed
			}

			c, _ := run("classes")
			expectBetween(t, "the heap", c.HeapBytes, 24*mib, 24*mib+100<<10)
			expectBetween(t, "the mappings", c.MappingBytes, 21*mib, 21*mib) // half of 32, 1 spread over terabytes, and 4 shared
			expectBetween(t, "the stacks", c.StackBytes, 4*mib, 4*mib+200<<10)
			expectBetween(t, "the data", c.DataBytes, 8*mib, 11*mib)
			expectBetween(t, "the files", c.FileBytes, 100<<10, 8*mib)
			expectBetween(t, "the profiler", c.ProfilerBytes, 50<<10, mib)

			const keptBytes = 12500 * 256
			c, keptPages := run("pinned")
			expectBetween(t, "the heap", c.HeapBytes, keptBytes, keptBytes+100<<10)
			page := uint64(os.Getpagesize())
			expectBetween(t, "what the kept nodes pin", slices.Max(c.Sites.PinnedBytes), (keptPages-8)*page-keptBytes, keptPages*page-keptBytes)

			c, _ = run("free")
			expectBetween(t, "the pinned bytes", c.PinnedBytes, 0, 100<<10)
			if name != "musl" { // which gives its pages back
				expectBetween(t, "the allocator's free bytes", c.AllocatorFreeBytes, 40*mib, 56*mib)
			}
		})
	}
}

func TestCensusOccasions(t *testing.T) {
	t.Parallel()
	program := buildProgram(t, "resident.c")
	record := func(t *testing.T, scenario string, options ...string) (trace, printed string) {
		r := newRecorder(t, options, program, scenario)
		return r.trace, expectResult(t, r.Cmd, 0)
	}
	for name, test := range map[string]func(*testing.T){
		"a spike that is gone by the exit": func(t *testing.T) {
			trace, _ := record(t, "spike")
			isAtTheTop := func(c *pb.Census) bool { return c.Occasion == "high" && c.HeapBytes >= 23*mib }
			if last := lastCensus(t, trace, "exit"); !slices.ContainsFunc(censusesIn(t, trace), isAtTheTop) || last.HeapBytes > mib {
				t.Errorf("the censuses are %v", censusesIn(t, trace))
			}
		},
		"MADV_FREE": func(t *testing.T) {
			trace, _ := record(t, "lazy")
			expectBetween(t, "what the kernel may take", lastCensus(t, trace, "exit").LazyFreeBytes, 7*mib, 8*mib) // it lists them in batches
		},
		"huge pages": func(t *testing.T) {
			trace, printed := record(t, "huge")
			resident, _ := strconv.ParseUint(strings.TrimSpace(printed), 10, 64)
			expectBetween(t, "the mapping", lastCensus(t, trace, "exit").MappingBytes, resident*4096, resident*4096)
		},
		"pages shared after a fork": func(t *testing.T) {
			trace, _ := record(t, "forks")
			children := slices.DeleteFunc(censusesIn(t, trace), func(c *pb.Census) bool { return c.Occasion != "exit" || c.EarlierHeapBytes+heapOfNoSite(c) < 23*mib })
			if len(children) != 3 || slices.ContainsFunc(children, func(c *pb.Census) bool { return c.PssBytes > c.TotalBytes-11*mib }) {
				t.Errorf("the children's censuses are %v", children)
			}
		},
		"sampling": func(t *testing.T) {
			trace, _ := record(t, "pinned", "--sample", "512K")
			c := lastCensus(t, trace, "exit")
			expectBetween(t, "the earlier heap", c.EarlierHeapBytes, 48*mib, 56*mib)
			expectBetween(t, "what cannot be told", c.PinnedBytes+c.AllocatorFreeBytes, 0, 0)
		},
		"turned off": func(t *testing.T) {
			if trace, _ := record(t, "spike", "--set", "census=false"); len(censusesIn(t, trace)) > 0 {
				t.Error("there is a census")
			}
		},
		"a stop, which agrees with the kernel": func(t *testing.T) {
			app := testkit.StartTalker(t, testkit.Command(t, program, "classes", "waits"))
			app.Expect(t, "ready")
			r := newAttacher(t, app.Process.Pid)
			end := r.attach(t)
			var rss uint64
			regions, _ := pages.Regions(app.Process.Pid)
			for _, region := range regions {
				rss += region.RSS
			}
			end(syscall.SIGINT)
			c := lastCensus(t, r.trace, "stop")
			// The thread that was borrowed may still be on its way back, and one fault on a file maps 64 KiB.
			expectBetween(t, "the total", c.TotalBytes, rss-16<<10, rss+(16+2*64)<<10)
			expectBetween(t, "the heap from before the attach", c.HeapBytes, 24*mib, 24*mib+100<<10)
			expectBetween(t, "the mappings from before it", c.MappingBytes, 21*mib, 21*mib+200<<10)
			expectBetween(t, "what was not seen", c.EarlierHeapBytes, 0, 0)
			_, _ = io.WriteString(app.Input, "\n")
		},
		"the stock client": func(t *testing.T) {
			d := newStockDevice(t, testkit.AMD64, "6.0")
			d.record(t)
			c := lastCensus(t, d.output, "stop")
			expectBetween(t, "its ring", c.ProfilerBytes, 16<<10, mib)
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			test(t)
		})
	}
}
