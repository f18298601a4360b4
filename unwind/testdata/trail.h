// Each function on the way to the snapshot prints its name and its return
// address, which are the known answer for the unwinder.
#include <stdio.h>

#define FRAME __attribute__((noinline))
#define TRAIL() printf("%s %p\n", __func__, __builtin_return_address(0))
// Keeps the call before it from becoming a jump.
#define STAY() __asm__ volatile("" ::: "memory")

int in_library(int (*callback)(int), int n);
