// The whole preloaded client as one unit, so that the hooks can inline the path of an event.
// Each file uses those above it, and the few functions that client.h declares.
#define _GNU_SOURCE

#include "preloaded.h"

// Joining the daemon
#include "lookup.c"
#include "next.c"
#include "ring.c"
#include "record.c"
#include "board.c"
#include "process.c"
#include "modules.c"
#include "stack.c"
#include "thread.c"

// From a call to a stack
#include "cfi.c"
#include "learn.c"
#include "walk.c"
#include "probing.c"
#include "known.c"
#include "tally.c"
#include "leaves.c"
#include "accounts.c"
#include "count.c"
#include "log.c"
#include "sample.c"
#include "filter.c"

// The hooks
#include "room.c"
#include "clear.c"
#include "careful.c"
#include "heap.c"
#include "operators.c"
#include "pools.c"
#include "detours.c"
#include "mappings.c"
#include "marks.c"
#include "jumps.c"
#include "unloading.c"
#include "watch.c"
#include "joining.c"
#include "exit.c"
#include "goexit.c"
#include "programs.c"
#include "children.c"

// Starting, and attaching to a running process
#include "forks.c"
#include "start.c"
#include "patch.c"
#include "plan.c"
#include "attach.c"
