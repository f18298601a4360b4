// The same known calls through each allocator's own entry points. -D chooses the allocator.
#include "scenario.h"

#include <dlfcn.h>
#include <sys/wait.h>

#if defined(JEMALLOC)
void *mallocx(size_t size, int flags);
void *rallocx(void *block, size_t size, int flags);
void sdallocx(void *block, size_t size, int flags);
#define TAKE(size) mallocx(size, 0)
#define TAKE_ALIGNED(size) mallocx(size, 6)
#define RESIZE(block, size) rallocx(block, size, 0)
#define DROP(block, size) sdallocx(block, size, 0)
#elif defined(MIMALLOC)
void *mi_heap_get_default(void);
void *mi_heap_malloc(void *heap, size_t size);
void *mi_calloc_aligned(size_t count, size_t size, size_t alignment);
void *mi_heap_recalloc_aligned_at(void *heap, void *block, size_t count, size_t size, size_t alignment, size_t offset);
void mi_free_size(void *block, size_t size);
#define TAKE(size) mi_heap_malloc(mi_heap_get_default(), size)
#define TAKE_ALIGNED(size) mi_calloc_aligned(2, size / 2, 64)
#define RESIZE(block, size) mi_heap_recalloc_aligned_at(mi_heap_get_default(), block, 2, size / 2, 32, 0)
#define DROP(block, size) mi_free_size(block, size)
#elif defined(TCMALLOC)
void *tc_new(size_t size);
void *tc_memalign(size_t alignment, size_t size);
void *tc_realloc(void *block, size_t size);
void tc_free_sized(void *block, size_t size);
#define TAKE(size) tc_new(size)
#define TAKE_ALIGNED(size) tc_memalign(64, size)
#define RESIZE(block, size) tc_realloc(block, size)
#define DROP(block, size) tc_free_sized(block, size)
#else
void *__libc_malloc(size_t size);
void *__libc_memalign(size_t alignment, size_t size);
void *__libc_realloc(void *block, size_t size);
void __libc_free(void *block);
#define TAKE(size) __libc_malloc(size)
#define TAKE_ALIGNED(size) __libc_memalign(64, size)
#define RESIZE(block, size) __libc_realloc(block, size)
#define DROP(block, size) __libc_free(block)
#endif

#ifdef WRAPS_MALLOC // a malloc that adds a header, and calls another entry point

void *malloc(size_t size) { return (char *)__libc_malloc(size + 16) + 16; }

void free(void *block) {
    if (block) __libc_free((char *)block - 16);
}

void *calloc(size_t count, size_t size) { return memset(malloc(count * size), 0, count * size); }

#elif defined(PLUGIN)

void *plugin_takes(void) { return keep(malloc(7777)); }

void plugin_drops(void *block) { free(block); }

#else

FRAME static void own_leaks(void) {
    for (int i = 0; i < 10; i++) keep(TAKE(100));
    CHECK((uintptr_t)keep(TAKE_ALIGNED(640)) % 64 == 0);
}

FRAME static void crossed(void) {
    for (int i = 0; i < 1000; i++) {
        DROP(keep(malloc(48)), 48);
        free(keep(TAKE(80)));
    }
}

FRAME static void resized(void) {
    char *block = strcpy(calloc(1, 10), "intact");
    block = RESIZE(block, 5000);
    block = realloc(block, 70000);
    CHECK(strcmp(keep(RESIZE(block, 300)), "intact") == 0);
}

FRAME static void by_reference(void) {
    void *block;
    CHECK(posix_memalign(&block, 256, 900) == 0);
}

static void *in_thread(void *unused) {
    crossed();
    return unused;
}

static void known(char **args) {
    (void)args;
    own_leaks();
    resized();
    by_reference();
    run_threads(2, in_thread);
    if (fork() == 0) own_leaks(), _exit(0);
    CHECK(wait(NULL) > 0);
}

FRAME static void standard(char **args) {
    (void)args;
    for (int i = 0; i < 1000; i++) free(keep(malloc(48)));
    keep(calloc(3, 100));
}

FRAME static void *given(void) { return keep(malloc(50000)); }

static void deep_bound(char **args) {
    void *plugin = dlopen(args[0], RTLD_LAZY | RTLD_DEEPBIND);
    CHECK(plugin);
    ((void *(*)(void))dlsym(plugin, "plugin_takes"))();
    ((void (*)(void *))dlsym(plugin, "plugin_drops"))(given());
}

// The allocator comes late, and comes twice.
FRAME static void loaded_later(char **args) {
    for (int i = 0; i < 2; i++) {
        void *library = dlopen(args[0], RTLD_NOW);
        CHECK(library);
        keep(((void *(*)(const char *))dlsym(library, "mi_strdup"))("eleven byte"));
        dlclose(library);
    }
}

// Does its known calls for each line of input.
static void obey(char **args) {
    (void)args;
    CHECK(write(1, "ready\n", 6) == 6);
    for (char line[2]; read(0, line, 2) == 2;) {
        own_leaks();
        crossed();
        CHECK(write(1, "done\n", 5) == 5);
    }
}

int main(int argc, char **argv) {
    SCENARIO(known);
    SCENARIO(standard);
    SCENARIO(deep_bound);
    SCENARIO(loaded_later);
    SCENARIO(obey);
    return 2;
}

#endif
