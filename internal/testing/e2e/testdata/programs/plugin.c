// A library that is built several times, with another NAME and FRAME_BYTES.
#include <stdlib.h>

static __thread char thread_local_data[4000];

__attribute__((noinline)) void *NAME(size_t size) {
    volatile char local[FRAME_BYTES];
    local[0] = thread_local_data[size % 4000]++;
    return (char *)malloc(size) + (local[0] & 0);
}

void *plugin_entry(size_t size) { return NAME(size); }
