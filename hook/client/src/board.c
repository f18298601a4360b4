// Posting notices on the board. This also runs in a child of vfork, so it changes nothing else.
#include "board.h"
#include "client.h"

static struct board *board; // null if the daemon gave us none

// Maps the board from a file, in place of an earlier recording's.
static void board_map(int file, uint32_t offset) {
    int flags = board ? MAP_SHARED | MAP_FIXED : MAP_SHARED;
#ifdef __arm__
    offset /= 4096; // mmap2 counts in those
#endif
    struct board *mapping = (void *)SYSCALL(NR_MMAP, board, BOARD_BYTES, PROT_READ | PROT_WRITE, flags, file, offset);
    if (!FAILED(mapping)) STORE(board, mapping);
}

// Puts private zeros, which read as a closed board, in its place.
static void board_abandon(void) {
    if (board) SYSCALL(NR_MMAP, board, BOARD_BYTES, PROT_READ | PROT_WRITE, MAP_FIXED | MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
}

static bool board_is_open(void) { return LOAD(board) && LOAD(board->is_open); }

// Returns a notice to fill in and pass to notice_post, or null.
static struct notice *notice_begin(enum notice_kind kind) {
    if (!board_is_open()) return NULL;
    for (int i = 0; i < NOTICES; i++) {
        uint32_t state = SLOT_FREE;
        if (PEEK(board->states[i]) != SLOT_FREE || !SWAP_IF(board->states[i], &state, SLOT_CLAIMED)) continue;
        struct notice *notice = &board->notices[i];
        notice->kind = kind;
        notice->flags = 0;
        notice->poster = session.settings.pid;
        notice->text[0] = notice->text[1] = '\0';
        return notice;
    }
    ADD(board->overflowed, 1);
    return NULL;
}

static void notice_post(struct notice *notice) {
    notice->number = ADD(board->posts, 1);
    STORE(board->states[notice - board->notices], SLOT_POSTED);
}

// Posts a notice about the calling process.
static void notice_post_own(struct notice *notice) {
    if (!PEEK(setup.confined)) {
        notice->pid = SYSCALL(SYS_getpid);
    } else { // a filter may forbid that call. A forked child's thread has the number of its process.
        int tid = libc_thread_id();
        notice->pid = thread_is_gone(session.settings.pid, tid) ? tid : session.settings.pid;
        notice->flags |= NOTICE_MAY_BE_PARENT;
    }
    notice_post(notice);
}

static void announce(enum notice_kind kind) {
    struct notice *notice = notice_begin(kind);
    if (notice) notice_post_own(notice);
}
