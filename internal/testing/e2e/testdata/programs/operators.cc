// Every form of new and delete, with exceptions.
#include "scenario.h"

#include <new>
#include <stdexcept>

namespace shop {
template <typename T> struct Cart {
    FRAME static void fill(int) { keep(new T[5]); }
};
}

static volatile size_t huge = SIZE_MAX / 2 - 4096;
static const std::align_val_t wide{256};

extern "C" {
FRAME void plain() {
    operator delete(keep(operator new(11)));
    operator delete(keep(operator new(11)), size_t{11});
    operator delete[](keep(operator new[](11)));
    operator delete[](keep(operator new[](11)), size_t{11});
}

FRAME void nothrow() {
    operator delete(keep(operator new(13, std::nothrow)), std::nothrow);
    operator delete[](keep(operator new[](13, std::nothrow)), std::nothrow);
}

FRAME void aligned() {
    operator delete(keep(operator new(100, wide)), wide);
    operator delete[](keep(operator new[](100, wide)), size_t{100}, wide);
    operator delete(keep(operator new(100, wide, std::nothrow)), wide, std::nothrow);
    keep(operator new[](100, wide, std::nothrow));
}

FRAME void empty() { keep(operator new(0)); }

FRAME void refused() { keep(operator new(huge)); }

FRAME void afterwards() { keep(malloc(17)), keep(new char[19]); }

FRAME void in_a_handler() {
    keep(malloc(23));
    std::set_new_handler(nullptr);
}

FRAME void in_a_destructor() { keep(malloc(29)); }
}

struct Guard {
    ~Guard() { in_a_destructor(); }
};

extern "C" int operators() {
    plain(), aligned(), empty(), shop::Cart<short>::fill(0);
    nothrow();
    std::set_new_handler(in_a_handler);
    for (int i = 0; i < 3; i++) {
        try {
            Guard guard;
            refused();
            CHECK(false);
        } catch (const std::bad_alloc &) {
            afterwards();
        }
    }
    return 0;
}

int main() { return operators(); }
