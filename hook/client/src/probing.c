// Walking a stack whose memory cannot be trusted: one that is not the thread's own, or one with
// code that has no unwind table, where the frame pointer may hold anything. Each page is probed
// before it is read, and nothing is taken from the previous stack or kept for the next.
#include <fcntl.h>
#include <sys/stat.h>

#include "client.h"

// A frame pointer that is further than this from the stack pointer is taken for something else.
#define LARGEST_GUESSED_FRAME ((uintptr_t)8 << 20)

struct probing {
    uintptr_t pc, sp, fp[FRAME_POINTERS];
    uintptr_t page;      // the last that was found readable
    bool is_sp_guessed;  // the callee was left through its frame record
    bool has_guessed;    // so the frames from here on may not be live
};

static bool read_probed(struct probing *at, uintptr_t address, uintptr_t *value) {
    if (address % sizeof address || address < PAGE) return false;
    if (page_start(address) != at->page && !is_readable(page_start(address))) return false;
    at->page = page_start(address);
    *value = *(const uintptr_t *)address;
    return true;
}

// gcc puts an arm64 frame record at the bottom of its frame, so the end of a callee's is no sure
// stack pointer. The caller's own record is at a known distance from its CFA.
static uintptr_t corrected_sp(const struct probing *at, const struct rule *rule) {
    bool has_record = rule->fp_offset[0] && rule->ra_offset == rule->cfa_offset + rule->fp_offset[0] + 8;
    if (MACHINE != EM_AARCH64 || !at->is_sp_guessed || !has_record) return at->sp;
    uintptr_t sp = at->fp[0] - rule->fp_offset[0] - rule->cfa_offset;
    return sp > at->sp ? sp : at->sp;
}

static bool step_by_rule(struct probing *at, const struct rule *rule) {
    uintptr_t base = rule->base == BASE_SP ? corrected_sp(at, rule) : at->fp[base_pointer(rule)];
    uintptr_t cfa = base + rule->cfa_offset;
    if (cfa <= at->sp || cfa - at->sp > LONGEST_STRIDE) return false;
    for (int i = 0; i < FRAME_POINTERS; i++)
        if (rule->fp_offset[i] && !read_probed(at, cfa + rule->fp_offset[i], &at->fp[i])) return false;
    at->sp = cfa;
    at->is_sp_guessed = false;
    return read_probed(at, base + rule->ra_offset, &at->pc);
}

// A frame record holds the caller's frame pointer, and then the return address.
static bool step_through_record(struct probing *at, uintptr_t record) {
    at->sp = record + 2 * sizeof record;
    at->is_sp_guessed = true;
    return read_probed(at, record, &at->fp[0]) && read_probed(at, record + sizeof record, &at->pc);
}

static bool step_by_frame_pointer(struct probing *at) {
    uintptr_t record = at->fp[0];
    bool is_past_the_top = on_probed_stack(at->sp) && record + 2 * sizeof record > self.stack_top;
    return record - at->sp <= LARGEST_GUESSED_FRAME && !is_past_the_top && step_through_record(at, record);
}

// Go's asmcgocall has left its frame on the goroutine's stack. On amd64 the frame pointer still leads
// there. On arm64 it has saved the goroutine, whose second word is its stack's top, and the depth below that.
static bool step_to_goroutine(struct probing *at) {
    if (MACHINE == EM_X86_64) return step_through_record(at, at->fp[0]);
    uintptr_t goroutine, depth, top;
    if (!read_probed(at, at->sp, &goroutine) || !read_probed(at, at->sp + 8, &depth)) return false;
    if (!read_probed(at, goroutine + 8, &top)) return false;
    at->sp = top - depth + 16;
    at->is_sp_guessed = false;
    return read_probed(at, top - depth - 8, &at->fp[0]) && read_probed(at, top - depth, &at->pc);
}

static enum walk_outcome walk_probing(struct walk_memory *memory, const struct start *start, struct walk *walk) {
    uint64_t rules = LOAD(session.header->rules);
    if (rules != memory->rules && !adopt_rules(memory, rules)) return NEEDS_UNWINDER;
    const struct rule *table = session.rule_tables[RULES_HALF(rules)];
    const uintptr_t mask = (UINT32_MAX >> RULES_SHIFT(rules)) * 4;

    struct probing at = {code_address(start->pc), start->sp, {0}, page_start(start->sp - 1), false, false};
    for (int i = 0; i < FRAME_POINTERS; i++) at.fp[i] = start->fp[i];
    *walk = (struct walk){.live_end = start->sp};
    for (bool is_first = true; at.pc; is_first = false) {
        if (!at.has_guessed) walk->live_end = at.sp;
        if (walk->fresh == session.settings.max_depth) {
            walk->cut = true;
            break;
        }
        const struct rule *rule = find_rule(table, mask, at.pc);
        if (!rule) rule = learned_rule(memory, at.pc);
        if (!rule) {
            walk->missing = at.pc;
            return RULE_MISSING;
        }
        bool is_hook = STARTS_IN_HOOK && is_first && !rule->frame; // it is no part of the stack
        if (!is_hook) {
            walk->fresh++;
            *(memory->ids_end - walk->fresh) = rule->frame;
        }

        if (rule->base == BASE_STOP) break;
        if (rule->base == BASE_SLOW) {
            if (!at.has_guessed) walk->live_end = at.sp + SLOW_FRAME_BYTES;
            return NEEDS_UNWINDER;
        }
        if (rule->base < BASE_STOP) {
            if (!step_by_rule(&at, rule)) return NEEDS_UNWINDER;
        } else {
            at.has_guessed = true;
            bool stepped = rule->base == BASE_GOROUTINE ? step_to_goroutine(&at) : step_by_frame_pointer(&at);
            if (!stepped) break; // the daemon knows why a stack ends at such a frame
            if (MACHINE == EM_AARCH64 && !at.pc) return NEEDS_UNWINDER; // there, that is a thread's first frame
        }
        at.pc = code_address(at.pc);
    }
    __atomic_thread_fence(__ATOMIC_ACQUIRE);
    return PEEK(session.header->rules) == rules ? WALKED : NEEDS_UNWINDER; // the table may have been reused under us
}

// A runtime may put new code where old code was, and add a line to its perf map. Returns whether the
// daemon has lines to read before it can name the frames of an event. Both sides then have the same names.
static bool perf_map_has_grown(void) {
#ifdef SYS_newfstatat
    uint64_t known_bytes = PEEK(session.header->perf_map_bytes);
    if (!known_bytes || PEEK(setup.confined)) return false;
    struct stat file;
    long error = SYSCALL(SYS_newfstatat, AT_FDCWD, session.header->perf_map_path, &file, 0);
    return !error && (uint64_t)file.st_size != known_bytes;
#else
    return false;
#endif
}
