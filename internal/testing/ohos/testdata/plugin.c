// Two builds of this, with another NAME each, have the same code at the same offsets.
#include <stddef.h>

__attribute__((noinline)) static void NAME(void *(*allocate)(size_t)) {
    for (int i = 0; i < 500; i++) allocate(24);
}

void plugin_run(void *(*allocate)(size_t)) { NAME(allocate); }
