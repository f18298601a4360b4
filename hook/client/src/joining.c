// Making and joining threads. One that has ended keeps its stack until it is joined or detached.
#include "client.h"

#define USUAL_THREAD_STACK ((size_t)8 << 20)

static bool is_joinable(const void *attributes) {
    int is_detached = 0;
    if (!attributes) return true;
    return setup.pthread_attr_getdetachstate && setup.pthread_attr_getdetachstate(attributes, &is_detached) == 0 && !is_detached;
}

// The new thread may free the place of its pthread_t at any moment. Unless that is on our own stack, the daemon reads it.
INLINE void log_joinable(void **place) {
    uintptr_t here = (uintptr_t)__builtin_frame_address(0);
    bool is_safe = on_own_stack(here) && (uintptr_t)place > here && on_probed_stack((uintptr_t)place);
    log_with_stack(RECORD_JOINABLE, is_safe ? *place : place, !is_safe, NULL);
}

// libc maps a thread's stack by itself.
HOOK(int, pthread_create, void **thread, const void *attributes, void *run, void *argument) {
    POKE(setup.has_made_thread, true);
    if (!NEXT_IF_LOADED(pthread_create)) return EAGAIN;
    if (is_stopped()) return NEXT(pthread_create)(thread, attributes, run, argument);
    bool is_followed = has_option(OPTION_CENSUS) && is_joinable(attributes);
    int error = NEXT(pthread_create)(thread, attributes, run, argument);
    if (error == EAGAIN && give_way_for(MIN(USUAL_THREAD_STACK, own_bytes()))) error = NEXT(pthread_create)(thread, attributes, run, argument);
    if (!error && is_followed && thread_ready()) log_joinable(thread);
    return error;
}

static int joined(void *thread, int error) {
    if (!error && thread_ready_to_release() && has_option(OPTION_CENSUS)) log_plain(RECORD_JOINED, thread, 0);
    return error;
}

// The body of a hook that may join or detach `thread`.
#define JOIN(name, ...) return NEXT_IF_LOADED(name) ? joined(thread, NEXT(name)(__VA_ARGS__)) : ESRCH

HOOK(int, pthread_detach, void *thread) { JOIN(pthread_detach, thread); }
HOOK(int, pthread_join, void *thread, void **result) { JOIN(pthread_join, thread, result); }
HOOK(int, pthread_tryjoin_np, void *thread, void **result) { JOIN(pthread_tryjoin_np, thread, result); }
HOOK(int, pthread_timedjoin_np, void *thread, void **result, const void *until) { JOIN(pthread_timedjoin_np, thread, result, until); }
