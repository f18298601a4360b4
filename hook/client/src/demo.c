// The program behind `nativehook demo`: a small server with one fault of each kind.
#include <stddef.h>

void *malloc(size_t size);
void free(void *block);
int usleep(unsigned microseconds);
void *dlsym(void *library, const char *name);

#define FUNCTION __attribute__((noinline))
#define REQUESTS 400
#define CACHED 32

// The leak: nothing ever frees a session.
FUNCTION void open_session(void) {
    char *volatile session = malloc(4096);
    session[0] = 1;
}

// No leak to a leak check, since a global list has each. But nothing ever takes one out.
struct listener {
    struct listener *next;
    char state[2040];
} *listeners;

FUNCTION void subscribe(void) {
    struct listener *added = malloc(sizeof *added);
    added->next = listeners;
    listeners = added;
}

// Not a leak: it stops growing, and is emptied at the end.
FUNCTION void cache_page(void **slot) {
    free(*slot);
    *slot = malloc(16384);
}

// The peak: large, but soon given back.
FUNCTION void export_report(void) {
    void *table = malloc(8 << 20);
    usleep(20000);
    free(table);
}

// The churn: many blocks that live for a moment.
FUNCTION void format_log_line(void) {
    for (int field = 0; field < 100; field++) free(malloc(48));
}

FUNCTION void handle_request(int number, void **cache) {
    open_session();
    subscribe();
    cache_page(&cache[number % CACHED]);
    format_log_line();
    if (number == REQUESTS / 2) export_report();
}

int main(void) {
    static void *cache[CACHED];
    for (int number = 0; number < REQUESTS; number++) {
        handle_request(number, cache);
        usleep(1500);
    }
    for (int i = 0; i < CACHED; i++) free(cache[i]);
    return 0;
}

// An executable is tied to one C library. So this is built as a library, is preloaded into any
// program, and has that program's C library call our main in place of its own.
typedef int start_function(int (*main)(void), int argc, char **argv, void *init, void *fini, void *loader_fini, void *stack_end);

__attribute__((visibility("default"))) int __libc_start_main(int (*theirs)(void), int argc, char **argv, void *init, void *fini,
                                                             void *loader_fini, void *stack_end) {
    void *const next_library = (void *)-1; // RTLD_NEXT
    start_function *start = (start_function *)dlsym(next_library, "__libc_start_main");
    (void)theirs;
    return start(main, argc, argv, init, fini, loader_fini, stack_end);
}
