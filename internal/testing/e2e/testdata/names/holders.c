// holders COUNT together|apart: each child holds 4 MiB, while all the others do or while none does.
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

void *volatile kept;

__attribute__((noinline)) void hold(void) { kept = malloc(4 << 20); }

int main(int argc, char **argv) {
    int together = strcmp(argv[argc - 1], "together") == 0, holding[2], release[2];
    char byte = 0;
    if (pipe(holding) || pipe(release)) return 1;
    for (int child = 0; child < atoi(argv[1]); child++) {
        if (fork() == 0) {
            close(release[1]);
            hold();
            return write(holding[1], &byte, 1) != 1 || (together && read(release[0], &byte, 1) != 0);
        }
        if (read(holding[0], &byte, 1) != 1) return 1;
        if (!together) {
            wait(NULL);
            usleep(200000); // time for its end to be noticed
        }
    }
    close(release[1]);
    while (wait(NULL) > 0) continue;
}
