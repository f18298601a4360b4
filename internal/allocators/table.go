package allocators

import (
	"fmt"
	"strings"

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
var jemalloc = family{"jemalloc", []string{"je_", "_rjem_"}, signatures{
	event.Allocate:      `mallocx(size)`,
	event.Resize:        `rallocx(ptr, size)`,
	event.ResizeInPlace: `xallocx(ptr, size, extra)`,
	event.Release:       `dallocx(ptr); sdallocx(ptr)`,
}}

var families = []family{
	jemalloc,
	{"mimalloc", []string{"mi_"}, signatures{
		event.Allocate: `malloc_small(size); zalloc(size); zalloc_small(size); mallocn(count, size);
			malloc_aligned(size, alignment); malloc_aligned_at(size, alignment);
			zalloc_aligned(size, alignment); zalloc_aligned_at(size, alignment);
			calloc_aligned(count, size, alignment); calloc_aligned_at(count, size, alignment);
			new(size); new_nothrow(size); new_n(count, size); new_aligned(size, alignment); new_aligned_nothrow(size, alignment);
			umalloc(size); umalloc_small(size); uzalloc_small(size); ucalloc(count, size);
			umalloc_aligned(size, alignment); uzalloc_aligned(size, alignment);
			theap_malloc(_, size); theap_malloc_small(_, size); theap_zalloc(_, size); theap_zalloc_small(_, size);
			theap_calloc(_, count, size); theap_malloc_aligned(_, size, alignment);
			heap_malloc(_, size); heap_malloc_small(_, size); heap_zalloc(_, size); heap_zalloc_small(_, size); heap_alloc_new(_, size);
			heap_calloc(_, count, size); heap_mallocn(_, count, size); heap_alloc_new_n(_, count, size);
			heap_malloc_aligned(_, size, alignment); heap_malloc_aligned_at(_, size, alignment);
			heap_zalloc_aligned(_, size, alignment); heap_zalloc_aligned_at(_, size, alignment);
			heap_calloc_aligned(_, count, size, alignment); heap_calloc_aligned_at(_, count, size, alignment)`,
		event.Duplicate: `strdup(); strndup(); mbsdup(); heap_strdup(); heap_strndup()`,
		event.Resize: `expand(ptr, size); _expand(ptr, size); rezalloc(ptr, size); new_realloc(ptr, size);
			reallocn(ptr, count, size); recalloc(ptr, count, size); new_reallocn(ptr, count, size);
			realloc_aligned(ptr, size, alignment); realloc_aligned_at(ptr, size, alignment);
			rezalloc_aligned(ptr, size, alignment); rezalloc_aligned_at(ptr, size, alignment);
			recalloc_aligned(ptr, count, size, alignment); recalloc_aligned_at(ptr, count, size, alignment);
			aligned_recalloc(ptr, count, size, alignment); aligned_offset_recalloc(ptr, count, size, alignment);
			urealloc(ptr, size); theap_realloc(_, ptr, size); heap_realloc(_, ptr, size); heap_rezalloc(_, ptr, size);
			heap_reallocn(_, ptr, count, size); heap_recalloc(_, ptr, count, size);
			heap_realloc_aligned(_, ptr, size, alignment); heap_realloc_aligned_at(_, ptr, size, alignment);
			heap_rezalloc_aligned(_, ptr, size, alignment); heap_rezalloc_aligned_at(_, ptr, size, alignment);
			heap_recalloc_aligned(_, ptr, count, size, alignment); heap_recalloc_aligned_at(_, ptr, count, size, alignment)`,
		event.ResizeOrRelease: `heap_reallocf(_, ptr, size)`,
		event.Release:         `ufree(ptr); free_small(ptr); free_size(ptr); free_aligned(ptr); free_size_aligned(ptr)`,
	}},
	{"tcmalloc", []string{"tc_"}, signatures{
		event.Allocate: `malloc_skip_new_handler(size); new(size); new_nothrow(size); newarray(size); newarray_nothrow(size);
			new_aligned(size, alignment); new_aligned_nothrow(size, alignment);
			newarray_aligned(size, alignment); newarray_aligned_nothrow(size, alignment)`,
		event.Release: `delete(ptr); delete_sized(ptr); delete_nothrow(ptr);
			delete_aligned(ptr); delete_sized_aligned(ptr); delete_aligned_nothrow(ptr);
			deletearray(ptr); deletearray_sized(ptr); deletearray_nothrow(ptr);
			deletearray_aligned(ptr); deletearray_sized_aligned(ptr); deletearray_aligned_nothrow(ptr)`,
	}},
	{"tbbmalloc", []string{"scalable_"}, signatures{
		event.Allocate: `aligned_malloc(size, alignment)`,
		event.Resize:   `aligned_realloc(ptr, size, alignment)`,
		event.Release:  `aligned_free(ptr)`,
	}},
	{"snmalloc", []string{"sn_"}, signatures{
		event.Allocate: `rust_alloc(alignment, size); rust_alloc_zeroed(alignment, size)`,
		event.Resize:   `rust_realloc(ptr, alignment, _, size)`,
		event.Release:  `rust_dealloc(ptr)`,
	}},
	{"rpmalloc", []string{"rp"}, signatures{
		event.Allocate: `aligned_calloc(alignment, count, size)`,
		event.Resize:   `aligned_realloc(ptr, alignment, size)`,
	}},
	// Any other is known by the standard names, and by glibc's aliases of them.
	{"", []string{"", "__libc_"}, nil},
}

// companions count in a file that has an allocator. Elsewhere they only pass their calls on to one.
var companions = signatures{
	event.Allocate:        operatorsNew("m") + operatorsNew("j") + `_aligned_malloc(alignment, size); __size_returning_new(size)`,
	event.AllocateThrough: `__posix_memalign(ptr, alignment, size)`,
	event.Release:         operatorsDelete("m") + operatorsDelete("j") + `vfree(ptr)`,
}

const (
	nothrow = "RKSt9nothrow_t"
	aligned = "St11align_val_t"
)

// operatorsNew takes the letter by which size_t is mangled.
func operatorsNew(size string) (list string) {
	for _, name := range []string{"_Znw" + size, "_Zna" + size} {
		list += fmt.Sprintf("%[1]s(size); %[1]s%[2]s(size); %[1]s%[3]s(size, alignment); %[1]s%[3]s%[2]s(size, alignment);", name, nothrow, aligned)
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
			for signature := range strings.SplitSeq(list, ";") {
				name, shape, err := parseSignature(signature, role)
				if err != nil {
					panic(err) // the tables are ours
				}
				shapes[name] = shape
			}
		}
	}
	return shapes
}
