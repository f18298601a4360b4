// Drops a document, which holds its pages, which hold their texts.
#include <stdlib.h>
#include <string.h>

#define APART __attribute__((noinline))

APART static void ***open_document(void) { return calloc(10, sizeof(void *)); }
APART static void **add_page(void) { return malloc(sizeof(void *)); }
APART static void *add_text(void) { return malloc(1000); }

APART static void work(void) {
    void ***volatile document = open_document();
    for (int i = 0; i < 10; i++) {
        document[i] = add_page();
        *document[i] = add_text();
    }
}

APART static void scrub(void) {
    char stack[16384];
    explicit_bzero(stack, sizeof stack);
}

int main(void) {
    work();
    scrub();
}
