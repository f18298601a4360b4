// A library of 200 functions that allocate, each followed by FILLERS that are never called.
// With MAIN, the program that calls them.
#include <stdlib.h>

void call_all(void);

#ifdef MAIN
int main(void) {
    for (int i = 0; i < 1000; i++) call_all();
    return 0;
}
#else
#define TEXT(x) #x
#define FILL(count) __asm__(".text\n.rept " TEXT(count) "\nfiller\n.endr");

__asm__(".macro filler\n.globl filler\\@\n.type filler\\@, %function\nfiller\\@:\n"
        ".cfi_startproc\n.skip 420\n.cfi_endproc\n.size filler\\@, 420\n.endm");

#define TEN(X, n) X(n##0) X(n##1) X(n##2) X(n##3) X(n##4) X(n##5) X(n##6) X(n##7) X(n##8) X(n##9)
#define HUNDRED(X, n) TEN(X, n##0) TEN(X, n##1) TEN(X, n##2) TEN(X, n##3) TEN(X, n##4) \
                      TEN(X, n##5) TEN(X, n##6) TEN(X, n##7) TEN(X, n##8) TEN(X, n##9)
#define DEFINE(name) \
    void name(void) { \
        void *volatile block = malloc(64); \
        free(block); \
    } \
    FILL(FILLERS)
#define CALL(name) name();

HUNDRED(DEFINE, first)
HUNDRED(DEFINE, second)

void call_all(void) { HUNDRED(CALL, first) HUNDRED(CALL, second) }
#endif
