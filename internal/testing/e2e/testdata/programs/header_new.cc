// With -DLIBRARY, an operator new that adds a header. Otherwise, a program that uses it.
#include <cstdlib>

#ifdef LIBRARY
void *operator new(size_t size) { return static_cast<char *>(malloc(size + 32)) + 32; }
void operator delete(void *block) noexcept { free(static_cast<char *>(block) - 32); }
void operator delete(void *block, size_t) noexcept { operator delete(block); }
#else
struct Thing {
    char bytes[1000];
};

Thing *volatile latest;

int main() {
    for (int i = 0; i < 100; i++) {
        latest = new Thing;
        if (i % 4) delete latest;
    }
}
#endif
