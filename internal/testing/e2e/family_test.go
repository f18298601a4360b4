package e2e

import (
	"encoding/json"
	"io"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"nativehook/internal/linux/procfs"
	"nativehook/internal/testing/testkit"
)

type familyReport struct {
	Unrecorded []struct {
		PID             int
		Command, Reason string
	}
	Processes []struct{ Title string }
	Notes     []string
}

func familyOf(t *testing.T, trace string) (r familyReport) {
	t.Helper()
	if err := json.Unmarshal([]byte(testkit.MustRun(t, testkit.QuickBinary(t), "report", "--format", "json", "--arguments", trace)), &r); err != nil {
		t.Fatal(err)
	}
	return r
}

// expectUnrecorded records a command. With a reason, it expects one process to be listed for it, and otherwise none.
func expectUnrecorded(t *testing.T, command, reason string, argv ...string) familyReport {
	t.Helper()
	r := newRecorder(t, []string{"--quiet"}, argv...)
	result := testkit.Capture(t, r.Cmd)
	report := familyOf(t, r.trace)
	got := report.Unrecorded
	isRight := reason == "" && len(got) == 0 || len(got) == 1 && reason != "" && strings.Contains(got[0].Reason, reason) && strings.Contains(got[0].Command, command)
	if !isRight || result.Status != 0 || strings.Contains(result.Stderr, "unrecorded: ") != (reason != "") {
		t.Fatalf("%q: unrecorded are %+v, want %q; %+v", argv, got, reason, result)
	}
	expectRun(t, len(got), reason, "check", "--max-leaked", "1G", r.trace)
	return report
}

func TestEveryProcessIsRecordedOrListed(t *testing.T) {
	t.Parallel()
	dynamic, static := buildProgram(t, "family.c"), buildProgram(t, "family.c", "-static")
	for _, way := range []string{"posix_spawn", "posix_spawnp", "vfork", "fork-execv", "fork-execvp", "fork-execl", "fork-execlp", "fork-execle", "fork-fexecve", "fork-raw"} {
		t.Run(way, func(t *testing.T) {
			t.Parallel()
			expectUnrecorded(t, static, "static program", dynamic, way, static)
			expectUnrecorded(t, "", "", dynamic, way, dynamic)
		})
	}
	for name, test := range map[string]func(*testing.T){
		"a cleared environment": func(t *testing.T) {
			expectUnrecorded(t, dynamic+" child", "environment", dynamic, "fork-cleared", dynamic)
			expectUnrecorded(t, "-c "+dynamic, "environment", dynamic, "system-cleared", dynamic)
		},
		"a static program that becomes a dynamic one": func(t *testing.T) {
			source := putFile(t, t.TempDir(), "becomes.c", "#include <unistd.h>\nint main(int c, char **v) { return execv(v[1], v + c - 1); }")
			expectUnrecorded(t, "becomes", "static program", "env", testkit.Compile(t, "cc", "becomes", "-static", source), "/bin/true")
		},
		"a script whose interpreter is static": func(t *testing.T) {
			script := filepath.Join(t.TempDir(), "script")
			testkit.MustRun(t, "sh", "-c", `echo "#!$1" > "$2" && chmod +x "$2"`, "sh", static, script)
			expectUnrecorded(t, script, "static program", dynamic, "vfork", script)
		},
		"setuid": func(t *testing.T) {
			testkit.NeedRoot(t)
			setuid := filepath.Join(t.TempDir(), "setuid")
			testkit.MustRun(t, "install", "-o", "61030", "-m", "4755", dynamic, setuid)
			expectUnrecorded(t, setuid, "setuid program", dynamic, "fork-execv", setuid)
		},
		"another network namespace": func(t *testing.T) {
			if testkit.Run(t, dynamic, "fork-namespace", dynamic).Status != 0 {
				testkit.Skip(t, testkit.NoPrivilege, "make a network namespace")
			}
			if got := expectUnrecorded(t, "", "", dynamic, "fork-namespace", dynamic).Processes; len(got) != 2 {
				t.Errorf("recorded %d processes, want the parent and the child", len(got))
			}
		},
		"no descriptor left": func(t *testing.T) { expectUnrecorded(t, "", "could not connect", dynamic, "no-descriptors") },
		"only mappings":      func(t *testing.T) { expectUnrecorded(t, "only-maps", "makes no heap call", dynamic, "only-maps") },
		"a runtime's own heap": func(t *testing.T) {
			if notes := expectUnrecorded(t, "", "", dynamic, "runtime").Notes; !strings.Contains(strings.Join(notes, "\n"), "maps memory itself") {
				t.Errorf("the notes are %q", notes)
			}
		},
		"ldd, a failed search and many children": func(t *testing.T) {
			expectUnrecorded(t, "", "", "sh", "-c", `ldd "$1"; env absent-program; for i in $(seq 100); do "$1" & done; wait`, "sh", dynamic)
		},
		"bad pointers fail as they would bare": func(t *testing.T) {
			if _, printed := recordAsBare(t, nil, dynamic, "bad-pointers"); printed != "1 1 1\n" {
				t.Errorf("it printed %q", printed)
			}
		},
		"a limit on file sizes": func(t *testing.T) {
			out := filepath.Join(t.TempDir(), "out.htrace")
			expectResult(t, testkit.Command(t, "sh", "-c", `ulimit -f 64; exec "$@"`, "sh", testkit.Binary(t), "record", "-o", out, "--", dynamic), 1, "ulimit -f")
		},
		"two recordings given one output": func(t *testing.T) {
			first := newRecorder(t, nil, dynamic, "serves")
			server := testkit.StartTalker(t, first.Cmd)
			server.Expect(t, "ready")
			waitUntil(t, "the file has its name", func() bool { _, err := os.Stat(first.trace); return err == nil })
			expectRun(t, 1, "another recording is writing it", "record", "-o", first.trace, "--", dynamic)
			if _, err := server.Input.(io.Closer).Close(), server.Wait(); err != nil || first.report(t).Incomplete {
				t.Errorf("the first ended with %v", err)
			}
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			test(t)
		})
	}
}

