// appspawn PADDING: forks an app for each line "NAME DOMAIN HOOK_MODE" of its input.
// appspawn COMMAND NUMBER: runs one of an app's commands by itself.
#define _GNU_SOURCE
#include <signal.h>

#include "libc.h"
#include "sandbox.h"

#include "app.h"

int main(int argc, char **argv) {
    if (argc == 3) return !obey(argv[1], atol(argv[2]));
    char *title = argv[0] - sizeof "appspawn"; // the loader, which runs us, has skipped its own name
    size_t room = argv[1] + strlen(argv[1]) - title;
    signal(SIGCHLD, SIG_IGN);
    for (char line[300], name[100], domain[100], mode[100]; read_line(line, sizeof line) && sscanf(line, "%99s %99s %99s", name, domain, mode) == 3;) {
        if (fork() != 0) continue;
        signal(SIGCHLD, SIG_DFL);
        enter_own_mounts();
        memset(title, 0, room);
        strncpy(title, name, room);
        prctl(PR_SET_NAME, name, 0, 0, 0);
        become_app(domain);
        talk_through("/dev/unix/socket/console");
        enter_filter();
        bool is_awaited = strncmp(mode, "startup:", 8) == 0 && strcmp(mode + 8, name) == 0;
        if (is_awaited) raise(START_SIGNAL);
        run_app(is_awaited);
    }
    return 0;
}
