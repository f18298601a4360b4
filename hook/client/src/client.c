// The whole client as one unit, so that the hooks can inline the path of an event.
// Each file uses those above it.
#define _GNU_SOURCE

#include "lookup.c"
#include "ring.c"
#include "clear.c"
#include "process.c"
#include "modules.c"
#include "stack.c"
#include "thread.c"
#include "cfi.c"
#include "learn.c"
#include "walk.c"
#include "known.c"
#include "log.c"
#include "sample.c"
#include "filter.c"
#include "heap.c"
#include "operators.c"
#include "mappings.c"
#include "patch.c"
#include "attach.c"
