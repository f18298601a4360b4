// ArkTS. Before a call into native code, the runtime sends its stack as text, and gives the
// thread a new HiTrace chain id that stands for it. We log whenever a thread's id has changed.
#include "client.h"

#define SCRIPT_STACK_DATA 1
#define LONGEST_SCRIPT_STACK 30000 // it fits the smallest ring

static _Alignas(8) struct script_settings script_settings; // the runtime keeps its address

struct trace_id {
    uint64_t chain, span; // the first has a bit for "valid", three for a version, and the id
};
static struct trace_id (*current_trace_id)(void);

static bool log_with_chain(uint32_t kind, uint64_t chain, const char *text, size_t longest_text) {
    bool outermost = logging_begin();
    bool written = record_plain(&(struct entry){kind, (uint32_t)chain, chain >> 32, text}, self.tid, text_length(text, longest_text), NULL);
    if (outermost) logging_end();
    return written;
}

static void chain_set(uint64_t chain) {
    if (chain != self.chain && log_with_chain(RECORD_CHAIN, chain, NULL, 0)) self.chain = chain;
}

static bool script_stack_send(uint64_t chain, const char *text, size_t bytes) {
    if (!log_with_chain(RECORD_SCRIPT_STACK, chain, text, MIN(bytes, LONGEST_SCRIPT_STACK))) return false;
    self.chain_generation = self.generation;
    if (PEEK(current_trace_id)) chain_set(chain);
    return true;
}

// Notices that a native function has returned to its script. Only a thread that has had a chain may
// ask for its id: with OpenHarmony's emulated thread-locals, the first use of one allocates.
NOINLINE void chain_follow(void) {
    if (self.chain_generation != self.generation) {
        self.chain = 0;
        return;
    }
    self.is_paused = true; // for a thread that is ending, and has lost them again
    uint64_t word = current_trace_id().chain;
    self.is_paused = false;
    chain_set(word & 1 ? word >> 4 : 0);
}
