// Functions with known names, aliases and inlined calls.
volatile int sink;

namespace shop {
static inline __attribute__((always_inline)) void innermost(int n) { sink = n * 3; }

struct Cart {
    __attribute__((always_inline)) void middle(int n) {
        for (int i = 0; i < n; i++) innermost(i + sink);
    }
    int total(int n);
};

int Cart::total(int n) {
    middle(n);
    if (sink > 7) middle(sink);
    return sink;
}
} // namespace shop

extern "C" {
__attribute__((noinline)) static int hidden(int n) { return sink = n + sink; }
int __libc_release(int n) { return hidden(n) + 1; }
int release(int) __attribute__((weak, alias("__libc_release")));
int crelease(int) __attribute__((alias("__libc_release")));
}
