// The board: memory that the daemon shares with a whole tree of processes, on which they say whom
// it should expect. A child inherits it, so posting needs no connection, descriptor or waiting.
// hook/board.go is the other half.
#ifndef NATIVEHOOK_BOARD_H
#define NATIVEHOOK_BOARD_H

#include <stdint.h>

#define NOTICES 992

enum notice_kind {
    NOTICE_EXEC = 1,    // the process is about to run another program
    NOTICE_EXEC_FAILED, // and has not
    NOTICE_SPAWN,       // it has been started; pid 0 is one that cannot connect
    NOTICE_UNCONNECTED, // it allocates, and could not connect
    NOTICE_KILLED,      // its parent has found that a signal ended it
};

enum notice_flag {
    NOTICE_WITHOUT_CLIENT = 1 << 0, // its environment will not load us
    NOTICE_MAY_BE_PARENT = 1 << 1,  // the pid may be that of a vfork's parent
};

struct notice {
    uint32_t number;     // in order of posting
    int32_t pid, poster; // as the processes themselves know them
    uint16_t kind, flags;
    union {
        char text[240]; // the path and the arguments, each ended by a null
        struct {
            uint32_t signal, highest_kib; // the latter is 0 if it is not known
        } killed;
    };
};

enum slot_state { SLOT_FREE, SLOT_CLAIMED, SLOT_POSTED };

struct board {
    uint32_t posts, overflowed;
    uint32_t is_open, padding;
    char daemon_name[48]; // where the children of an attached process connect
    uint32_t states[NOTICES];
    _Alignas(4096) struct notice notices[NOTICES];
};

#define BOARD_BYTES 0x40000

_Static_assert(sizeof(struct notice) == 256, "wire layout");
_Static_assert(sizeof(struct board) <= BOARD_BYTES, "wire layout");

#endif
