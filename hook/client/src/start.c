// What the client does once when it is loaded.
#include <sys/socket.h>

#include "client.h"

extern char **environ;

static char **first_environment(void) {
    if (environ) return environ;
    // A preinit function can allocate before glibc sets environ. The first stack then
    // still holds argc, the arguments, a null, and the environment.
    uintptr_t **stack_end = find_symbol("__libc_stack_end");
    if (!stack_end) return NULL;
    uintptr_t *argc = *stack_end;
    return (char **)(argc + 1 + *argc + 1);
}

// See connect_to_daemon.
static void set_daemon_name(const char *name) {
    size_t length = text_length(name, sizeof setup.daemon.sun_path - 1);
    setup.daemon.sun_family = AF_UNIX;
    for (size_t i = 0; i < length; i++) setup.daemon.sun_path[1 + i] = name[i];
    setup.daemon_length = offsetof(struct sockaddr_un, sun_path) + 1 + length;
}

static void find_daemon(void) {
    for (char **variable = first_environment(); variable && *variable; variable++) {
        const char *name = after_prefix(*variable, "NATIVEHOOK_SOCKET=");
        if (name) set_daemon_name(name);
    }
}

VISITOR(find_traits, module, unused) {
    static const char *const sanitizers[] = {"__asan_init", "__hwasan_init", "__lsan_init", "__msan_init", "__tsan_init"};
    for (size_t i = 0; i < COUNT(sanitizers); i++)
        if (module_symbol(module, sanitizers[i])) setup.traits |= TRAIT_SANITIZED;
    if (module_imports(module, "mlockall")) setup.traits |= TRAIT_LOCKS_MEMORY;
    return false;
}

// AddressSanitizer refuses to start behind another library, which might take its calls.
// In such a program our hooks pass every call straight on.
EXPORT const char *__asan_default_options(void) {
    process_connect();
    const char *(*others)(void) = find_next("__asan_default_options");
    const char *theirs = others ? others() : "";
    static char options[1024] = "verify_asan_link_order=0:";
    size_t at = sizeof "verify_asan_link_order=0:" - 1;
    for (size_t i = 0; theirs[i] && at + i < sizeof options - 1; i++) options[at + i] = theirs[i];
    return options;
}

static void process_setup(void) {
    setup.done = true;
    find_wrapped();
    careful_calls_setup();
    operators_setup();
    setup.first_thread = &self;
    setup.pthread_self = find_symbol("pthread_self");
    setup.find_object = find_symbol("_dl_find_object");
    vdso_clock = find_symbol(VDSO_CLOCK);
    each_module(find_traits, NULL);
    if (!is_injected()) find_daemon();
    if (setup.traits & TRAIT_SANITIZED) return;
    setup.pthread_getcpuclockid = find_symbol("pthread_getcpuclockid");
    setup.pthread_attr_getdetachstate = find_symbol("pthread_attr_getdetachstate");
    each_module(find_loader, NULL);
}

static void fork_hooks_install(void) {
    // pthread_atfork takes the same arguments, less the last.
    int (*at_fork)(void (*)(void), void (*)(void), void (*)(void), void *) = find_symbol("__register_atfork");
    if (!at_fork) at_fork = find_symbol("pthread_atfork");
    if (!at_fork) return;
    if (setup.injected) at_fork(before_fork, after_fork_in_parent, after_fork_in_child, NULL);
    else at_fork(NULL, NULL, after_fork_in_child, NULL);
}

__attribute__((constructor)) static void client_start(void) {
    process_connect();
    if (setup.traits & TRAIT_SANITIZED) return;
    fork_hooks_install();
    exit_hook_install();
}
