package census

import (
	"slices"
	"strings"

	"nativehook/internal/linux/pages"
)

// A regionKind says what those pages of a region are that no block or live mapping claims.
type regionKind struct {
	// owner has them. It is unclaimed for anonymous memory of which nothing is known.
	owner Class
	// leading has those below the first claimed page. The kernel joins neighbouring anonymous
	// mappings into one region, so a stack or a bss may be only its start.
	leading  Class
	isModule bool
}

const (
	// largestGuard tells a stack's guard from the unused end of the arena below.
	largestGuard = 256 << 10
	// arenaAlignment is that of each heap that glibc makes for threads.
	arenaAlignment = 64 << 20
)

func kindOf(regions []pages.Region, i int, modules map[string]bool) regionKind {
	r := &regions[i]
	var below pages.Region
	if i > 0 && regions[i-1].End == r.Start {
		below = regions[i-1]
	}
	switch {
	case isProfilers(r.Path):
		return regionKind{owner: Profiler}
	case r.Path == "[heap]" || hasPrefix(r.Path, "[anon:native_heap", "[anon:libc_malloc", "[anon:scudo", "[anon: glibc: malloc", "[anon:jemalloc"):
		return regionKind{owner: AllocatorFree}
	case hasPrefix(r.Path, "[stack", "[anon:stack", "[anon:signal_stack", "[anon: glibc: pthread"):
		return regionKind{owner: Stack}
	case strings.HasSuffix(r.Path, "bss]"):
		return regionKind{owner: Data}
	case r.IsAnonymous():
		return kindOfAnonymous(r, &below, modules)
	case r.Shared || hasPrefix(r.Path, "/dev/zero", "/memfd:") && !modules[r.Path]:
		return regionKind{owner: Mapping}
	case r.Path == "[vdso]":
		return regionKind{owner: File}
	case r.Path[0] == '[' || r.Device:
		return regionKind{owner: Other}
	case modules[r.Path] && r.Writable:
		return regionKind{owner: Data}
	}
	return regionKind{owner: File, isModule: modules[r.Path]}
}

func kindOfAnonymous(r, below *pages.Region, modules map[string]bool) regionKind {
	switch {
	case below.Writable && isProfilers(below.Path) && modules[below.Path]:
		return regionKind{leading: Profiler}
	case below.Writable && modules[below.Path]:
		return regionKind{leading: Data}
	case r.GuardBytes > 0 && r.GuardBytes <= largestGuard && r.Writable:
		return regionKind{leading: Stack}
	case r.Start%arenaAlignment == 0 && r.Writable:
		return regionKind{owner: AllocatorFree}
	}
	return regionKind{}
}

// isProfilers knows the ring and the library of both kinds of client.
func isProfilers(path string) bool {
	name := strings.TrimPrefix(path[strings.LastIndexByte(path, '/')+1:], "memfd:")
	isRing := hasPrefix(path, "/memfd:nativehook", "/dev/ashmem/nativehook-")
	return isRing || hasPrefix(name, "libnativehook-", "libnative_hook.z.so")
}

// modulePaths returns the files that have code mapped.
func modulePaths(regions []pages.Region) map[string]bool {
	modules := map[string]bool{}
	for _, r := range regions {
		if r.Executable && strings.HasPrefix(r.Path, "/") {
			modules[r.Path] = true
		}
	}
	return modules
}

func hasPrefix(text string, prefixes ...string) bool {
	return slices.ContainsFunc(prefixes, func(prefix string) bool { return strings.HasPrefix(text, prefix) })
}
