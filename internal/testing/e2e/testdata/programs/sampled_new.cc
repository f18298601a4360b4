// Forms of new that call one another and malloc, each for 200 MB.
#include "scenario.h"

#include <new>

extern "C" {
FRAME void small_objects() {
    for (int i = 0; i < 50; i++) operator delete(keep(operator new(40)));
}

FRAME void large_object() { operator delete(keep(operator new(2000))); }

FRAME void arrays() {
    for (int i = 0; i < 4; i++) operator delete[](keep(operator new[](500)));
}

FRAME void nothrow() {
    for (int i = 0; i < 4; i++) operator delete(keep(operator new(500, std::nothrow)));
}
}

int main() {
    for (int i = 0; i < 100000; i++) small_objects(), large_object(), arrays(), nothrow();
}
