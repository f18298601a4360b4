// Keeps a file open, which the C library also has in a list of its own.
#include <stdio.h>

FILE *g_log;

int main(void) { return !(g_log = fopen("/dev/null", "w")); }
