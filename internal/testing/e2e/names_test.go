package e2e

import (
	"encoding/json"
	"fmt"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"unicode/utf8"

	"nativehook/internal/testing/testkit"
)

func buildNamed(t *testing.T, compiler string, flags ...string) string {
	t.Helper()
	return testkit.Compile(t, compiler, "named", append(flags, "-O2", "-g", "-pthread", "-fno-optimize-sibling-calls", "-Wl,--build-id", "testdata/names/named.c")...)
}

// launchedAndAttached records a run of named.c in both ways.
func launchedAndAttached(t *testing.T, argv ...string) map[string]string {
	t.Helper()
	traces := map[string]string{"launched": recordQuestions(t, append([]string{"--"}, argv...)...)}
	program := startRunning(t, exec.Command(argv[0], argv[1:]...))
	attacher := newAttacher(t, program.pid)
	end := attacher.attach(t)
	program.expectCleanExit(t)
	end(0)
	traces["attached"] = attacher.trace
	return traces
}

// reportWith runs report with more variables in its environment, and with no debuginfod server but the one that they name.
func reportWith(t *testing.T, variables []string, args ...string) testkit.Result {
	t.Helper()
	cmd := testkit.Command(t, testkit.Binary(t), append([]string{"report"}, args...)...)
	cmd.Env = append(append(os.Environ(), "DEBUGINFOD_URLS="), variables...)
	return testkit.Capture(t, cmd)
}

// namedCalls returns the two innermost calls of the block that named.c allocates.
func namedCalls(t *testing.T, trace string, variables ...string) (calls, messages string) {
	t.Helper()
	result := reportWith(t, variables, "--format", "json", trace)
	var a answer
	if err := json.Unmarshal([]byte(result.Stdout), &a); err != nil {
		t.Fatalf("%v: %s", err, result.Stderr)
	}
	for _, stack := range a.Stacks {
		if stack.Leaked == 4321 && len(stack.Frames) >= 2 {
			calls = stack.Frames[0].Function + " " + stack.Frames[1].Function
		}
	}
	return calls, result.Stderr
}

func TestDebugFilesOfEveryLayout(t *testing.T) {
	t.Parallel()
	inPackage := func(tool, compiler, version string) func(*testing.T) string {
		return func(t *testing.T) string {
			testkit.Need(t, tool)
			object := testkit.Compile(t, compiler, "named.o", "-c", "-O2", version, "-gsplit-dwarf", "testdata/names/named.c")
			program := testkit.Compile(t, compiler, "named", "-pthread", object)
			testkit.MustRun(t, tool, "-e", program, "-o", program+".dwp")
			if err := os.Remove(strings.TrimSuffix(object, ".o") + ".dwo"); err != nil {
				t.Fatal(err)
			}
			return program
		}
	}
	for name, build := range map[string]func(*testing.T) string{
		"dwo":       func(t *testing.T) string { return buildNamed(t, "gcc", "-gsplit-dwarf") },
		"gcc dwp 4": inPackage("dwp", "gcc", "-gdwarf-4"),
		"llvm dwp":  inPackage("llvm-dwp", "clang", "-gdwarf-5"),
		"dwz": func(t *testing.T) string {
			testkit.Need(t, "dwz")
			program := buildNamed(t, "gcc")
			testkit.MustRun(t, "dwz", "-m", program+".shared", program, buildNamed(t, "gcc", "-fno-plt"))
			return program
		},
	} {
		t.Run(name, func(t *testing.T) {
			for how, trace := range launchedAndAttached(t, build(t), "plain") {
				if calls, messages := namedCalls(t, trace); calls != "inner outer" {
					t.Errorf("%s: got %q\n%s", how, calls, messages)
				}
			}
		})
	}
}

func TestCodeThatIsNotWhereItsFileSays(t *testing.T) {
	t.Parallel()
	program, library := buildNamed(t, "gcc"), buildNamed(t, "gcc", "-shared", "-fPIC", "-Wl,--defsym=etext=0")
	// A memfd is gone when the report is made, so its calls have the names that were recorded, and no inlined ones.
	for scenario, want := range map[string]string{"memfd": "outer main", "moved": "inner outer", "orphaned": "inner outer"} {
		t.Run(scenario, func(t *testing.T) {
			for how, trace := range launchedAndAttached(t, program, scenario, library) {
				if calls, messages := namedCalls(t, trace); calls != want {
					t.Errorf("%s: got %q, want %q\n%s", how, calls, want, messages)
				}
			}
		})
	}
}

func TestFoldedFunctionsAreBothNamed(t *testing.T) {
	t.Parallel()
	testkit.Need(t, "ld.lld")
	program := buildNamed(t, "gcc", "-fno-ipa-icf", "-ffunction-sections", "-fuse-ld=lld", "-Wl,--icf=all")
	for how, trace := range launchedAndAttached(t, program, "plain") {
		text := reportWith(t, nil, trace, "--by", "leaked").Stdout
		if !regexp.MustCompile(`make_(apple or make_pear|pear or make_apple)`).MatchString(text) || !strings.Contains(text, "identical code") {
			t.Errorf("%s: got\n%s", how, text)
		}
	}
}

