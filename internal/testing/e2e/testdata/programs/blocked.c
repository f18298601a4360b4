// Programs that an attach finds in the middle of something. Each says "ready", is held up until
// its input ends, checks that it has noticed nothing, and ends at SIGUSR1.
#include "scenario.h"

#include <dlfcn.h>
#include <semaphore.h>
#include <signal.h>
#include <sys/epoll.h>
#include <sys/socket.h>
#include <sys/uio.h>

static void ready(void) { CHECK(write(1, "ready\n", 6) == 6); }

static void await_end_of_input(void) {
    char byte;
    while (read(0, &byte, 1) > 0) {}
}

#ifdef LIBRARY

// It holds the loader's lock, and waits for the only other thread.
extern sem_t configured;

__attribute__((constructor)) static void start(void) {
    ready();
    sem_wait(&configured);
    (void)await_end_of_input;
}

#else

sem_t configured;
static char data[1 << 20];
static int ends[2];

static void *load(void *path) { return dlopen(path, RTLD_NOW); }

FRAME static void in_dlopen(char **args) {
    pthread_t loader;
    void *library = NULL;
    sem_init(&configured, 0, 0);
    CHECK(pthread_create(&loader, NULL, load, args[0]) == 0);
    await_end_of_input();
    sem_post(&configured);
    CHECK(pthread_join(loader, &library) == 0 && library);
}

// Starts the process at the other end of a socket. It sends 10 bytes, then at the end of input 90, and reads all.
static void start_peer(void) {
    CHECK(socketpair(AF_UNIX, SOCK_STREAM, 0, ends) == 0);
    if (fork() != 0) {
        ready();
        return;
    }
    close(ends[0]);
    CHECK(write(ends[1], data, 10) == 10);
    await_end_of_input();
    CHECK(write(ends[1], data, 90) == 90);
    while (read(ends[1], data, sizeof data) > 0) {}
    _exit(0);
}

FRAME static void in_write(char **args) {
    (void)args;
    start_peer();
    CHECK(write(ends[0], data, sizeof data) == sizeof data);
}

FRAME static void in_writev(char **args) {
    (void)args;
    struct iovec parts[] = {{data, 100}, {data, sizeof data}, {data, 50}};
    start_peer();
    CHECK(writev(ends[0], parts, 3) == sizeof data + 150);
}

FRAME static void in_recv(char **args) {
    (void)args;
    start_peer();
    CHECK(recv(ends[0], data, 100, MSG_WAITALL) == 100);
}

// With a timeout, this and the next fail with EINTR after any stop.
FRAME static void in_timed_read(char **args) {
    (void)args;
    start_peer();
    CHECK(setsockopt(ends[0], SOL_SOCKET, SO_RCVTIMEO, &(struct timeval){100, 0}, sizeof(struct timeval)) == 0);
    CHECK(read(ends[0], data, 10) == 10);
    CHECK(read(ends[0], data, 90) == 90);
}

FRAME static void in_epoll_wait(char **args) {
    (void)args;
    struct epoll_event event = {.events = EPOLLIN};
    int poller = epoll_create1(0);
    CHECK(epoll_ctl(poller, EPOLL_CTL_ADD, 0, &event) == 0);
    ready();
    CHECK(epoll_wait(poller, &event, 1, 100000) == 1);
}

static int play(int argc, char **argv) {
    SCENARIO(in_dlopen);
    SCENARIO(in_write);
    SCENARIO(in_writev);
    SCENARIO(in_recv);
    SCENARIO(in_timed_read);
    SCENARIO(in_epoll_wait);
    return 2;
}

int main(int argc, char **argv) {
    sigset_t end;
    int received;
    sigemptyset(&end);
    sigaddset(&end, SIGUSR1);
    CHECK(sigprocmask(SIG_BLOCK, &end, NULL) == 0);
    CHECK(play(argc, argv) == 0);
    return sigwait(&end, &received);
}

#endif
