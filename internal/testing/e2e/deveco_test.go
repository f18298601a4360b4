package e2e

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"nativehook/elf"
	"nativehook/internal/testing/testkit"
)

// leakingLine is where the stock app allocates the largest block that it leaves.
const leakingLine = "else hook_malloc(addr, size);"

// leakingPlace returns the file and the number of leakingLine.
func leakingPlace(t *testing.T) string {
	before, _, _ := strings.Cut(contentsOf(t, filepath.Join(stockSources(), "app.c")), leakingLine)
	return fmt.Sprintf("app.c:%d", strings.Count(before, "\n")+1)
}

func stockSources() string {
	return filepath.Join(testkit.Root(), "internal", "testing", "testkit", "testdata", "stock")
}

func put(t *testing.T, path, contents string) {
	mustSucceed(t, os.MkdirAll(filepath.Dir(path), 0o755))
	testkit.WriteProgram(t, path, []byte(contents))
}

// buildDevEcoProject lays the stock app out as DevEco Studio does, with the paths of a build on Windows.
// It returns the project, and the stripped program.
func buildDevEcoProject(t *testing.T, m testkit.Machine) (project, stripped string) {
	project = filepath.Join(t.TempDir(), "我的 project")
	sources := stockSources()
	app := testkit.Compile(t, m.Triple+"-gcc", "app", "-g", "-O1", "-static", "-fno-omit-frame-pointer", "-Wl,--eh-frame-hdr,--build-id", "-DRELEASE=600",
		"-fdebug-prefix-map="+sources+`=D:\用户\My App\entry\src\main\cpp`, filepath.Join(sources, "app.c"))
	put(t, filepath.Join(project, "entry/src/main/cpp/app.c"), strings.ReplaceAll(contentsOf(t, filepath.Join(sources, "app.c")), "\n", "\r\n"))
	intermediates := filepath.Join(project, "entry/build/default/intermediates")
	for _, dir := range []string{"cmake/default/obj", "libs/default", "stripped_native_libs/default"} {
		stripped = filepath.Join(intermediates, dir, m.Arch, "libentry.so")
		put(t, stripped, contentsOf(t, app))
	}
	testkit.MustRun(t, m.Triple+"-strip", stripped)
	return project, stripped
}

func TestADevEcoProjectGivesItsOwnLines(t *testing.T) {
	t.Parallel()
	project, stripped := buildDevEcoProject(t, testkit.Native)
	d := (&stockDevice{Machine: testkit.Native, app: filepath.Join(t.TempDir(), "installed")}).another(t, "6.0")
	put(t, d.app, contentsOf(t, stripped))
	d.record(t)
	mustSucceed(t, os.Remove(d.app))
	text := testkit.MustRun(t, testkit.QuickBinary(t), "report", d.output, "--symbols", project)
	if !strings.Contains(text, "descend  "+leakingPlace(t)+" ") || !strings.Contains(text, leakingLine) || strings.Contains(text, "has changed") {
		t.Errorf("the report lacks the app's line, or doubts it:\n%s", text)
	}
}

// The stock tools record no build ids.
func TestADevEcoProjectIsSearchedByNameAndArchitecture(t *testing.T) {
	t.Parallel()
	project := t.TempDir()
	source := filepath.Join(project, "entry.c")
	put(t, source, "int entry(int x) { return x + 1; }\n")
	build := func(m testkit.Machine, place string, flags ...string) {
		library := testkit.Compile(t, m.Triple+"-gcc", "libentry.so", append(flags, "-g", "-shared", "-nostdlib", "-Wl,--build-id", source)...)
		for _, kind := range []string{"cmake", "libs"} {
			put(t, filepath.Join(project, "entry/build", kind, place, "libentry.so"), contentsOf(t, library))
		}
	}
	find := func(module string) (found, warnings string) {
		finder := elf.NewFinder(elf.Options{SymbolDirs: []string{project}, Warn: func(message string) { warnings += message }})
		defer finder.Close()
		if file := finder.Find("/data/storage/el1/bundle/"+module, nil); file != nil {
			found = filepath.Base(filepath.Dir(file.Name()))
		}
		return found, warnings
	}
	build(testkit.ARM64, "arm64-v8a")
	build(testkit.ARM, "armeabi-v7a")
	for module, want := range map[string]string{"libs/arm64/libentry.so": "arm64-v8a", "libs/arm/libentry.so": "armeabi-v7a", "libs/x86_64/libentry.so": ""} {
		if found, warnings := find(module); found != want || warnings != "" {
			t.Errorf("%s: found the one in %q, want %q; %s", module, found, want, warnings)
		}
	}
	build(testkit.ARM64, "release", "-O2")
	if found, warnings := find("libs/arm64/libentry.so"); found != "" || !strings.Contains(warnings, "there are 2 builds of it") {
		t.Errorf("of two builds, the one in %q was taken; %s", found, warnings)
	}
}
