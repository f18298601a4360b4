// The definitions that our hooks stand in front of.
#include "client.h"

// The C functions that we wrap. Each hook is exported under the same name.
#define WRAPPED(X) \
    /* heap.c */ \
    X(malloc) X(calloc) X(realloc) X(reallocarray) X(free) X(free_sized) X(free_aligned_sized) \
    X(posix_memalign) X(aligned_alloc) X(memalign) X(valloc) X(pvalloc) \
    /* mappings.c */ \
    X(mmap) X(mmap64) X(munmap) X(mremap) X(sbrk) X(shmat) X(shmdt) \
    /* jumps.c */ \
    X(longjmp) X(_longjmp) X(siglongjmp) X(__longjmp_chk) \
    /* unloading.c */ \
    X(dlclose) \
    /* programs.c */ \
    X(execve) X(execvpe) X(execv) X(execvp) X(fexecve) X(execl) X(execlp) X(execle) \
    X(posix_spawn) X(posix_spawnp) X(system) X(popen) \
    /* exit.c */ \
    X(_exit) X(_Exit) X(daemon) \
    /* children.c */ \
    X(wait) X(waitpid) X(wait3) X(wait4) X(waitid) \
    /* watch.c */ \
    X(prctl) X(pthread_setname_np) X(syscall) X(mprotect) X(madvise) \
    X(mlockall) X(setrlimit) X(setrlimit64) X(prlimit) X(prlimit64) \
    /* joining.c */ \
    X(pthread_create) X(pthread_detach) X(pthread_join) X(pthread_tryjoin_np) X(pthread_timedjoin_np)

#define DECLARE_SLOT(name) void *name;

static struct {
    WRAPPED(DECLARE_SLOT)
    bool found;
} next;

RARE void find_wrapped(void) {
    if (LOAD(next.found)) return;
#define FIND(name) STORE(next.name, find_next(#name));
    WRAPPED(FIND)
    STORE(next.found, true);
}

INLINE void *next_definition(void **slot) {
    if (UNLIKELY(!PEEK(*slot))) find_wrapped();
    return PEEK(*slot);
}

// The function that a hook passes its call on to. It is null if libc has none.
#define NEXT(name) ((__typeof__(&hooked_##name))next_definition(&next.name))

// The same for a function that glibc before 2.34 has in libpthread or libdl, which can be loaded after us.
#define NEXT_IF_LOADED(name) (NEXT(name) ? NEXT(name) : (STORE(next.name, find_next(#name)), NEXT(name)))
