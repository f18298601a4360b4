// Telling the daemon what is mapped, in order with the events.
//
// dlopen is not wrapped, since its search depends on its caller. glibc's loader
// allocates after it maps a library and frees after it unmaps one, so we look at its
// list whenever it calls us. With musl we look when a return address has no rule,
// and when a library may have been unmapped: see maps_changed.
#include <fcntl.h>

#include "client.h"

static struct {
    uintptr_t start, size; // of the code of glibc's loader; empty with musl
    const struct r_debug *list;
    uint64_t fingerprint; // of the modules in the maps that were last sent
    uint32_t unloads;     // see maps_changed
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

INLINE uint64_t loads_by_iteration(void) {
    uint64_t count = 0;
    each_module(count_loads, &count);
    return count;
}

// From version 2 of the structure, a pointer to the next dlmopen namespace follows it.
static const struct r_debug *next_namespace(const struct r_debug *list) {
    return list->r_version >= 2 ? *(struct r_debug *const *)(list + 1) : NULL;
}

// What a look at the loader's list has found.
struct survey {
    uint64_t fingerprint;
    uintptr_t highest_change; // no code above this address has come or gone since the maps were sent
};

// The list can be read without the loader's lock: it frees an entry through our
// hook, which waits for process_lock. New modules are added at its end.
static struct survey modules_survey(void) {
    struct survey survey = {0, UINTPTR_MAX};
    if (!loader.size) {
        survey.fingerprint = MUSL_LOADS() + PEEK(loader.unloads);
        return survey;
    }
    uint64_t hash = 0;
    for (const struct r_debug *list = loader.list; list; list = next_namespace(list))
        for (const struct link_map *map = list->r_map; map; map = PEEK(map->l_next)) {
            uintptr_t above_code = (uintptr_t)PEEK(map->l_ld);
            if (!above_code) above_code = UINTPTR_MAX;
            if (above_code > survey.highest_change) survey.highest_change = above_code;
            hash = (hash ^ hash >> 29 ^ (uintptr_t)map ^ (uint64_t)map->l_addr << 16) * 0x9e3779b97f4a7c15;
            if (hash == loader.fingerprint) survey.highest_change = 0;
        }
    survey.fingerprint = hash;
    return survey;
}

// Follows the text of the maps, to count the whole lines above an address.
struct line_reader {
    uintptr_t number; // the address at which the line begins
    bool is_past_start;
    int lines_above;
};

// A module's dynamic section may lie below its code, so a few more lines are read.
#define LINES_OF_A_MODULE 8

static void read_lines(struct line_reader *reader, const char *text, long length, uintptr_t wanted) {
    for (const char *c = text; c < text + length; c++) {
        if (*c == '\n') {
            reader->lines_above += reader->number > wanted;
            reader->number = 0;
            reader->is_past_start = false;
        } else if (*c == '-') {
            reader->is_past_start = true;
        } else if (!reader->is_past_start) {
            reader->number = reader->number << 4 | (*c <= '9' ? *c - '0' : *c - 'a' + 10);
        }
    }
}

// Logs the maps in parts until they are past an address, and sets `end` to describe them. Returns false if one was dropped.
static bool send_parts(int file, uintptr_t highest, struct entry *end) {
    static char text[2048]; // under process_lock
    struct line_reader reader = {0};
    while (reader.lines_above < LINES_OF_A_MODULE) {
        long got = SYSCALL(SYS_read, file, text, sizeof text);
        if (got <= 0) return true;
        if (!record_plain(&(struct entry){RECORD_MAPS_PART, end->size, 0, text}, 0, got, NULL)) return false;
        MAPS_PART_SENT(text, got, end->size);
        end->size += got;
        if (highest != UINTPTR_MAX) read_lines(&reader, text, got, highest);
    }
    end->kind |= FLAG_CUT;
    return true;
}

// Sends /proc/self/maps, and waits so that the daemon can open the files while they
// are still there. Until it has answered, the old rules are not used.
//
// A new library mostly lies below the older ones, so the text up to it stays short however many there are.
static bool maps_send_changed(struct survey survey) {
    loader.fingerprint = survey.fingerprint;
    struct entry end = {RECORD_MAPS_END, ADD(session.epoch, 1), 0, NULL}; // with no text, the daemon reads the file itself

    bool sent = true;
    int file = SYSCALL(SYS_openat, AT_FDCWD, "/proc/self/maps", O_RDONLY | O_CLOEXEC);
    if (file >= 0) {
        sent = send_parts(file, survey.highest_change, &end);
        SYSCALL(SYS_close, file);
    }
    uint32_t passed = 0;
    if (sent) sent = record_plain(&end, 0, 0, &passed);
    session.maps_unsent = !sent;
    restamp();
    bool is_answered = sent && wait_for_tail(passed, FOR_ANSWER);
    if (is_answered) plan_follow(loader.was_answered);
    loader.was_answered = is_answered;
    return is_answered;
}

static bool maps_send(void) { return maps_send_changed((struct survey){modules_survey().fingerprint, UINTPTR_MAX}); }

// Returns whether the daemon now has maps that it did not have before.
RARE bool maps_refresh(void) {
    // With OpenHarmony's musl a survey takes a lock of the loader, which must not follow ours.
    struct survey survey = loader.size ? (struct survey){0, 0} : modules_survey();
    uint64_t blocked = process_lock();
    if (loader.size) survey = modules_survey();
    bool changed = survey.fingerprint != loader.fingerprint;
    if (changed) operators_forget();
    bool is_due = LOAD(process.state) == RECORDING && (changed || session.maps_unsent);
    if (!loader.was_answered) survey.highest_change = UINTPTR_MAX;
    bool sent = is_due && maps_send_changed(survey);
    process_unlock(blocked);
    detours_bind(false);
    return sent;
}

// Has the daemon withdraw the rules of code that is gone, before another library gets its address.
static void maps_changed(void) {
    ADD(loader.unloads, 1);
    maps_refresh();
}

INLINE bool is_loader(uintptr_t caller) { return caller - loader.start < loader.size; }

INLINE void notice_loader(uintptr_t caller) {
    if (UNLIKELY(is_loader(caller))) maps_refresh();
}

// Whether a missing rule may be due to a library that the daemon has not heard of.
static bool maps_may_be_stale(void) {
    if (PEEK(session.maps_unsent)) return true;
    return !loader.size && modules_survey().fingerprint != PEEK(loader.fingerprint);
}
