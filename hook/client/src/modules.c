// Telling the daemon what is mapped, in order with the events.
//
// dlopen is not wrapped, since its search depends on its caller. glibc's loader
// allocates after it maps a library and frees after it unmaps one, so we look at its
// list whenever it calls us. musl never unmaps, so there it is enough to look when a
// return address has no rule.
#include <fcntl.h>

#include "client.h"

static struct {
    uintptr_t start, size; // of the code of glibc's loader; empty with musl
    const struct r_debug *list;
    uint64_t fingerprint; // of the modules in the maps that were last sent
    bool was_answered;
} loader;

static bool is_glibc_loader(const struct dl_phdr_info *module) { return module_symbol(module, "_rtld_global"); }

VISITOR(find_loader, module, unused) {
    if (!loader.list) loader.list = (const struct r_debug *)dynamic_value(module, DT_DEBUG);
    if (!is_glibc_loader(module)) return false;
    for (int i = 0; i < module->dlpi_phnum; i++) {
        const ElfW(Phdr) *segment = &module->dlpi_phdr[i];
        if (segment->p_type == PT_LOAD && segment->p_flags & PF_X) {
            loader.start = module->dlpi_addr + segment->p_vaddr;
            loader.size = segment->p_memsz;
        }
    }
    return true;
}

VISITOR(count_loads, module, count) {
    *(uint64_t *)count = module->dlpi_adds;
    return true; // musl takes no lock before the second module
}

// From version 2 of the structure, a pointer to the next dlmopen namespace follows it.
static const struct r_debug *next_namespace(const struct r_debug *list) {
    return list->r_version >= 2 ? *(struct r_debug *const *)(list + 1) : NULL;
}

// The list can be read without the loader's lock: it frees an entry through our
// hook, which waits for process_lock.
static uint64_t modules_fingerprint(void) {
    uint64_t hash = 0;
    if (!loader.size) {
        each_module(count_loads, &hash);
        return hash;
    }
    for (const struct r_debug *list = loader.list; list; list = next_namespace(list))
        for (const struct link_map *map = list->r_map; map; map = PEEK(map->l_next))
            hash = (hash ^ hash >> 29 ^ (uintptr_t)map ^ (uint64_t)map->l_addr << 16) * 0x9e3779b97f4a7c15;
    return hash;
}

// Logs a file in parts, adding their lengths to `bytes`. Returns false if one was dropped.
static bool send_parts(int file, size_t *bytes) {
    static char text[2048]; // under process_lock
    for (;;) {
        long got = SYSCALL(SYS_read, file, text, sizeof text);
        if (got <= 0) return true;
        if (!record_plain(&(struct entry){RECORD_MAPS_PART, *bytes, 0, text}, 0, got, NULL)) return false;
        *bytes += got;
    }
}

// Sends /proc/self/maps, and waits so that the daemon can open the files while they
// are still there. Until it has answered, the old rules are not used.
static bool maps_send(void) {
    loader.fingerprint = modules_fingerprint();
    uint32_t epoch = ADD(session.epoch, 1);

    bool sent = true;
    size_t bytes = 0; // if it stays 0, the daemon reads the file itself
    int file = SYSCALL(SYS_openat, AT_FDCWD, "/proc/self/maps", O_RDONLY | O_CLOEXEC);
    if (file >= 0) {
        sent = send_parts(file, &bytes);
        SYSCALL(SYS_close, file);
    }
    uint32_t passed = 0;
    if (sent) sent = record_plain(&(struct entry){RECORD_MAPS_END, epoch, bytes, NULL}, 0, 0, &passed);
    session.maps_unsent = !sent;
    restamp();
    bool is_answered = sent && wait_for_tail(passed, FOR_ANSWER);
    if (is_answered) plan_follow(loader.was_answered);
    loader.was_answered = is_answered;
    return is_answered;
}

// Returns whether the daemon now has maps that it did not have before.
RARE bool maps_refresh(void) {
    uint64_t blocked = process_lock();
    bool changed = modules_fingerprint() != loader.fingerprint;
    if (changed) operators_forget();
    bool is_due = LOAD(process.state) == RECORDING && (changed || session.maps_unsent);
    bool sent = is_due && maps_send();
    process_unlock(blocked);
    detours_bind(false);
    return sent;
}

INLINE bool is_loader(uintptr_t caller) { return caller - loader.start < loader.size; }

INLINE void notice_loader(uintptr_t caller) {
    if (UNLIKELY(is_loader(caller))) maps_refresh();
}

// Whether a missing rule may be due to a library that the daemon has not heard of.
static bool maps_may_be_stale(void) {
    if (PEEK(session.maps_unsent)) return true;
    return !loader.size && modules_fingerprint() != PEEK(loader.fingerprint);
}
