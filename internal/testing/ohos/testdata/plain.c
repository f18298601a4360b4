// plain CALLS KIB: the benchmark's workload as a Linux program.
#include <stdio.h>

#include "measured.h"

int main(int argc, char **argv) { return argc != 3 || printf("%lld\n", measure(2, atol(argv[1]), atol(argv[2]))) < 0; }
