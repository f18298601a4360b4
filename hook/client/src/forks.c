// What the client does around a fork.
#include "client.h"

// Patching holds a lock of the loader, which a child that is forked meanwhile would inherit taken.
static void before_fork(void) {
    ADD(process.forking, 1);
    for (int tries = 0; tries < 3 && LOAD(process.patching); tries++) {
        ADD(process.forking, -1);
        wait_for_zero(&process.patching);
        ADD(process.forking, 1);
    }
}

static void after_fork_in_parent(void) { ADD(process.forking, -1); }

// Does by hand what keep_from_children could not have the kernel do, and covers a fork from
// a signal handler that interrupted a hook.
static void after_fork_in_child(void) {
    // An earlier handler may have allocated. A child's only thread has the id of the process.
    bool has_connected = session.mapping && (uint32_t)session.settings.pid == libc_thread_id();
    if (has_connected) return;
    bool was_wiped = process.state == UNCONNECTED;
    bool has_parents_mapping = session.mapping && (!was_wiped || !session.kept_from_children);
    if (has_parents_mapping) session_abandon(MAP_FIXED);
    else if (self.busy) session_abandon(0); // the address is free, so the hint is taken

    process.stamp = 0;
    process.state = UNCONNECTED;
    process.lock = 0;
    process.filter = NULL;
    process.tally = NULL;
    process.reading_tables = self.reading_tables;
    process.hiding_memory = 0;
    process.forking = 0;
    process.patching = 0;
    process.switching = 0;
}
