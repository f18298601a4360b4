// A program with a pool of its own.
static char memory[4096], *next = memory;

void *take(unsigned long size) { return (next += size) - size; }

void drop(void *block) { next = block; }

int main(void) { drop(take(8)); }
