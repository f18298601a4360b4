// Rules that a thread works out itself. Waiting for the daemon, or sending it a copy of the
// stack, costs several times as much, and a large program meets tens of thousands of new frames.
//
// The thread gives the frame a new number and logs the rule, which the daemon publishes for
// all. Until then the thread has it in a small table of its own.
#include "client.h"

// Returns the slot that holds the rule, or the empty one where it belongs.
INLINE struct rule *learned_slot(struct walk_memory *memory, uintptr_t pc) {
    uint32_t slot = (uint32_t)pc * 0x9e3779b1u / (UINT32_MAX / LEARNED_SLOTS + 1);
    while (memory->learned[slot].pc != pc && memory->learned[slot].pc) slot = (slot + 1) % LEARNED_SLOTS;
    return &memory->learned[slot];
}

// The previous stack and the known ones point at these rules, and have to go with them.
static void forget_learned(struct walk_memory *memory) {
    if (!memory->learned_count) return;
    for (int i = 0; i < LEARNED_SLOTS; i++) POKE(memory->learned[i].pc, 0);
    BEFORE_SIGNALS();
    memory->learned_count = 0;
}

// Returns the rule for a return address that the daemon has not published, or null.
INLINE const struct rule *learned_rule(struct walk_memory *memory, uintptr_t pc) {
    if (!memory->learned_count) return NULL;
    const struct rule *rule = learned_slot(memory, pc);
    return rule->pc ? rule : NULL;
}

static void tables_end_reading(void) {
    if (!self.reading_tables) return;
    self.reading_tables = false;
    BEFORE_SIGNALS();
    ADD(process.reading_tables, -1);
}

enum lesson { LEARNED, LEFT_TO_DAEMON, HAS_NO_TABLE, DROPPED };

// Another thread could hide the tables between our probe and our read. So the hook
// for mprotect waits for the threads that are reading, and no other begins meanwhile.
static enum lesson read_loaded_rule(__attribute__((unused)) uintptr_t pc, __attribute__((unused)) struct rule *rule) {
#ifdef DWARF_SP
    struct module module;
    if (!setup.find_object) return LEFT_TO_DAEMON;
    if (setup.find_object(pc - 1, &module) != 0) return HAS_NO_TABLE;
    ADD(process.reading_tables, 1);
    self.reading_tables = true;
    enum lesson lesson = LEFT_TO_DAEMON;
    bool is_safe = !__atomic_load_n(&process.hiding_memory, __ATOMIC_SEQ_CST);
    if (is_safe && read_rule(&module, pc, rule)) lesson = LEARNED;
    else if (is_safe && !is_described(&module, pc)) lesson = HAS_NO_TABLE;
    tables_end_reading();
    return lesson;
#else
    return LEFT_TO_DAEMON;
#endif
}

static enum lesson learn_rule(struct walk_memory *memory, uintptr_t pc) {
    // Half of the numbers are spare, for the threads that have passed this test at once.
    if (PEEK(session.learned) >= MAX_LEARNED / 2) return LEFT_TO_DAEMON;
    struct rule rule = {.pc = pc};
    enum lesson lesson = read_loaded_rule(pc, &rule);
    if (lesson != LEARNED) return lesson;

    uint64_t *body;
    struct reservation record = record_begin(&(struct entry){RECORD_RULE, 0, 0, NULL}, 0, 0, 0, sizeof rule / 8, &body);
    if (!record.words) return DROPPED;
    rule.frame = FIRST_LEARNED + ADD(session.learned, 1) - 1;
    *(struct rule *)body = rule;
    ring_commit(record, self.tid, RECORD_RULE);

    memory->learned_count++;
    BEFORE_SIGNALS();
    *learned_slot(memory, pc) = rule;
    if (memory->learned_count == LEARNED_SLOTS / 8 * 3) wake_daemon();
    if (memory->learned_count < LEARNED_SLOTS / 2) return LEARNED;
    thread_forget_stacks(); // the table is full enough; the daemon has published most of it by now
    return LEFT_TO_DAEMON;
}
