// dlclose. OpenHarmony's musl unmaps the library, and unlike glibc's loader it makes no call that we would see.
#include "client.h"

HOOK(int, dlclose, void *library) {
    if (!NEXT_IF_LOADED(dlclose)) return -1;
    if (loader.size || is_stopped()) return NEXT(dlclose)(library);
    int result = NEXT(dlclose)(library);
    if (result == 0 && thread_ready_to_release()) maps_changed();
    return result;
}
