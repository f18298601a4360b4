#include "trail.h"

static volatile double scale = 1.5;

FRAME static int with_floats(int (*callback)(int), int n) {
    TRAIL();
    double a = scale * n, b = scale + n;
    return (int)(callback(n) * a + b);
}

FRAME int in_library(int (*callback)(int), int n) {
    TRAIL();
    int a = n * (int)scale, b = n ^ (int)scale, c = n - (int)scale;
    return with_floats(callback, n) * a + b * c;
}
