// Processes that end in each way, and what they have lost or reached by then.
#include "scenario.h"

#include <signal.h>
#include <sys/mman.h>
#include <sys/wait.h>

#include "../../../../../hook/client/nativehook.h"

FRAME static void scrub(void) {
    char used[16384];
    explicit_bzero(used, sizeof used);
}

// Loses 100 blocks of 1,000 bytes. Freed blocks point to each of them.
FRAME static void lose(void) {
    void **stale[100];
    for (int i = 0; i < 100; i++) stale[i] = malloc(i % 2 ? 96 : 2000);
    for (int i = 0; i < 100; i++) stale[i][5] = keep(malloc(1000));
    for (int i = 0; i < 100; i++) free(stale[i]);
    sink = NULL;
}

static void end_by(const char *how) {
    if (strcmp(how, "_exit") == 0) _exit(3);
    if (strcmp(how, "quick_exit") == 0) quick_exit(3);
    if (strcmp(how, "exec") == 0) execl("/proc/self/exe", "endings", NULL);
    if (strcmp(how, "daemon") == 0 && daemon(1, 1) == 0) _exit(0);
    if (strcmp(how, "failed exec") == 0) execl("/nonexistent", "nonexistent", NULL);
    if (strcmp(how, "kill") == 0) raise(SIGKILL);
    exit(3);
}

static void loses(char **arguments) {
    lose();
    scrub();
    end_by(arguments[0]);
}

static void **inherited;

FRAME static void hold(void) { inherited[1] = malloc(700); }

// Only a block of the parent's leads to the one that the child holds.
static void child_loses(char **arguments) {
    inherited = calloc(1, 64);
    if (fork() == 0) {
        hold();
        loses(arguments);
    }
    wait(NULL);
}

static void touch_and_unmap(size_t size) {
    CHECK(munmap(memset(mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0), 1, size), size) == 0);
}

static void spikes(char **arguments) {
    free(malloc(1));
    touch_and_unmap(80 << 20);
    end_by(arguments[0]);
}

static void child_spikes(char **arguments) {
    free(malloc(1));
    if (fork() == 0) spikes(arguments);
    wait(NULL);
}

// Grows by 200 MiB at once, and is then killed together with the recorder.
FRAME static void runs_away(char **arguments) {
    for (int i = 0; i < 200; i++) keep(malloc(1 << 20));
    CHECK(getchar() == EOF && arguments);
}

FRAME static void work(void) { keep(malloc(3000)); }

// A worker leaks one block before its parent's first mark, one between the two, and one after.
static void marks_for_a_worker(char **arguments) {
    int orders[2], answers[2];
    char word = 0;
    CHECK(pipe(orders) == 0 && pipe(answers) == 0 && arguments);
    void *old = keep(malloc(8 << 20));
    if (fork() == 0) {
        close(orders[1]);
        while (read(orders[0], &word, 1) == 1) {
            work();
            CHECK(write(answers[1], &word, 1) == 1);
        }
        exit(0);
    }
    for (int round = 0; round < 3; round++) {
        CHECK(write(orders[1], &word, 1) == 1 && read(answers[0], &word, 1) == 1);
        if (round == 1) { // the window's peak, which is below what was live at its start
            free(old);
            free(keep(malloc(2 << 20)));
        }
        if (round < 2) nativehook_mark(round == 0 ? "warm" : "done");
    }
    close(orders[1]);
    wait(NULL);
}

// With an argument it gives up between its two marks.
static void marks_a_test(char **arguments) {
    nativehook_mark("warm");
    if (arguments[0]) work();
    else nativehook_mark("done");
}

int main(int argc, char **argv) {
    SCENARIO(loses);
    SCENARIO(child_loses);
    SCENARIO(spikes);
    SCENARIO(child_spikes);
    SCENARIO(runs_away);
    SCENARIO(marks_for_a_worker);
    SCENARIO(marks_a_test);
}
