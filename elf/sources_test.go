package elf

import (
	"slices"
	"testing"
)

func TestSourcePaths(t *testing.T) {
	for _, tc := range []struct{ compileDir, name, want string }{
		{"/src", "a/../b.c", "/src/b.c"},
		{"./malloc", "../bits/c.h", "bits/c.h"},
		{"./malloc", "malloc/d.c", "malloc/d.c"},
		{`D:\我的 项目\entry\.cxx`, `..\src\main\cpp\e.cpp`, "D:/我的 项目/entry/src/main/cpp/e.cpp"},
		{`D:/app/.cxx`, `C:/sdk/include\c++\v1\vector`, "C:/sdk/include/c++/v1/vector"},
		{`\\server\share\app`, `src\f.c`, "//server/share/app/src/f.c"},
		{".", `entry\src\g.c`, "entry/src/g.c"},
	} {
		if got := sourcePath(tc.compileDir, tc.name); got != tc.want {
			t.Errorf("%+v: got %s", tc, got)
		}
	}
}

func TestSourcePlaces(t *testing.T) {
	finder := NewFinder(Options{SymbolDirs: []string{"/home/app"}})
	for source, want := range map[string][]string{
		"/ci/src/a.c":   {"/ci/src/a.c", "/home/app/ci/src/a.c", "/home/app/src/a.c"},
		"/ci/app/b.c":   {"/ci/app/b.c", "/home/app/ci/app/b.c", "/home/app/app/b.c", "/home/app/b.c"},
		"../../etc/c.c": {"/etc/c.c", "/home/app/etc/c.c"},
	} {
		if got := finder.SourcePlaces("/lib/libx.so", source); !slices.Equal(got, want) {
			t.Errorf("%s: got %q, want %q", source, got, want)
		}
	}
}
