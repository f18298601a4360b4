// An app. It answers each line of its input, a command and two numbers, with a line. In between it allocates a little.
#include <dlfcn.h>
#include <poll.h>
#include <pthread.h>
#include <sys/mman.h>
#include <sys/wait.h>

#include "measured.h"

#define FRAME __attribute__((noinline, noclone, no_icf)) static

static void *kept[64];
static atomic_int threads = 1; // of its own
static bool is_idle;

FRAME void leak(void) {
    for (int i = 0; i < 10; i++) kept[i] = malloc(100);
}
FRAME void middle(void) { leak(); }
FRAME void outer(void) { middle(); }

FRAME void spike(void) {
    void *blocks[4];
    for (int i = 0; i < 4; i++) blocks[i] = memset(malloc(250000), 1, 250000);
    for (int i = 0; i < 4; i++) free(blocks[i]);
}

FRAME void temporaries(void) {
    for (int i = 0; i < 3000; i++) free(malloc(40));
}

FRAME void descend(int depth) {
    if (depth > 1) descend(depth - 1);
    else kept[10] = malloc(5000);
}
FRAME void deep(void) { descend(150); }

FRAME void grow(void) { kept[11] = realloc(realloc(calloc(10, 100), 1024), 2048); }

FRAME void aligned(void) { kept[12] = aligned_alloc(64, 640); }

FRAME void *in_thread(void *unused) {
    prctl(PR_SET_NAME, "worker", 0, 0, 0);
    for (int i = 0; i < 1000; i++) free(malloc(16));
    return unused;
}

