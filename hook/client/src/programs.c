// The calls that run another program. Each is announced on the board, so that the daemon
// notices a program that never connects. The environment is never changed.
#include <stdarg.h>

#include "client.h"

extern char **environ;

// A call with a bad pointer has to fail as it would without us, so each page is probed before it is read.
static bool can_read(const void *address, uintptr_t *probed_page) {
    uintptr_t page = page_start((uintptr_t)address);
    if (page != *probed_page && !is_readable(page)) return false;
    *probed_page = page;
    return page != 0;
}

// Copies as much of a string as fits, with its null, and returns the bytes used.
static size_t copy_text(char *to, size_t room, const char *text, uintptr_t *probed_page) {
    size_t length = 0;
    while (length + 1 < room && can_read(text + length, probed_page) && text[length]) {
        to[length] = text[length];
        length++;
    }
    to[length] = '\0';
    return length + 1;
}

static bool contains(const char *text, const char *part) {
    for (; *text; text++)
        if (after_prefix(text, part)) return true;
    return false;
}

static bool loads_client(char *const *environment) {
    bool has_library = false, has_socket = false;
    uintptr_t list_page = 0, text_page = 0;
    for (; can_read(environment, &list_page) && *environment; environment++) {
        char variable[256];
        copy_text(variable, sizeof "NATIVEHOOK_SOCKET=", *environment, &text_page);
        if (after_prefix(variable, "NATIVEHOOK_SOCKET=")) has_socket = true;
        if (!after_prefix(variable, "LD_PRELOAD=")) continue;
        size_t used = copy_text(variable, sizeof variable, *environment, &text_page);
        has_library = used == sizeof variable || contains(variable, "nativehook");
    }
    return has_library && has_socket;
}

// With this variable, which ldd sets, the loader prints the libraries and runs nothing.
static bool only_lists_libraries(char *const *environment) {
    uintptr_t list_page = 0, text_page = 0;
    for (; can_read(environment, &list_page) && *environment; environment++) {
        char variable[sizeof "LD_TRACE_LOADED_OBJECTS=1"];
        size_t used = copy_text(variable, sizeof variable, *environment, &text_page);
        if (used == sizeof variable && after_prefix(variable, "LD_TRACE_LOADED_OBJECTS=")) return true;
    }
    return false;
}

static struct notice *describe_program(enum notice_kind kind, const char *path, char *const *arguments, char *const *environment) {
    if (!board_is_open() || only_lists_libraries(environment)) return NULL;
    struct notice *notice = notice_begin(kind);
    if (!notice) return NULL;
    if (!loads_client(environment)) notice->flags |= NOTICE_WITHOUT_CLIENT;
    uintptr_t list_page = 0, text_page = 0;
    size_t room = sizeof notice->text - 1; // an empty string ends the list
    size_t used = copy_text(notice->text, room, path, &text_page);
    for (int i = 0; used < room && can_read(arguments + i, &list_page) && arguments[i]; i++)
        if (i > 0) used += copy_text(notice->text + used, room - used, arguments[i], &text_page);
    notice->text[used] = '\0';
    return notice;
}

// Returns whether there is an announcement, which has to be taken back if the exec returns.
static bool announce_exec(const char *path, char *const *arguments, char *const *environment) {
    leaving(true);
    struct notice *notice = describe_program(NOTICE_EXEC, path, arguments, environment);
    if (notice) notice_post_own(notice);
    return notice;
}

static int exec_returned(bool was_announced, int result) {
    if (was_announced) announce(NOTICE_EXEC_FAILED);
    staying();
    return result;
}

HOOK(int, execve, const char *path, char *const *arguments, char *const *environment) {
    bool announced = announce_exec(path, arguments, environment);
    return exec_returned(announced, NEXT(execve)(path, arguments, environment));
}

HOOK(int, execvpe, const char *file, char *const *arguments, char *const *environment) {
    bool announced = announce_exec(file, arguments, environment);
    return exec_returned(announced, NEXT(execvpe)(file, arguments, environment));
}

HOOK(int, execv, const char *path, char *const *arguments) {
    bool announced = announce_exec(path, arguments, environ);
    return exec_returned(announced, NEXT(execv)(path, arguments));
}

HOOK(int, execvp, const char *file, char *const *arguments) {
    bool announced = announce_exec(file, arguments, environ);
    return exec_returned(announced, NEXT(execvp)(file, arguments));
}

HOOK(int, fexecve, int file, char *const *arguments, char *const *environment) {
    uintptr_t probed_page = 0;
    bool announced = announce_exec(can_read(arguments, &probed_page) ? arguments[0] : NULL, arguments, environment);
    return exec_returned(announced, NEXT(fexecve)(file, arguments, environment));
}

// The forms that take a list cannot pass it on, so they gather it as libc does.
enum list_form { WITH_PATH, WITH_SEARCH, WITH_ENVIRONMENT };

static int exec_list(enum list_form form, const char *path, const char *first, va_list *rest) {
    va_list counted;
    va_copy(counted, *rest);
    size_t count = 1;
    while (va_arg(counted, char *)) count++;
    va_end(counted);

    char *arguments[count + 1];
    arguments[0] = (char *)first;
    for (size_t i = 1; i <= count; i++) arguments[i] = va_arg(*rest, char *);
    char *const *environment = form == WITH_ENVIRONMENT ? va_arg(*rest, char *const *) : environ;

    bool announced = announce_exec(path, arguments, environment);
    return exec_returned(announced, form == WITH_SEARCH ? NEXT(execvp)(path, arguments) : NEXT(execve)(path, arguments, environment));
}

#define LIST_HOOK(name, form) \
    HOOK(int, name, const char *path, const char *first, ...) { \
        va_list rest; \
        va_start(rest, first); \
        int result = exec_list(form, path, first, &rest); \
        va_end(rest); \
        return result; \
    }

LIST_HOOK(execl, WITH_PATH)
LIST_HOOK(execlp, WITH_SEARCH)
LIST_HOOK(execle, WITH_ENVIRONMENT)

static void announce_spawn(int pid, const char *path, char *const *arguments, char *const *environment) {
    struct notice *notice = describe_program(NOTICE_SPAWN, path, arguments, environment);
    if (!notice) return;
    notice->pid = pid;
    notice_post(notice);
}

#define SPAWN_HOOK(name) \
    HOOK(int, name, int *pid, const char *path, const void *actions, const void *attributes, char *const *arguments, char *const *environment) { \
        int own_pid; \
        if (!pid) pid = &own_pid; \
        int error = NEXT(name)(pid, path, actions, attributes, arguments, environment); \
        if (!error) announce_spawn(*pid, path, arguments, environment); \
        return error; \
    }

SPAWN_HOOK(posix_spawn)
SPAWN_HOOK(posix_spawnp)

// These two do not tell their shell's pid. One that gets the client connects by itself.
static void announce_shell(const char *command) {
    if (!command || !board_is_open() || loads_client(environ)) return;
    announce_spawn(0, "/bin/sh", (char *const[]){"sh", "-c", (char *)command, NULL}, environ);
}

HOOK(int, system, const char *command) {
    announce_shell(command);
    return NEXT(system)(command);
}

HOOK(void *, popen, const char *command, const char *mode) {
    announce_shell(command);
    return NEXT(popen)(command, mode);
}
