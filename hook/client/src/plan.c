// Carrying out the daemon's plan: its answer to our maps, which lists the functions to detour.
//
// A library's exported function is detoured by its symbol, as patch.c does for an attach. Any other
// has its first instructions replaced with a jump, at a moment when no thread can be in them.
// The daemon has decoded those, and made a trampoline that runs them and goes on in the function.
#include "client.h"

static struct {
    uint32_t count;
    bool unbound; // some symbols have yet to be changed
} detoured;

#define EACH_ORDER(order, plan) for (const struct order *order = (plan)->orders; order < (plan)->orders + (plan)->count; order++)

static struct plan *shared_plan(void) { return (struct plan *)(session.mapping + PLAN_OFFSET); }

static struct detour *known_detour(const struct order *order) {
    for (struct detour *detour = detours; detour < detours + detoured.count; detour++)
        if (detour->function == order->function && same_text(detour->name, order->name)) return detour;
    return NULL;
}

static bool bytes_are(uintptr_t address, const uint8_t *wanted, size_t count) {
    if (!is_readable(page_start(address)) || !is_readable(page_start(address + count - 1))) return false;
    for (size_t i = 0; i < count; i++)
        if (((const volatile uint8_t *)address)[i] != wanted[i]) return false;
    return true;
}

static void write_code(uintptr_t address, const uint8_t *bytes, size_t count) {
    for (size_t i = 0; i < count; i++) ((volatile uint8_t *)address)[i] = bytes[i];
#ifdef __aarch64__
    __builtin___clear_cache((char *)address, (char *)address + count);
#endif
}

// A forked child gets its parent's orders again, and a library that is loaded again needs its patches again.
static bool needs_patch(const struct order *order) {
    if (!order->trampoline) return false;
    bool is_patched = known_detour(order) && !bytes_are(order->patch_at, order->replaced, order->replaced_bytes);
    return !is_patched;
}

static bool is_loaded(uintptr_t bias) {
    for (const struct link_map *map = loader.list ? loader.list->r_map : NULL; map; map = PEEK(map->l_next))
        if (map->l_addr == bias) return true;
    return false;
}

// Whether no thread can be running a module's code: the program has only begun, or glibc has only just mapped it.
static bool is_idle(const struct order *order, bool follows_sent_maps) {
    if (setup.injected) return false;
    if (PEEK(process.state) == UNCONNECTED) return session.generation == 1 && !PEEK(setup.has_made_thread);
    return follows_sent_maps && loader.size && is_loaded(order->bias);
}

static bool protect_code(uintptr_t address, size_t bytes, int protection) {
    uintptr_t start = address & -getauxval(AT_PAGESZ);
    return SYSCALL(SYS_mprotect, start, address + bytes - start, PROT_READ | PROT_EXEC | protection) == 0;
}

static uintptr_t area_of(const struct order *order) { return order->trampoline & -(uint64_t)TRAMPOLINE_AREA; }

static bool map_area(uintptr_t area) {
    long address = SYSCALL(NR_MMAP, area, TRAMPOLINE_AREA, PROT_READ | PROT_WRITE | PROT_EXEC, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (!FAILED(address) && (uintptr_t)address != area) SYSCALL(SYS_munmap, address, TRAMPOLINE_AREA);
    return (uintptr_t)address == area;
}

// Does all that can fail, so that either every function is patched or none is.
static enum plan_failure prepare_patches(const struct plan *plan, bool follows_sent_maps) {
    uintptr_t mapped_area = 0;
    EACH_ORDER(order, plan) {
        if (!needs_patch(order)) continue;
        if (setup.confined) return PLAN_CONFINED;
        if (!is_idle(order, follows_sent_maps)) return PLAN_TOO_LATE;
        if (!bytes_are(order->patch_at, order->replaced, order->replaced_bytes)) return PLAN_CODE_DIFFERS;
        if (area_of(order) != mapped_area && !map_area(area_of(order))) return PLAN_DENIED;
        mapped_area = area_of(order);
        if (!protect_code(order->patch_at, JUMP_BYTES, PROT_WRITE)) return PLAN_DENIED;
        protect_code(order->patch_at, JUMP_BYTES, 0);
    }
    return PLAN_DONE;
}

static void patch_function(const struct order *order, struct detour *detour) {
    bool is_go_exit = order->shape.role == ROLE_GO_EXIT;
    uint64_t stub = (uintptr_t)(is_go_exit ? go_exit_stub : stub_of(detour));
    protect_code(order->trampoline, sizeof order->code, PROT_WRITE);
    write_code(order->trampoline, order->code, sizeof order->code);
    write_code(order->trampoline + TRAMPOLINE_STUB, (const uint8_t *)&stub, sizeof stub);
    protect_code(area_of(order), TRAMPOLINE_AREA, 0);
    detour->real = (void *)(uintptr_t)(order->trampoline + TRAMPOLINE_REAL);
    if (is_go_exit) go_exit_real = detour->real;
    if (order->shape.is_unknown_code) keeps_vectors = true;

    if (!protect_code(order->patch_at, JUMP_BYTES, PROT_WRITE)) return;
    write_code(order->patch_at, order->jump, JUMP_BYTES);
    protect_code(order->patch_at, JUMP_BYTES, 0);
}

static struct detour *detour_add(const struct order *order) {
    struct detour *detour = &detours[detoured.count];
    detoured.count++;
    detour->function = order->function;
    detour->real = (void *)detour->function;
    detour->shape = order->shape;
    for (size_t i = 0; i < NAME_BYTES - 1; i++) POKE(detour->name[i], order->name[i]);
    if (!order->trampoline) redirection_add(detour->name, detour->real, stub_of(detour));
    return detour;
}

static enum plan_failure follow_orders(const struct plan *plan, bool follows_sent_maps) {
    uint32_t new_detours = 0;
    EACH_ORDER(order, plan) new_detours += !known_detour(order);
    if (detoured.count + new_detours > DETOURS) return PLAN_TOO_MANY;

    enum plan_failure failure = prepare_patches(plan, follows_sent_maps);
    bool is_forked_child = PEEK(process.state) == UNCONNECTED && session.generation > 1 && !setup.injected;
    EACH_ORDER(order, plan) {
        if (order->shape.role == ROLE_VISIT_HEAP) {
            visit_heap = (void *)(uintptr_t)order->function;
            continue;
        }
        if (order->trampoline && (failure || !needs_patch(order))) continue;
        struct detour *detour = known_detour(order);
        // A child must not touch the loader's lock, which it may have inherited taken.
        if (is_forked_child && !detour) failure = PLAN_TOO_LATE;
        if (is_forked_child) continue;
        if (!detour) detour = detour_add(order);
        if (order->trampoline) patch_function(order, detour);
        else STORE(detoured.unbound, true);
    }
    return failure;
}

// Takes the daemon's answer to the maps, under process_lock.
static void plan_follow(bool follows_sent_maps) {
    struct plan *plan = shared_plan();
    if (!LOAD(plan->count) || plan->epoch != session.epoch) return;
    enum plan_failure failure = follow_orders(plan, follows_sent_maps);
    if (failure) plan->failure = failure;
    STORE(plan->count, 0);
}

// Changes the symbols of the new detours. It takes the loader's lock, so only a process that is
// starting, or an attach that has that lock already, may call it under process_lock.
static void detours_bind(bool settled) {
    if (!LOAD(detoured.unbound)) return;
    if (setup.confined) shared_plan()->failure = PLAN_CONFINED;
    else if (!patch_all(TO_HOOKS, settled)) shared_plan()->failure = PLAN_DENIED;
    STORE(detoured.unbound, false);
}
