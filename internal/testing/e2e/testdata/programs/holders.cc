// Builds a heap whose holders are known. It says "ready", builds at the first line of input, says "built", and ends
// at the second with no destructor run. Its arguments are how many listeners and links to make, and "fork".
#include <pthread.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>
#include <cstdlib>
#include <cstring>
#include <functional>
#include <list>
#include <map>
#include <memory>
#include <vector>

#define KEEP __attribute__((noinline))

struct Payload {
    char bytes[4000];
};
struct Conn;
struct Session {
    virtual ~Session() {}
    std::shared_ptr<Conn> conn;
    char state[1000];
};
struct Conn {
    std::shared_ptr<Session> session;
    char buffer[3000];
};
struct Link {
    Link *next;
    long value[3];
};
struct Tree {
    Tree *left, *right, *up;
    long value[4];
};
struct Limits {
    int most;
    void *table;
};
struct Server {
    int port;
    std::list<Payload> queue;
    Limits limits;
    std::map<int, long> index;
};

std::vector<std::function<void()>> g_listeners;
Server g_server;
Link *g_list;
Tree *g_tree;
void *g_first, *g_second;
char *g_middle;
void *g_real;
char *g_lookalike;
void *g_slots[500];
thread_local void *t_buffer;

// The compiler must not see through it.
KEEP void *take(size_t size) {
    void *volatile block = calloc(1, size);
    return block;
}

KEEP std::shared_ptr<Payload> make_payload() { return std::make_shared<Payload>(); }

KEEP void route() {
    auto payload = make_payload();
    g_listeners.push_back([payload, own = Link{}] { payload->bytes[own.value[0]]++; }); // too large to lie in the vector
}

KEEP void open_session() {
    auto session = std::make_shared<Session>();
    session->conn = std::make_shared<Conn>();
    session->conn->session = session;
}

KEEP Tree *grow(Tree *up, int depth) {
    if (depth == 0) return nullptr;
    Tree *node = new Tree{nullptr, nullptr, up, {}};
    node->left = grow(node, depth - 1);
    node->right = grow(node, depth - 1);
    return node;
}

KEEP void drop_list() {
    Link *volatile list = nullptr;
    for (int i = 0; i < 50; i++) list = new Link{list, {}};
    __asm__ volatile("" ::"r"(list) : "memory"); // or the links are never stored
}

// Fills the caches and the fast bins with blocks that still point at a lost one.
KEEP void free_some() {
    void *lost = take(7000), **blocks[40];
    for (auto &block : blocks) ((void *volatile *)(block = (void **)take(48)))[3] = lost;
    for (auto &block : blocks) free(block);
}

KEEP void wipe_stack() {
    volatile char dead[32 << 10];
    for (auto &byte : dead) byte = 0;
}

int built[2];

KEEP void *work(void *) {
    pthread_setname_np(pthread_self(), "worker");
    void *volatile local = take(50000);
    t_buffer = take(60000);
    wipe_stack();
    if (write(built[1], "", 1) == 1) pause();
    return local;
}

KEEP void build(int listeners, int links) {
    for (int i = 0; i < listeners; i++) route();
    for (int i = 0; i < 230; i++) open_session();
    g_server.queue.resize(100);
    g_server.limits.table = take(300000);
    for (int i = 0; i < 1000; i++) g_server.index[i] = i;
    for (int i = 0; i < links; i++) g_list = new Link{g_list, {}};
    g_tree = grow(nullptr, 12);
    g_first = g_second = take(70000);
    g_middle = (char *)take(80000) + 40;
    g_real = take(90000);
    g_lookalike = (char *)g_real + 1000;
    for (auto &slot : g_slots) slot = take(200);
    *(void **)mmap(nullptr, 4096, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0) = take(110000);
    drop_list();
    free_some();
}

void await_line() {
    for (char c = 0; c != '\n' && read(0, &c, 1) == 1;) {}
}

int main(int argc, char **argv) {
    char done;
    pthread_t worker;
    if (argc > 3) { // the child inherits a full cache, and the end of its list
        free_some();
        g_list = new Link{};
        if (fork() != 0) _exit(wait(nullptr) < 0);
    }
    if (pipe(built) != 0 || write(1, "ready\n", 6) != 6) return 1;
    await_line();
    pthread_create(&worker, nullptr, work, nullptr);
    if (read(built[0], &done, 1) != 1) return 1;
    build(argc > 1 ? atoi(argv[1]) : 2000, argc > 2 ? atoi(argv[2]) : 20000);
    wipe_stack();
    if (write(1, "built\n", 6) != 6) return 1;
    await_line();
    _exit(0);
}
