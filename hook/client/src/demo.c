// The program behind `nativehook demo`: a small server with one fault of each kind.
// It is a library whose constructor does all the work, so that one build runs on any libc.
#include <stddef.h>

void *malloc(size_t size);
void free(void *block);
int usleep(unsigned microseconds);
void _exit(int status);

#define FUNCTION __attribute__((noinline, visibility("default")))
#define REQUESTS 400
#define CACHED 32

static void *volatile newest;

static inline __attribute__((always_inline)) void *allocate(size_t size) { return newest = malloc(size); }

// The leak: nothing ever frees a session.
FUNCTION void open_session(void) { allocate(4096); }

// Not a leak: it stops growing, and is emptied at the end.
FUNCTION void cache_page(void **slot) {
    free(*slot);
    *slot = allocate(16384);
}

// The peak: large, but soon given back.
FUNCTION void export_report(void) {
    void *table = allocate(8 << 20);
    usleep(20000);
    free(table);
    newest = NULL;
}

// The churn: many blocks that live for a moment.
FUNCTION void format_log_line(void) {
    for (int field = 0; field < 100; field++) free(allocate(48));
}

FUNCTION void handle_request(int number, void **cache) {
    open_session();
    cache_page(&cache[number % CACHED]);
    format_log_line();
    if (number == REQUESTS / 2) export_report();
    newest = NULL;
}

__attribute__((constructor)) FUNCTION void serve(void) {
    static void *cache[CACHED];
    for (int number = 0; number < REQUESTS; number++) {
        handle_request(number, cache);
        usleep(1500);
    }
    for (int i = 0; i < CACHED; i++) free(cache[i]);
    _exit(0);
}