FRAME void map_memory(void) {
    char *start = mmap(NULL, 0x40000, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    munmap(start + 0x10000, 0x10000);
}

FRAME void use_pool(void) {
    static char pool[4096];
    memtrace(pool, 2048, "napi_buffer", true);
    memtrace(pool + 2048, 512, "napi_buffer", true);
    memtrace(pool, 2048, "napi_buffer", false);
}

FRAME void work(void) {
    pthread_t thread;
    pthread_create(&thread, NULL, in_thread, NULL);
    outer(), temporaries(), deep(), grow(), aligned(), map_memory(), use_pool();
    pthread_join(thread, NULL);
    spike();
}

FRAME bool name_mapping(void) {
    char *start = mmap(NULL, 0x10000, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    return prctl(SET_MAPPING_NAME, 0, start, 0x10000, "image cache") == 0;
}

FRAME void *spin(void *pause) {
    for (void *block = NULL;; usleep((intptr_t)pause))
        for (int i = 0; i < 50; i++) {
            block = realloc(block, 16 + i);
            free(malloc(32));
            if (i == 0) munmap(mmap(NULL, 0x10000, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0), 0x10000);
        }
    return NULL;
}

FRAME void lose(void) {
    for (int i = 0; i < 70; i++) memset(malloc(300), 0, 300);
}

FRAME void wipe_stack(void) { explicit_bzero(__builtin_alloca(0x8000), 0x8000); }

// Keeps one block in eight, so that they pin pages.
FRAME void scatter(void) {
    static void *blocks[8000];
    for (int i = 0; i < 8000; i++) blocks[i] = memset(malloc(500), 1, 500);
    for (int i = 0; i < 8000; i++)
        if (i % 8) free(blocks[i]);
}

FRAME void load_plugins(void) {
    for (const char *const *name = (const char *[]){"first", "second", NULL}; *name; name++) {
        char path[300];
        snprintf(path, sizeof path, "%s/%s.so", getenv("LD_LIBRARY_PATH"), *name);
        void *library = unmapping_dlopen(path, RTLD_NOW);
        ((void (*)(void *(*)(size_t)))unmapping_dlsym(library, "plugin_run"))(malloc);
        dlclose(library);
    }
}

FRAME void in_child(void) {
    for (int i = 0; i < 100; i++) kept[13] = malloc(77);
}

FRAME bool fork_child(void) {
    int status = 1;
    pid_t child = fork();
    if (child == 0) in_child(), _exit(0);
    while (waitpid(child, &status, 0) < 0 && errno == EINTR) {}
    return status == 0;
}

FRAME void take_descriptors(void) {
    for (intptr_t fd = 100; fd < 103; fd++) restrace(1, (void *)fd, 1, "RES_FD_OPEN", true);
    restrace(1 << 10, (void *)101, 1, "RES_THREAD_PTHREAD", true); // a thread with a descriptor's number
    restrace(0x3f, (void *)101, 1, "RES_FD_ALL", false);
}

FRAME void take_texture(void) { restrace(1 << 12, (void *)0x7000000, 4096, "RES_GPU_VK", true); }

FRAME void make_objects(void) {
    for (uintptr_t i = 0; i < 10; i++) restrace(1 << 17, (void *)(0x5000000 + 64 * i), 64, "RES_ARKTS_HEAP_MASK", true);
}

FRAME void use_resources(void) {
    take_descriptors(), take_texture(), make_objects();
    resTraceMove(1 << 17, (void *)0x5000040, (void *)0x6000000, 80);
    resTraceFreeRegion(1 << 17, (void *)0x5000000, 0x40000);
}

// The ArkTS runtime, and the tracing library in which it keeps each thread's chain id.

#define CONTROL(which, type) ((__typeof__(type) *)function_of_shared_lib[which])

struct trace_id {
    uint64_t valid : 1, version : 3, chain : 60, span;
};
static __thread struct trace_id trace_id;

// OpenHarmony's compiler emulates thread-locals, so a thread's first use of one allocates.
struct trace_id HiTraceChainGetId(void) {
    static __thread void *storage;
    if (!storage) storage = malloc(sizeof trace_id);
    return trace_id;
}

FRAME void describe_stack(const char *stack) {
    static uint64_t chains = 0x123456789a;
    bool was_on = CONTROL(SET_FLAG, bool(bool))(false);
    char *text = strcpy(malloc(strlen(stack) + 1), stack);
    free(kept[14]), kept[14] = NULL;
    HiTraceChainGetId();
    trace_id = (struct trace_id){.valid = 1, .chain = ++chains};
    CONTROL(SEND_DATA, bool(uint64_t, const char *, size_t, uint32_t))(chains, text, strlen(text) + 1, 1);
    free(text);
    CONTROL(SET_FLAG, bool(bool))(was_on);
}

FRAME void call_native(const char *name, void (*function)(void), const char *stack) {
    static const struct {
        int32_t mode;
        uint8_t depth;
        bool sends_text;
        char left_out[64];
    } *config;
    if (!config) config = CONTROL(GET_CONFIG, void *(void))();
    struct trace_id caller = trace_id;
    bool is_left_out = config->left_out[0] && strstr(name, config->left_out);
    if (config->mode > 0 && config->depth > 0 && config->sends_text && !is_left_out) describe_stack(stack);
    function();
    trace_id = caller;
}

FRAME void inner_native(void) { kept[15] = malloc(111); }
FRAME void after_inner(void) { kept[16] = malloc(222); }
FRAME void left_out_native(void) { kept[17] = malloc(333); }
FRAME void without_script(void) { kept[14] = malloc(444); }

FRAME void outer_native(void) {
    call_native("inner", inner_native, "callback|pages/Index.ets:20:5,onClick|pages/Index.ets:40:17");
    after_inner();
}

FRAME void run_script(void) {
    without_script();
    for (int i = 0; i < 200; i++) call_native("outer", outer_native, "makeBuffer|pages/Index.ets:12:9,onClick|pages/Index.ets:40:17");
    call_native("console.log", left_out_native, "log|pages/Index.ets:1:1");
}

static const char *read_file(const char *path) {
    static char text[1 << 16];
    int file = open(path, O_RDONLY);
    size_t length = 0;
    for (ssize_t got; (got = read(file, text + length, sizeof text - 1 - length)) > 0;) length += got;
    text[length] = '\0';
    close(file);
    return text;
}

// Waits until the C library's own thread, which installs the hook, has ended.
static void settle(void) {
    while (atoi(strstr(read_file("/proc/self/status"), "Threads:") + 8) > threads) usleep(1000);
}

FRAME void tick(void) { free(malloc(8)); }

static bool obey(const char *command, long a) {
    pthread_t thread;
#define IS(word) (strcmp(command, word) == 0)
    if (IS("work")) work();
    else if (IS("settle")) settle();
    else if (IS("name")) return name_mapping();
    else if (IS("spin")) threads += pthread_create(&thread, NULL, spin, (void *)a) == 0;
    else if (IS("lose")) lose(), wipe_stack();
    else if (IS("scatter")) scatter();
    else if (IS("plugins")) load_plugins();
    else if (IS("fork")) return fork_child();
    else if (IS("resources")) use_resources();
    else if (IS("script")) run_script();
    else if (IS("idle")) is_idle = a;
    else if (IS("churn")) for (long i = 0; i < a; i++) tick();
    else if (IS("hooked")) return __hook_enable_hook_flag;
    else if (IS("exit")) exit(0);
    else abort();
    return true;
}

static bool read_line(char *line, size_t size) {
    for (size_t length = 0; length < size - 1;) {
        ssize_t got = read(0, line + length, 1);
        if (got == 0 || (got < 0 && errno != EINTR)) return false;
        if (got == 1 && line[length++] == '\n') return line[length] = '\0', true;
    }
    return false;
}

FRAME void launch(void) {
    for (int waited = 0; waited < 60000 && !strstr(read_file("/proc/self/maps"), "memfd:nativehook"); waited++) tick(), usleep(1000);
    settle();
    work();
}

// An app that is awaited makes its known calls as soon as the hook is in.
FRAME void run_app(bool is_awaited) {
    if (is_awaited && !getenv("CODE_SIGNING")) launch();
    dprintf(1, "%d\n", getpid());
    for (char line[100], command[100];;) {
        if (!is_idle) tick();
        if (poll(&(struct pollfd){.events = POLLIN}, 1, 10) <= 0) continue;
        long a = 0, b = 0;
        if (!read_line(line, sizeof line) || sscanf(line, "%99s %ld %ld", command, &a, &b) < 1) _exit(0);
        if (IS("measure")) dprintf(1, "%lld\n", measure(3, a, b));
        else dprintf(1, obey(command, a) ? "yes\n" : "no\n");
    }
}
