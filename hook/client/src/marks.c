// The program names a moment. See nativehook.h.
#include "client.h"

#define MOST_MARKS 100 // the daemon ignores any more

// It waits while the daemon sets the mark in the rest of the tree, so that nothing which
// the program causes next can come before it there.
EXPORT void nativehook_mark_v1(const char *name) {
    if (!thread_ready()) return;
    tally_close(); // it cannot tell when a block was made
    log_plain_for(self.tid, &(struct entry){RECORD_MARK, 0, 0, name}, LONGEST_TEXT);
    if (PEEK(session.marks) < MOST_MARKS) {
        ADD(session.marks, 1);
        wait_for_daemon();
    }
}
