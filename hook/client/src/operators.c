// C++'s new and delete, by their mangled names. Each passes on all its arguments, which
// are words, so one shape serves for all. Exceptions unwind through them: they hold nothing.
#include "client.h"

#if UINTPTR_MAX > UINT32_MAX
#define SIZE "m"
#else
#define SIZE "j"
#endif
#define NOTHROW "RKSt9nothrow_t"
#define ALIGNED "St11align_val_t"

// Each form gives X a name for it in C, its symbol, and whether it takes an alignment.
#define NEW_FORMS(X, name, prefix) \
    X(name, prefix SIZE, false) X(name##_nothrow, prefix SIZE NOTHROW, false) \
    X(name##_aligned, prefix SIZE ALIGNED, true) X(name##_aligned_nothrow, prefix SIZE ALIGNED NOTHROW, true)
#define DELETE_FORMS(X, name, prefix) \
    X(name, prefix, false) X(name##_sized, prefix SIZE, false) X(name##_nothrow, prefix NOTHROW, false) \
    X(name##_aligned, prefix ALIGNED, true) X(name##_sized_aligned, prefix SIZE ALIGNED, true) \
    X(name##_aligned_nothrow, prefix ALIGNED NOTHROW, true)
#define NEWS(X) NEW_FORMS(X, new_object, "_Znw") NEW_FORMS(X, new_array, "_Zna")
#define DELETES(X) DELETE_FORMS(X, delete_object, "_ZdlPv") DELETE_FORMS(X, delete_array, "_ZdaPv")

typedef void *new_operator(size_t size, uintptr_t second, uintptr_t third);
typedef void delete_operator(void *block, uintptr_t second, uintptr_t third);

// They are found on first use, since a C program can load its C++ runtime at any time.
#define DECLARE_OPERATOR(name, symbol, aligned) void *name;
static struct { NEWS(DECLARE_OPERATOR) DELETES(DECLARE_OPERATOR) } next_operator;

// The library that defined one may be gone. Those of the libraries that the program
// started with stay, which spares most programs a search under the loader's lock.
static void operators_forget(void) {
    if (setup.operators_stay) return;
#define FORGET(name, symbol, aligned) POKE(next_operator.name, NULL);
    NEWS(FORGET) DELETES(FORGET)
}

static void operators_setup(void) {
    setup.operators_stay = find_next("_Znw" SIZE) != NULL;
    if (!setup.operators_stay) return;
#define FIND_OPERATOR(name, symbol, aligned) POKE(next_operator.name, find_next(symbol));
    NEWS(FIND_OPERATOR) DELETES(FIND_OPERATOR)
}

// For a program that found our definition where it had none.
static void *plain_new(size_t size, uintptr_t second, uintptr_t third) {
    (void)second, (void)third;
    return NEXT(malloc)(size);
}

static void plain_delete(void *block, uintptr_t second, uintptr_t third) {
    (void)second, (void)third;
    NEXT(free)(block);
}

RARE void *find_operator(void **slot, const char *symbol, void *otherwise) {
    void *found = find_next(symbol);
    POKE(*slot, found);
    return found ? found : otherwise;
}

NOINLINE void *hooked_new(size_t size, uintptr_t second, uintptr_t third, new_operator *real, size_t alignment) {
    ALLOCATE(size, alignment + LARGEST_HEADER, real(size, second, third));
}

NOINLINE void hooked_delete(void *block, uintptr_t second, uintptr_t third, delete_operator *real) {
    RELEASE(block, real(block, second, third));
}

// These are apart so that the operators themselves only jump, and need no frame.
RARE void *first_new(size_t size, uintptr_t second, uintptr_t third, void **slot, const char *symbol, size_t alignment) {
    return hooked_new(size, second, third, find_operator(slot, symbol, plain_new), alignment);
}

RARE void first_delete(void *block, uintptr_t second, uintptr_t third, void **slot, const char *symbol) {
    hooked_delete(block, second, third, find_operator(slot, symbol, plain_delete));
}

// Plain new calls at most malloc, with about the same size. If the countdown has room for both, neither
// is sampled. Inside another form, that test would bias the outer call's own.
INLINE bool plain_new_passes(size_t size) {
    bool has_room_for_both = size < self.countdown / 2 && size + LARGEST_HEADER < self.countdown / 2;
    return has_room_for_both && !self.inner_slack && countdown_passes(size);
}

#define DEFINE_NEW(name, symbol, aligned) \
    EXPORT new_operator name __asm__(symbol); \
    void *name(size_t size, uintptr_t second, uintptr_t third) { \
        new_operator *real = PEEK(next_operator.name); \
        if (UNLIKELY(!real)) return first_new(size, second, third, &next_operator.name, symbol, aligned ? second : 0); \
        bool is_plain = &next_operator.name == &next_operator.new_object; \
        if (is_plain && plain_new_passes(size)) return real(size, second, third); \
        return hooked_new(size, second, third, real, aligned ? second : 0); \
    }
NEWS(DEFINE_NEW)

#define DEFINE_DELETE(name, symbol, aligned) \
    EXPORT delete_operator name __asm__(symbol); \
    void name(void *block, uintptr_t second, uintptr_t third) { \
        delete_operator *real = PEEK(next_operator.name); \
        if (UNLIKELY(!real)) first_delete(block, second, third, &next_operator.name, symbol); \
        else if (surely_unsampled(block)) real(block, second, third); \
        else hooked_delete(block, second, third, real); \
    }
DELETES(DEFINE_DELETE)
