// Threads and children use a jemalloc that is linked in, through both of its interfaces.
#include <jemalloc/jemalloc.h>
#include <pthread.h>
#include <stdio.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

static void *work(void *unused) {
    (void)unused;
    size_t sum = 0;
    for (size_t i = 1; i < 300000; i++) {
        char *block = i % 2 ? calloc(1, i % 9000 + 1) : mallocx(i % 9000 + 1, MALLOCX_ZERO | MALLOCX_ALIGN(64));
        block = rallocx(block, i % 700 + 1, 0);
        sum += block[0] + strlen(block) + xallocx(block, i % 700 + 1, 0, 0);
        if (i % 3) free(block);
        else sdallocx(block, i % 700 + 1, 0);
    }
    return (void *)sum;
}

int main(void) {
    pthread_t threads[4];
    for (int i = 0; i < 4; i++) pthread_create(&threads[i], NULL, work, NULL);
    if (fork() == 0) _exit((size_t)work(NULL) % 100);
    for (int i = 0; i < 4; i++) {
        void *sum;
        pthread_join(threads[i], &sum);
        printf("%zu\n", (size_t)sum);
    }
    int status;
    wait(&status);
    printf("%d\n", status);
}
