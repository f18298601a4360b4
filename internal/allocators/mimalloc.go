package allocators

import (
	"regexp"
	"strings"

	"nativehook/internal/event"
)

var mimalloc = family{
	name:     "mimalloc",
	prefixes: []string{"mi_"},
	code:     regexp.MustCompile(`^_*mi_`),
	own:      mimallocSignatures(),
	// The last three are for programs from Windows, and make no block that a Linux program would keep.
	others: regexp.MustCompile(`^((t?heap|subproc|pprof_profiler)_(new|new_ex|new_in_arena|delete)|subproc_destroy|malloc_(good_|usable_)?size|` +
		`register_deferred_free|arena_\w+|\w*visit\w*|wcsdup|w?dupenv_s)$`),
}

// mimallocForms are its functions in their plainest form.
var mimallocForms = signatures{
	event.Allocate: `malloc(size); calloc(count, size); malloc_small(size); zalloc(size); zalloc_small(size); mallocn(count, size);
		malloc_aligned(size, alignment); malloc_aligned_at(size, alignment);
		zalloc_aligned(size, alignment); zalloc_aligned_at(size, alignment);
		calloc_aligned(count, size, alignment); calloc_aligned_at(count, size, alignment);
		new(size); new_nothrow(size); new_n(count, size); new_aligned(size, alignment); new_aligned_nothrow(size, alignment);
		alloc_new(size); alloc_new_n(count, size); alloc_new_nothrow(size);
		wmalloc_small(size); wzalloc_small(size); umalloc(size); umalloc_small(size); uzalloc_small(size); ucalloc(count, size);
		umalloc_aligned(size, alignment); uzalloc_aligned(size, alignment)`,
	event.Duplicate: `strdup(); strndup(); mbsdup(); realpath(_, ptr)`,
	event.Resize: `realloc(ptr, size); expand(ptr, size); _expand(ptr, size); rezalloc(ptr, size); new_realloc(ptr, size);
		reallocn(ptr, count, size); recalloc(ptr, count, size); new_reallocn(ptr, count, size); urealloc(ptr, size);
		realloc_aligned(ptr, size, alignment); realloc_aligned_at(ptr, size, alignment);
		rezalloc_aligned(ptr, size, alignment); rezalloc_aligned_at(ptr, size, alignment);
		recalloc_aligned(ptr, count, size, alignment); recalloc_aligned_at(ptr, count, size, alignment);
		aligned_recalloc(ptr, count, size, alignment); aligned_offset_recalloc(ptr, count, size, alignment)`,
	event.ResizeOrRelease: `reallocf(ptr, size)`,
	event.Release:         `free(ptr); ufree(ptr); free_small(ptr); free_small_local(ptr); free_size(ptr); free_aligned(ptr); free_size_aligned(ptr)`,
}

// mimallocSignatures has each form also for a heap and for a thread's heap, and each release also
// for a pointer that is not null. A release of mimalloc defines only some of these.
func mimallocSignatures() signatures {
	all := signatures{event.DestroyHeap: `heap_destroy(ptr)`, event.VisitHeap: `heap_visit_blocks()`}
	for role, list := range mimallocForms {
		var forms []string
		for signature := range strings.SplitSeq(list, ";") {
			name, arguments, _ := strings.Cut(strings.TrimSpace(signature), "(")
			afterHeap := strings.Replace("(_, "+arguments, ", )", ")", 1)
			forms = append(forms, signature, "heap_"+name+afterHeap, "theap_"+name+afterHeap)
			if role == event.Release {
				forms = append(forms, name+"_nonnull("+arguments)
			}
		}
		all[role] = strings.Join(forms, ";")
	}
	return all
}
