// What OpenHarmony's C library exports beyond musl's own names.
#include <stdatomic.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define START_SIGNAL 36
#define STOP_SIGNAL 37

// The hook's own functions, by their places in function_of_shared_lib. 4.1 has only the first six.
enum { INITIALIZE, FINALIZE, GET_FLAG, SET_FLAG, ON_START, ON_END, SEND_DATA, GET_CONFIG, CONTROLS };
#define LOADING (-1)

extern void *function_of_shared_lib[];
extern atomic_llong ohos_malloc_hook_shared_library; // 0, LOADING or the handle
extern atomic_bool __hook_enable_hook_flag;

void memtrace(void *block, size_t size, const char *tag, bool is_taken);
__attribute__((weak)) void restrace(unsigned long long mask, void *resource, size_t size, const char *tag, bool is_taken);
__attribute__((weak)) void resTraceMove(unsigned long long mask, void *old, void *block, size_t size);
__attribute__((weak)) void resTraceFreeRegion(unsigned long long mask, void *start, size_t length);

// The stand-in's own names for dlopen and dlsym, whose libraries dlclose unmaps.
void *unmapping_dlopen(const char *path, int mode);
void *unmapping_dlsym(void *library, const char *name);
