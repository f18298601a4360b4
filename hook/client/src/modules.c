// Telling the daemon what is mapped, in order with the events.
//
// dlopen is not wrapped, since its search depends on its caller. glibc's loader
// allocates after it maps a library and frees after it unmaps one, so we look at its
// list whenever it calls us. musl never unmaps, so there it is enough to look when a
// return address has no rule.
#include <fcntl.h>

#include "client.h"

static struct {
    uintptr_t start, size; // of glibc's loader; empty with musl
    const struct r_debug *list;
    uint64_t fingerprint;
} loader;

static void operators_forget(void);

static int inspect_module(struct dl_phdr_info *module, size_t size, void *unused) {
    (void)size, (void)unused;
    if (!loader.list) loader.list = (const struct r_debug *)dynamic_value(module, DT_DEBUG);
    if (!module_symbol(module, "_rtld_global")) return 0;
    for (int i = 0; i < module->dlpi_phnum; i++) {
        const ElfW(Phdr) *segment = &module->dlpi_phdr[i];
        if (segment->p_type == PT_LOAD && segment->p_flags & PF_X) {
            loader.start = module->dlpi_addr + segment->p_vaddr;
            loader.size = segment->p_memsz;
        }
    }
    return 1;
}

static void modules_setup(void) { dl_iterate_phdr(inspect_module, NULL); }

static int count_loads(struct dl_phdr_info *module, size_t size, void *count) {
    (void)size;
    *(uint64_t *)count = module->dlpi_adds;
    return 1; // musl takes no lock before the second module
}

// The list can be read without the loader's lock: it frees an entry through our
// hook, which waits for process_lock.
static uint64_t modules_fingerprint(void) {
    uint64_t hash = 0;
    if (!loader.size) {
        dl_iterate_phdr(count_loads, &hash);
        return hash;
    }
    // From version 2, a pointer to the next dlmopen namespace follows the structure.
    for (const struct r_debug *list = loader.list; list; list = list->r_version >= 2 ? *(struct r_debug *const *)(list + 1) : NULL)
        for (const struct link_map *map = list->r_map; map; map = PEEK(map->l_next))
            hash = (hash ^ hash >> 29 ^ (uintptr_t)map ^ (uint64_t)map->l_addr << 16) * 0x9e3779b97f4a7c15;
    return hash;
}

// Sends /proc/self/maps, and waits so that the daemon can open the files while they
// are still there. Until it has answered, the old rules are not used.
static bool maps_send(void) {
    static char text[2048];
    loader.fingerprint = modules_fingerprint();
    uint32_t epoch = ADD(session.epoch, 1), passed = 0;
    int file = SYSCALL(SYS_openat, AT_FDCWD, "/proc/self/maps", O_RDONLY | O_CLOEXEC);
    bool sent = true;
    uintptr_t offset = 0;
    for (long got; sent && file >= 0 && (got = SYSCALL(SYS_read, file, text, sizeof text)) > 0; offset += got)
        sent = record_plain(&(struct entry){RECORD_MAPS_PART, offset, 0, text}, 0, got, NULL);
    if (file >= 0) SYSCALL(SYS_close, file);
    sent = sent && record_plain(&(struct entry){RECORD_MAPS_END, epoch, offset, NULL}, 0, 0, &passed);
    session.maps_unsent = !sent;
    restamp();
    return sent && wait_for_tail(passed, FOR_ANSWER);
}

// Returns whether the daemon now has maps that it did not have before.
static bool maps_refresh(void) {
    uint64_t blocked = process_lock();
    bool changed = modules_fingerprint() != loader.fingerprint, recording = LOAD(process.state) == RECORDING;
    if (changed) operators_forget();
    changed = recording && (changed || session.maps_unsent) && maps_send();
    process_unlock(blocked);
    return changed;
}

INLINE bool is_loader(uintptr_t caller) { return caller - loader.start < loader.size; }

// Whether a missing rule may be due to a library that the daemon has not heard of.
static bool maps_may_be_stale(void) {
    return PEEK(session.maps_unsent) || (!loader.size && modules_fingerprint() != PEEK(loader.fingerprint));
}