func TestAnAttachFollowsForkedChildren(t *testing.T) {
	t.Parallel()
	name := uniqueName("family")
	cmd := testkit.Command(t, buildProgram(t, "family.c"), "serves")
	cmd.Args[0] = name
	server := testkit.StartTalker(t, cmd)
	server.Expect(t, "ready")
	r := newAttacher(t, server.Process.Pid)
	end := r.attach(t)
	for range 3 {
		_, _ = io.WriteString(server.Input, "\n")
		server.Expect(t, "forked")
	}
	end(syscall.SIGINT)
	r.report(t).expectThrough(t, map[string]blocks{"in_worker": {6, 6 * 7777, 6 * 7777}})
	report := familyOf(t, r.trace)
	if len(report.Unrecorded) != 3 || report.Unrecorded[0].Command != "/bin/true" {
		t.Errorf("unrecorded are %+v, want the three programs that were run", report.Unrecorded)
	}
	for _, pid := range procfs.IDs("/proc") {
		if maps, _ := os.ReadFile(procfs.Path(pid, "maps")); procfs.IsDescendant(pid, server.Process.Pid) && strings.Contains(string(maps), "/memfd:nativehook") {
			t.Errorf("process %d keeps our memory", pid)
		}
	}
}

func TestAllOfANameAreAttachedAndShowTheirTitles(t *testing.T) {
	t.Parallel()
	program := filepath.Join(t.TempDir(), "all"+strings.TrimPrefix(uniqueName(""), "com.example."))
	testkit.MustRun(t, "cp", buildProgram(t, "family.c"), program)
	server := testkit.StartTalker(t, testkit.Command(t, program, "serves"))
	server.Expect(t, "ready")
	for range 2 {
		_, _ = io.WriteString(server.Input, "\n")
		server.Expect(t, "forked")
	}
	trace := filepath.Join(t.TempDir(), "out.htrace")
	expectRun(t, 0, "3 processes", "record", "-n", filepath.Base(program), "--all", "--duration", "50ms", "-o", trace)
	expectRun(t, 0, "family: worker", "report", trace)
	expectRun(t, 2, "--all goes with -n", "record", "--all", "-p", "1")
}
