package main

import (
	"fmt"
	"path/filepath"
	"strings"
)

// allocators records one program with jemalloc as a shared library and linked in.
func allocators() {
	archive := strings.TrimSpace(output("cc", "-print-file-name=libjemalloc_pic.a"))
	output("cc", "-O2", "-pthread", "-o", "churn-shared", "churn.c", "-ljemalloc")
	output("cc", "-O2", "-pthread", "-o", "churn-linked", "churn.c", archive, "-lm", "-lstdc++")
	shared := []string{"./churn-shared", "1", "3000000"}
	linked := []string{"./churn-linked", "1", "3000000"}
	c := inRounds(3**runs, shared, ours(shared...), linked, ours(linked...))
	if got := recorded("ours.htrace").Allocations; got < 3000000 {
		check(fmt.Errorf("with jemalloc linked in, %.0f allocations were recorded", got))
	}
	table("jemalloc, on `churn 1`", "Allocator", "Added CPU, s (times that of the shared one)")
	addedShared := c[1].addedCPU(c[0])
	row("shared", fmt.Sprintf("%.2f", addedShared))
	row("linked in", against("%.2f", c[3].addedCPU(c[2]), addedShared))
}

// scripts records Python and native frames, beside memray.
func scripts() {
	found := installed("memray")
	if len(found) == 0 {
		fmt.Println("\nmemray is not installed, so script frames were not measured.")
		return
	}
	python := filepath.Join(filepath.Dir(found[0]), "python")
	bare := []string{python, "objects.py"}
	memray := []string{python, "-m", "memray", "run", "--native", "--quiet", "--force", "-o", "memray.bin", "objects.py"}
	c := inRounds(*runs, oursWith(bare, "--script-frames"), bare, memray)
	if !strings.Contains(output("./nativehook", "report", "--format", "json", "ours.htrace"), `"script":true`) {
		check(fmt.Errorf("%s has no perf trampolines", python))
	}
	table("Python and native frames, on `objects.py`", "Profiler", "Added CPU, s (the share of memray's)")
	theirs := c[2].addedCPU(c[1])
	row("`memray run --native`", fmt.Sprintf("%.2f", theirs))
	row("`nativehook record --script-frames`", against("%.2f", c[0].addedCPU(c[1]), theirs))
	fmt.Printf("\nBare, %s takes %.2f s of CPU. memray is %s.\n",
		strings.TrimSpace(output(python, "--version")), c[1].cpu(), strings.TrimSpace(output(found[0], "--version")))
}
