// The way into a Linux program: the loader binds its calls to our hooks, which have libc's names.
// app.c is the other way in, and gives each of these a meaning of its own.
#ifndef NATIVEHOOK_PRELOADED_H
#define NATIVEHOOK_PRELOADED_H

#define TLS_MODEL "initial-exec"
#define self thread_locals

// How malloc and free reach the part that logs, which needs a frame.
#define LOGGING_PART NOINLINE

// An address just above the stack of any thread but the first.
#define ABOVE_STACK() ((uintptr_t)&self)

// Begins the definition of a hook. In C it is called hooked_NAME, since libc's headers
// declare many of these functions in ways of their own.
#define HOOK(result, name, ...) \
    EXPORT result hooked_##name(__VA_ARGS__) __asm__(#name); \
    result hooked_##name(__VA_ARGS__)

// Whether the thread may still be at work for an earlier connection. An attach rules that out before it connects.
#define IS_LEFT_BEHIND() false

// A number that changes whenever musl loads a library.
#define MUSL_LOADS() loads_by_iteration()

// Is shown each part of the maps that is sent.
#define MAPS_PART_SENT(text, bytes, offset) ((void)0)

#endif
