// Is built before and after an edit, which -DEDIT=N chooses. Each edit moves the lines.
#include <stdlib.h>

#define APART __attribute__((noinline))

static void *volatile kept;

// Only its code says that it is a wrapper.
APART static void *grab(size_t size) {
    void *block = malloc(size);
    if (!block) abort();
    return block;
}

APART static void load(void) {
#if EDIT == 0
    kept = grab(900000);
    kept = grab(100000);
#elif EDIT == 1
    kept = grab(900000);
    kept = grab(600000); // grown
#elif EDIT == 2
    kept = grab(7000); // added
    kept = grab(900000);
    kept = grab(100000);
#else
    kept = grab(1);
    kept = grab(2);
    kept = grab(3);
#endif
}

int main(int argc, char **argv) {
    (void)argv;
    for (int i = 0; i < argc; i++) load();
}
