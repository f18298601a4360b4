// A server that forks for each request. After each batch it creates the file "served", and waits until that is removed.
#include <fcntl.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

static void *volatile request;

int main(int argc, char **argv) {
    long batch = argc > 1 ? atol(argv[1]) : 1000;
    for (;;) {
        for (long i = 0; i < batch; i++) {
            if (fork() == 0) {
                free(request = malloc(1 << 20));
                _exit(0);
            }
            wait(NULL);
        }
        close(creat("served", 0600));
        while (access("served", F_OK) == 0) usleep(10000);
    }
}
