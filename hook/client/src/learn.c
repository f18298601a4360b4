// Rules that a thread works out itself. Waiting for the daemon, or sending it a copy of the
// stack, costs several times as much, and a large program meets tens of thousands of new frames.
//
// The thread gives the frame a new number and logs the rule, which the daemon publishes for
// all. Until then the thread has it in a small table of its own.
#include "client.h"

INLINE struct rule *learned_slot(struct walk_memory *memory, uintptr_t pc) {
    uint32_t slot = (uint32_t)pc * 0x9e3779b1u / (UINT32_MAX / LEARNED_SLOTS + 1);
    while (memory->learned[slot].pc != pc && memory->learned[slot].pc) slot = (slot + 1) % LEARNED_SLOTS;
    return &memory->learned[slot];
}

// The previous stack and the known ones point at these rules, and have to go with them.
static void forget_learned(struct walk_memory *memory) {
    for (int i = 0; memory->learned_count && i < LEARNED_SLOTS; i++) POKE(memory->learned[i].pc, 0);
    BEFORE_SIGNALS();
    memory->learned_count = 0;
}

// Returns the rule for a return address that the daemon has not published, or null.
INLINE const struct rule *learned_rule(struct walk_memory *memory, uintptr_t pc) {
    const struct rule *rule = memory->learned_count ? learned_slot(memory, pc) : NULL;
    return rule && rule->pc ? rule : NULL;
}

static bool read_loaded_rule(uintptr_t pc, struct rule *rule) {
#ifdef DWARF_SP
    struct module module;
    return setup.find_object && setup.find_object(pc - 1, &module) == 0 && read_rule(&module, pc, rule);
#else
    return (void)pc, (void)rule, false;
#endif
}

enum lesson { LEARNED, LEFT_TO_DAEMON, DROPPED };

static enum lesson learn_rule(struct walk_memory *memory, uintptr_t pc) {
    struct rule rule = {.pc = pc};
    // Half of the numbers are spare, for the threads that have passed this test at once.
    if (PEEK(session.learned) >= MAX_LEARNED / 2 || !read_loaded_rule(pc, &rule)) return LEFT_TO_DAEMON;
    uint64_t *body;
    struct reservation r = record_begin(&(struct entry){RECORD_RULE, 0, 0, NULL}, 0, 0, 0, sizeof rule / 8, &body);
    if (!r.words) return DROPPED;
    rule.frame = FIRST_LEARNED + ADD(session.learned, 1) - 1;
    *(struct rule *)body = rule;
    ring_commit(r, self.tid, RECORD_RULE);

    uint32_t count = ++memory->learned_count;
    BEFORE_SIGNALS();
    *learned_slot(memory, pc) = rule;
    if (count == LEARNED_SLOTS / 8 * 3) wake_daemon();
    if (count < LEARNED_SLOTS / 2) return LEARNED;
    memory->rules = NO_RULES; // the next walk starts afresh, with what the daemon has published by then
    return LEFT_TO_DAEMON;
}