// startDebuginfod serves the debug files in a directory, and returns its URL once it has read them.
func startDebuginfod(t *testing.T, dir string) string {
	testkit.Need(t, "debuginfod")
	free, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	port := fmt.Sprint(free.Addr().(*net.TCPAddr).Port)
	_ = free.Close()
	server := exec.Command("debuginfod", "-p", port, "-d", ":memory:", "-F", dir)
	server.Env = append(os.Environ(), "DEBUGINFOD_URLS=")
	startUntilCleanup(t, server)
	return "http://127.0.0.1:" + port
}

func TestDebuginfod(t *testing.T) {
	t.Parallel()
	testkit.SkipIfShort(t)
	unstripped, stripped := buildNamed(t, "gcc"), filepath.Join(t.TempDir(), "named")
	testkit.MustRun(t, "objcopy", "--strip-all", unstripped, stripped)
	trace := recordQuestions(t, "--", stripped, "plain")
	cache := "DEBUGINFOD_CACHE_PATH=" + t.TempDir()

	otherBuild := buildNamed(t, "gcc", "-fno-plt")
	mistaken := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) { http.ServeFile(w, r, otherBuild) }))
	defer mistaken.Close()
	if calls, messages := namedCalls(t, trace, cache, "DEBUGINFOD_URLS="+mistaken.URL); !strings.HasPrefix(calls, "named+0x") || !strings.Contains(messages, "has the build id") {
		t.Errorf("with another build's file: got %q\n%s", calls, messages)
	}
	silent := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) { <-r.Context().Done() }))
	defer silent.Close()
	if _, messages := namedCalls(t, trace, cache, "DEBUGINFOD_URLS="+silent.URL, "DEBUGINFOD_TIMEOUT=1"); strings.Count(messages, "DEBUGINFOD_TIMEOUT") != 1 {
		t.Errorf("a silent server was not given up once:\n%s", messages)
	}

	url := startDebuginfod(t, filepath.Dir(unstripped))
	putFile(t, strings.TrimPrefix(cache, "DEBUGINFOD_CACHE_PATH="), "cache_miss_s", "0") // the server may not have read its files yet
	waitUntil(t, "the debug file is fetched", func() bool {
		calls, _ := namedCalls(t, trace, cache, "DEBUGINFOD_URLS="+url)
		return calls == "inner outer"
	})
	if calls, messages := namedCalls(t, trace, cache); calls != "inner outer" || strings.Contains(messages, "fetching") {
		t.Errorf("from the cache: got %q\n%s", calls, messages)
	}
}

func TestBlameFallsOnTheUsersLine(t *testing.T) {
	t.Parallel()
	testkit.SkipIfShort(t)
	for _, tc := range []struct{ compiler, source, line, flags string }{
		{"g++", "shop.cc", "shop.cc:14", "-O0"}, {"g++", "shop.cc", "shop.cc:14", "-O2"},
		{"clang++", "shop.cc", "shop.cc:14", "-O0 -stdlib=libc++"}, {"clang++", "shop.cc", "shop.cc:14", "-O2 -stdlib=libc++"},
		{"rustc", "shop.rs", "shop.rs:10", "-Copt-level=0"}, {"rustc", "shop.rs", "shop.rs:10", "-O"},
	} {
		t.Run(tc.compiler+tc.flags, func(t *testing.T) {
			program := testkit.Compile(t, tc.compiler, "shop", append(strings.Fields(tc.flags), "-g", "testdata/names/"+tc.source)...)
			trace := recordQuestions(t, "--", program)
			text := reportWith(t, nil, trace).Stdout
			first := regexp.MustCompile(`\nNot freed: .*\n  1\. .*\n +<?shop::Index>?::remember  ` + tc.line + `.*\n +\d+ \| .*rows.*1000.*\n +(mostly )?via `)
			if !first.MatchString(text) {
				t.Errorf("got\n%s", text)
			}
			for line := range strings.SplitSeq(text, "\n") {
				if utf8.RuneCountInString(line) > 120 {
					t.Errorf("too long: %s", line)
				}
			}
			if groups := ask(t, trace, "--group", "line").Groups; !strings.HasSuffix(groups[0].Name, tc.line) || groups[0].Leaked < 100_000 {
				t.Errorf("by line: %+v", groups)
			}
			if text := reportWith(t, nil, trace, "--no-source").Stdout; strings.Contains(text, " | ") {
				t.Errorf("--no-source gives\n%s", text)
			}
			if tc.compiler == "rustc" {
				return
			}
			if text := reportWith(t, nil, trace, "--group", "function", "--wrappers", "^shop::(pooled|Index::remember)$").Stdout; strings.Contains(text, "shop::") {
				t.Errorf("--wrappers gives\n%s", text)
			}
		})
	}
}

func TestDemoShowsMainAndItsLines(t *testing.T) {
	t.Parallel()
	out := testkit.MustRun(t, testkit.Binary(t), "demo")
	want := regexp.MustCompile(`open_session  demo.c:\d+  \(server\)\n.*malloc\(4096\);\n +handle_request .*\n +main  demo.c:`)
	if !want.MatchString(out) || strings.Contains(out, ".so") || strings.Contains(out, "Note:") {
		t.Errorf("got\n%s", out)
	}
}
