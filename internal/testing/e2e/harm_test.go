package e2e

import (
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"nativehook/internal/linux/procfs"
	"nativehook/internal/testing/testkit"
)

func TestProgramsUnderStressRunAsBare(t *testing.T) {
	t.Parallel()
	program := buildProgram(t, "harm.c")
	for scenario, mostLost := range map[string]uint64{"guarded_coroutines": 0, "unmapped_coroutines": 0, "sandboxed": 0, "jumps": 10, "jumps_within_handlers": 0} {
		t.Run(scenario, func(t *testing.T) {
			report, _ := recordAsBare(t, nil, program, scenario)
			report.expectThrough(t, map[string]blocks{"counted": {9, 900, 900}})
			if report.Health.Lost > mostLost {
				t.Errorf("%d events are lost, and at most %d may be", report.Health.Lost, mostLost)
			}
		})
	}
	t.Run("jumps from mapping calls", func(t *testing.T) {
		report, _ := recordAsBare(t, nil, program, "jumps_from_mapping_calls")
		report.expectThrough(t, map[string]blocks{"counted": {9, 900, 900}})
		if report.Health.Lost != 12 {
			t.Errorf("%d events count as lost, want one for each of the 12 jumps", report.Health.Lost)
		}
	})
	t.Run("the same jumps, with no daemon to tell", func(t *testing.T) {
		withoutDaemon := `NATIVEHOOK_SOCKET=nativehook-test-nobody exec "$0" jumps_from_mapping_calls`
		got := testkit.Capture(t, newRecorder(t, nil, "sh", "-c", withoutDaemon, program).Cmd)
		if got.Stdout != "ok\n" {
			t.Errorf("the program did not finish: %+v", got)
		}
	})
	t.Run("many mappings", func(t *testing.T) {
		report, _ := recordAsBare(t, nil, program, "many_mappings")
		if got := report.MappingTotals.Leaked; got != 200000 {
			t.Errorf("%d mappings are live, want 200000", got)
		}
	})
	t.Run("address space", func(t *testing.T) {
		report, _ := recordAsBare(t, nil, program, "fills_its_address_space")
		if notes := strings.Join(report.Notes, "\n"); !strings.Contains(notes, "limit on its address space") {
			t.Errorf("the notes do not say why the recording ended: %s", notes)
		}
	})
	t.Run("locked memory", func(t *testing.T) {
		testkit.NeedRoot(t)
		recordAsBare(t, nil, "prlimit", "--memlock=6000000", "setpriv", "--bounding-set=-ipc_lock", program, "locks_its_memory")
	})
	for _, start := range []string{"in_turn", "together"} {
		t.Run("no thread for each process, started "+start, func(t *testing.T) {
			r := newRecorder(t, nil, program, "many_children", start)
			r.Env = append(os.Environ(), "GOMAXPROCS=2")
			threads, err := strconv.Atoi(strings.TrimSpace(testkit.Capture(t, r.Cmd).Stdout))
			if err != nil || threads > 40 {
				t.Errorf("the daemon has %d threads for 301 processes: %v", threads, err)
			}
			r.report(t).expectThrough(t, map[string]blocks{"counted": {300, 30000, 30000}})
		})
	}
}

func TestSanitizedProgramsAreRefusedAndRunAsChildren(t *testing.T) {
	t.Parallel()
	for kind, name := range map[string]string{"address": "AddressSanitizer", "thread": "ThreadSanitizer"} {
		program := buildProgram(t, "counting.c", "-O0", "-fsanitize="+kind)
		newRecorder(t, nil, program, "known").expectRefusal(t, name)
		report, _ := recordAsBare(t, nil, "ASAN_OPTIONS=detect_leaks=0", "setarch", "-R", program, "known")
		if len(report.stacksThrough("malloc", "leaks")) != 0 {
			t.Errorf("a child with %s is recorded", name)
		}
	}
}

func TestLibraryIsNeverPreloadedFromASharedDirectory(t *testing.T) {
	t.Parallel()
	shared := t.TempDir()
	if err := os.Chmod(shared, 0o777|os.ModeSticky); err != nil {
		t.Fatal(err)
	}
	r := newRecorder(t, nil, "sh", "-c", `echo "$LD_PRELOAD"`)
	r.Env = append(os.Environ(), "TMPDIR="+shared, "XDG_CACHE_HOME="+filepath.Join(shared, "cache"))
	result := testkit.Capture(t, r.Cmd)
	if !strings.Contains(result.Stdout, "libnativehook") || strings.HasPrefix(result.Stdout, shared) {
		t.Errorf("the library is not in a private place: %+v", result)
	}
}

func TestAttachGoesUnnoticedInABlockedProgram(t *testing.T) {
	t.Parallel()
	program := buildProgram(t, "blocked.c", "-rdynamic")
	library := buildProgram(t, "blocked.c", "-DLIBRARY", "-shared", "-fPIC")
	for scenario, canBeStopped := range map[string]bool{
		"in_timed_read": true, "in_epoll_wait": true,
		"in_dlopen": false, "in_write": false, "in_writev": false, "in_recv": false,
	} {
		t.Run(scenario, func(t *testing.T) {
			t.Parallel()
			p := startRunning(t, exec.Command(program, scenario, library))
			r := newAttacher(t, p.pid, "--duration", "20ms")
			if !canBeStopped { // the attach must look for a chance until the call is over
				time.AfterFunc(700*time.Millisecond, func() { _ = p.input.Close() })
			}
			r.attach(t)(0)
			_ = p.Process.Signal(syscall.SIGUSR1)
			p.expectCleanExit(t)
		})
	}
}

func TestKilledAttachLeavesNoDescriptor(t *testing.T) {
	t.Parallel()
	p := startScenario(t, "obey")
	descriptors := func() int { return len(procfs.IDs(procfs.Path(p.pid, "fd"))) }
	before := descriptors()
	// An attempt counts only if the kill came while the program held a descriptor of ours.
	for caught, attempts := 0, 0; caught < 3; attempts++ {
		if attempts == 50 {
			t.Fatalf("only %d of %d attaches were seen to open a descriptor", caught, attempts)
		}
		r := newAttacher(t, p.pid, "--duration", "1ms")
		awaitDeputies := r.watchDeputies(t)
		startUntilCleanup(t, r.Cmd)
		for !hasEnded(r.Process.Pid) {
			if descriptors() != before {
				caught++
				break
			}
		}
		_ = r.Process.Signal(syscall.SIGKILL)
		_ = r.Wait()
		awaitDeputies()
		p.ask(t, "k")
		if after := descriptors(); after != before {
			t.Fatalf("the program had %d descriptors, and has %d", before, after)
		}
	}
	p.expectCleanExit(t)
}
