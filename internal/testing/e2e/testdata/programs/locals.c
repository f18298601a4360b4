// locals LIBRARY...: loads each library and has it keep a block in a thread-local. It unloads the first before it loads the last.
// With -DNAME=... this is such a library.
#include <dlfcn.h>
#include <stdlib.h>

#ifdef NAME
__thread void *volatile NAME;
void keep(void) { NAME = malloc(1000); }
#else
static __thread void *volatile t_own;

int main(int argc, char **argv) {
  t_own = malloc(1000);
  void *first = dlopen(argv[1], RTLD_NOW);
  for (int i = 2; i < argc; i++) {
    if (i == argc - 1) dlclose(first);
    void (*keep)(void) = dlsym(dlopen(argv[i], RTLD_NOW), "keep");
    keep();
  }
}
#endif
