package e2e

import (
	"bytes"
	"compress/zlib"
	"io"
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"testing"

	"nativehook/internal/testing/testkit"
	"nativehook/internal/testing/tracecheck"
)

func TestCompressedTraceHoldsWhatAPlainOneDoes(t *testing.T) {
	program := buildProgram(t, "counting.c")
	for name, options := range map[string][]string{"statistics": nil, "events": {"--events"}} {
		t.Run(name, func(t *testing.T) {
			want, _ := recordAsBare(t, options, program, "known")
			r := newRecorder(t, append(options, "--format", "htrace-zlib"), program, "known")
			testkit.Capture(t, r.Cmd)
			got := reportOn(t, r.trace)
			for i := range got.Stacks {
				got.Stacks[i].PID = want.Processes[0].PID
			}
			if got.expectSound(t); got.Totals != want.Totals || !reflect.DeepEqual(got.Stacks, want.Stacks) {
				t.Errorf("compressed: %+v\nplain: %+v", got, want)
			}

			packed, _ := os.ReadFile(r.trace)
			unpacker, err := zlib.NewReader(bytes.NewReader(packed))
			if err != nil || !bytes.HasPrefix(packed, []byte{0x78, 0x9c}) {
				t.Fatalf("SmartPerf would not unpack a file that starts % x: %v", packed[:2], err)
			}
			plain, err := io.ReadAll(unpacker)
			if seen := tracecheck.Bytes(plain); err != nil || len(seen.Breaches) > 0 || seen.Allocations != want.Totals.Allocations || seen.LeakedBytes != want.Totals.LeakedBytes {
				t.Errorf("SmartPerf would find %+v: %v", seen, err)
			}

			changed := filepath.Join(t.TempDir(), "changed.htrace")
			_ = os.WriteFile(changed, packed[:len(packed)-20], 0o600) // into the last record, which only closes the file
			if cut := reportOn(t, changed); !cut.Incomplete || cut.Totals != want.Totals {
				t.Errorf("cut off, it has %+v and is incomplete: %v", cut.Totals, cut.Incomplete)
			}
			packed[len(packed)-1] ^= 1
			_ = os.WriteFile(changed, packed, 0o600)
			if damaged := testkit.Run(t, testkit.Binary(t), "report", changed); !strings.Contains(damaged.Stderr, changed+" is damaged") || damaged.Stdout != "" {
				t.Errorf("with a wrong checksum: %+v", damaged)
			}
		})
	}
}
