package allocators

import (
	"fmt"
	"regexp"
	"strings"

	"nativehook/internal/allocators/signature"
	"nativehook/internal/event"
)

// signatures lists functions by their role, each as "name(argument, ...)", with semicolons between.
// An argument is ptr, size, count, alignment, extra or _, and those after the last that matters are left out.
type signatures map[event.Role]string

// A family is an allocator. Under each of its prefixes it may have the standard functions and its own.
type family struct {
	name     string
	prefixes []string
	own      signatures
	// code matches the symbols of its functions and variables, where it is linked into another file.
	code *regexp.Regexp
	// others matches, without the prefix, its exported functions that sound like entry points and are none. If it
	// is set, any further one that the table lacks makes the coverage incomplete.
	others *regexp.Regexp
}

var standard = signatures{
	event.Allocate: `malloc(size); calloc(count, size); valloc(size); pvalloc(size);
		memalign(alignment, size); aligned_alloc(alignment, size)`,
	event.AllocateThrough: `posix_memalign(ptr, alignment, size)`,
	event.Resize:          `realloc(ptr, size); reallocarray(ptr, count, size)`,
	event.ResizeThrough:   `reallocarr(ptr, count, size)`,
	event.ResizeOrRelease: `reallocf(ptr, size)`,
	event.Release:         `free(ptr); cfree(ptr); free_sized(ptr); free_aligned_sized(ptr)`,
}

// jemalloc can be built with any prefix, which is then found from its mallocx or sdallocx.
var jemalloc = family{name: "jemalloc", prefixes: []string{"je_", "_rjem_"}, code: regexp.MustCompile(`^(_rjem_)?je_`), own: signatures{
	event.Allocate:      `mallocx(size)`,
	event.Resize:        `rallocx(ptr, size)`,
	event.ResizeInPlace: `xallocx(ptr, size, extra)`,
	event.Release:       `dallocx(ptr); sdallocx(ptr)`,
}}

// Google's tcmalloc is known by its internal names. A compiler may call it under any prefix of the form __alloc_token_N_.
var googleTCMalloc = family{name: "tcmalloc", code: tcmallocCode}

const googleMarker = "TCMallocInternalMalloc"

var (
	tcmallocCode = regexp.MustCompile(`(?i)tcmalloc|^tc_|SysAllocator|MallocExtension`)
	tokenPrefix  = regexp.MustCompile(`^__alloc_token_\d+_`)
)

var tcmallocOthers = regexp.MustCompile(`^(malloc_size|malloc_stats|nallocx|(query|set)_new_mode)$`)

var families = []family{
	jemalloc,
	mimalloc,
	googleTCMalloc,
	{name: "tcmalloc", prefixes: []string{"tc_"}, code: tcmallocCode, others: tcmallocOthers, own: signatures{
		event.Allocate: `malloc_skip_new_handler(size); new(size); new_nothrow(size); newarray(size); newarray_nothrow(size);
			new_aligned(size, alignment); new_aligned_nothrow(size, alignment);
			newarray_aligned(size, alignment); newarray_aligned_nothrow(size, alignment)`,
		event.Release: `delete(ptr); delete_sized(ptr); delete_nothrow(ptr);
			delete_aligned(ptr); delete_sized_aligned(ptr); delete_aligned_nothrow(ptr);
			deletearray(ptr); deletearray_sized(ptr); deletearray_nothrow(ptr);
			deletearray_aligned(ptr); deletearray_sized_aligned(ptr); deletearray_aligned_nothrow(ptr)`,
	}},
	{name: "tbbmalloc", prefixes: []string{"scalable_"}, own: signatures{
		event.Allocate: `aligned_malloc(size, alignment)`,
		event.Resize:   `aligned_realloc(ptr, size, alignment)`,
		event.Release:  `aligned_free(ptr)`,
	}},
	{name: "snmalloc", prefixes: []string{"sn_"}, own: signatures{
		event.Allocate: `rust_alloc(alignment, size); rust_alloc_zeroed(alignment, size)`,
		event.Resize:   `rust_realloc(ptr, alignment, _, size)`,
		event.Release:  `rust_dealloc(ptr)`,
	}},
	{name: "rpmalloc", prefixes: []string{"rp"}, own: signatures{
		event.Allocate: `aligned_calloc(alignment, count, size)`,
		event.Resize:   `aligned_realloc(ptr, alignment, size)`,
	}},
	// Any other is known by the standard names, and by glibc's aliases of them.
	{prefixes: []string{"", "__libc_"}},
}

// companions count in a file that has an allocator. Elsewhere they only pass their calls on to one.
var companions = signatures{
	event.Allocate: operatorsNew("m") + operatorsNew("j") + `_aligned_malloc(alignment, size); __aligned_alloc(alignment, size);
		__size_returning_new(size); __size_returning_new_hot_cold(size);
		__size_returning_new_aligned(size, alignment); __size_returning_new_aligned_hot_cold(size, alignment);
		alloc_at_least(size); aligned_alloc_at_least(alignment, size)`,
	event.AllocateThrough: `__posix_memalign(ptr, alignment, size)`,
	event.Release:         operatorsDelete("m") + operatorsDelete("j") + `vfree(ptr); sdallocx(ptr)`,
}

const (
	nothrow   = "RKSt9nothrow_t"
	aligned   = "St11align_val_t"
	hotOrCold = "12__hot_cold_t"
)

// operatorsNew takes the letter by which size_t is mangled.
func operatorsNew(size string) (list string) {
	for _, name := range []string{"_Znw" + size, "_Zna" + size} {
		for _, rest := range []string{"", nothrow, hotOrCold, nothrow + hotOrCold} {
			list += fmt.Sprintf("%[1]s%[2]s(size); %[1]s%[3]s%[2]s(size, alignment);", name, rest, aligned)
		}
	}
	return list
}

func operatorsDelete(size string) (list string) {
	for _, form := range []string{"", size, nothrow, aligned, size + aligned, aligned + nothrow} {
		list += fmt.Sprintf("_ZdlPv%[1]s(ptr); _ZdaPv%[1]s(ptr);", form)
	}
	return list
}

// shapesOf returns the shapes of some tables by name.
func shapesOf(tables ...signatures) map[string]event.Shape {
	shapes := map[string]event.Shape{}
	for _, table := range tables {
		for role, list := range table {
			for text := range strings.SplitSeq(list, ";") {
				name, shape, err := signature.Parse(text, role)
				if err != nil {
					panic(err) // the tables are ours
				}
				shape.CountsWords = strings.HasSuffix(name, "wmalloc_small") || strings.HasSuffix(name, "wzalloc_small") // mimalloc's
				shapes[name] = shape
			}
		}
	}
	return shapes
}
