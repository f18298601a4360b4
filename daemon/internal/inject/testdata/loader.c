// Writes the loader's globals to stdout: as they are, or with an argument while dl_iterate_phdr holds its lock.
#define _GNU_SOURCE
#include <dlfcn.h>
#include <link.h>
#include <unistd.h>

static void *globals;
static const ElfW(Sym) *symbol;

static int dump(struct dl_phdr_info *module, size_t size, void *unused) { return write(1, globals, symbol->st_size) > 0; }

int main(int argc, char **argv) {
    Dl_info found;
    globals = dlsym(RTLD_DEFAULT, "_rtld_global");
    if (!dladdr1(globals, &found, (void **)&symbol, RTLD_DL_SYMENT)) return 1;
    return !(argc > 1 ? dl_iterate_phdr(dump, NULL) : dump(NULL, 0, NULL));
}
