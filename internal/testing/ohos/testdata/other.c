// Stands for the stock client in an app that nobody records: it loads, and lets no call through.
#define DEFINE(name, result) \
    int ohos_malloc_hook_##name(void) { return result; }

DEFINE(initialize, 1) DEFINE(on_start, 1) DEFINE(on_end, 1) DEFINE(finalize, 0) DEFINE(get_hook_flag, 0) DEFINE(set_hook_flag, 0)
DEFINE(send_hook_misc_data, 0) DEFINE(get_hook_config, 0) DEFINE(malloc, 0) DEFINE(calloc, 0) DEFINE(realloc, 0) DEFINE(free, 0)
DEFINE(malloc_usable_size, 0) DEFINE(mmap, 0) DEFINE(munmap, 0) DEFINE(prctl, 0) DEFINE(memtrace, 0) DEFINE(aligned_alloc, 0)
DEFINE(restrace, 0) DEFINE(resTraceMove, 0) DEFINE(resTraceFreeRegion, 0)
