// Command bench measures nativehook beside its peers. Run it through scripts/bench.
package main

import (
	"flag"
	"fmt"
	"log"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"runtime"
	"slices"
	"strings"
	"time"
)

var (
	runs = flag.Int("runs", 5, "interleaved runs of each command; the median is reported")
	only = flag.String("only", "overhead,scripts,server,threads,turns,sampling,allocators,census,holders,stock,app,scale,library,perf,live,forks",
		"the sections to run; there are also earlier and soak")
	matching  = flag.String("workload", "", "run only the workloads whose name contains this")
	workloads = flag.String("workloads", "internal/testing/bench/testdata", "the folder with the workloads' files")
)

// A workload is a command, run in the scratch folder.
type workload struct {
	name string
	argv []string
}

func main() {
	log.SetFlags(0)
	flag.Parse()
	checkout := must(os.Getwd())
	scratch := must(os.MkdirTemp("", "nativehook-bench-"))
	defer os.RemoveAll(scratch)
	check(os.CopyFS(scratch, os.DirFS(*workloads)))
	check(os.Setenv("CGO_ENABLED", "0"))
	check(os.Setenv("PYTHONMALLOC", "malloc"))
	output("go", "build", "-o", filepath.Join(scratch, "nativehook"), ".")
	check(os.Chdir(scratch))
	all := prepare()

	model := regexp.MustCompile(`model name\s*: (.*)`).FindStringSubmatch(string(must(os.ReadFile("/proc/cpuinfo"))) + "model name: unknown processor")
	fmt.Printf("%s, %d CPUs, %s, %s. Medians of %d interleaved runs.\n", model[1], runtime.NumCPU(),
		strings.TrimSpace(output("uname", "-sm")), runtime.Version(), *runs)
	sections := map[string]func(){
		"overhead":   func() { overhead(all) },
		"earlier":    func() { earlier(all) },
		"sampling":   func() { sampling(all) },
		"census":     func() { census(all) },
		"stock":      func() { stock(checkout) },
		"app":        func() { inApp(checkout) },
		"scripts":    scripts,
		"server":     server,
		"threads":    threads,
		"turns":      turns,
		"perf":       perfScript,
		"scale":      scale,
		"library":    library,
		"allocators": allocators,
		"live":       live,
		"forks":      forks,
		"holders":    holders,
		"soak":       soak,
	}
	for name := range strings.SplitSeq(*only, ",") {
		if sections[name] == nil {
			log.Panicf("no section is called %q", name)
		}
		progress("%s", name)
		sections[name]()
	}
}

var began = time.Now()

// progress goes to stderr, so that stdout holds only the tables.
func progress(format string, args ...any) {
	log.Printf("%6s  %s", time.Since(began).Round(time.Second), fmt.Sprintf(format, args...))
}

func prepare() []workload {
	for _, program := range []string{"churn", "forks", "handoff", "scale", "turns"} {
		output("cc", "-O2", "-pthread", "-o", program, program+".c")
	}
	output(ours("true")...) // compiles the client, once
	return slices.DeleteFunc([]workload{
		{"churn 1", []string{"./churn", "1", "3000000"}},
		{"churn 4", []string{"./churn", "4", "750000"}},
		{"sqlite3", []string{"sqlite3", ":memory:", ".read rows.sql"}},
		{"python3", []string{"/usr/bin/python3", "objects.py"}},
		{"clang", []string{"clang++", "-O1", "-c", "compiled.cc", "-o", "/dev/null"}}, // on cc1plus, heaptrack runs out of memory
		{"handoff 64", []string{"./handoff", "64", "3200000"}},
	}, func(w workload) bool { return !strings.Contains(w.name, *matching) })
}

// ours returns the command that records argv.
func ours(argv ...string) []string { return oursWith(argv) }

func oursWith(argv []string, options ...string) []string {
	return slices.Concat([]string{"./nativehook", "record", "--quiet", "-o", "ours.htrace"}, options, []string{"--"}, argv)
}

func output(argv ...string) string {
	cmd := exec.Command(argv[0], argv[1:]...)
	var stderr strings.Builder
	cmd.Stderr = &stderr
	out, err := cmd.Output()
	if err != nil {
		log.Panicf("%q: %v\n%s%s", argv, err, out, &stderr)
	}
	return string(out)
}

// check panics, so that the scratch folder is still removed.
func check(err error) {
	if err != nil {
		log.Panic(err)
	}
}

func must[T any](value T, err error) T {
	check(err)
	return value
}

// table prints a heading and the top of a Markdown table.
func table(title string, columns ...string) {
	fmt.Printf("\n### %s\n\n| %s |\n|%s\n", title, strings.Join(columns, " | "), strings.Repeat("---|", len(columns)))
}

func row(cells ...string) { fmt.Printf("| %s |\n", strings.Join(cells, " | ")) }
