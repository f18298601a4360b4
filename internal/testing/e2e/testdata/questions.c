// Four habits, each of which a different view must put first.
// argv[1] is the size of each leaked block, 1000 by default.
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { ROUNDS = 100, CACHE_SLOTS = 20, CACHE_BLOCK = 100000, SPIKE = 8000000, TEMPORARIES = 500 };

static void *volatile sink;
static void *cache[CACHE_SLOTS];

static inline __attribute__((always_inline)) void *make_record(size_t size) {
	return sink = malloc(size); // the line of make_record
}

__attribute__((noinline)) void slow_leak(size_t size) {
	memset(make_record(size), 1, size); // the line of slow_leak
	sink = NULL;
}

__attribute__((noinline)) void bounded_cache(int round) {
	free(cache[round % CACHE_SLOTS]);
	sink = cache[round % CACHE_SLOTS] = malloc(CACHE_BLOCK);
}

__attribute__((noinline)) void short_spike(void) {
	sink = malloc(SPIKE);
	memset(sink, 1, SPIKE);
	usleep(20000);
	free(sink);
}

__attribute__((noinline)) void heavy_temporaries(void) {
	for (int i = 0; i < TEMPORARIES; i++) {
		sink = malloc(48);
		free(sink);
	}
}

int main(int argc, char **argv) {
	size_t size = argc > 1 ? strtoul(argv[1], NULL, 10) : 1000;
	for (int round = 0; round < ROUNDS; round++) {
		slow_leak(size);
		bounded_cache(round);
		if (round == ROUNDS / 2)
			short_spike();
		heavy_temporaries();
		usleep(5000);
	}
	return 0;
}
