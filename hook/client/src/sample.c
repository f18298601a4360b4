// Choosing which heap blocks to log.
//
// A block of at least the interval is always chosen, and a smaller one when it covers
// the next of a series of points with exponential gaps, so that no pattern in the
// program can bias the choice.
#include "client.h"

static uint32_t random_bits(void) {
    self.random ^= self.random << 13;
    self.random ^= self.random >> 7;
    self.random ^= self.random << 17;
    return self.random >> 32;
}

// Returns mean * -ln(u), for a u that is uniform between 0 and 1.
static uint64_t random_gap(uint32_t mean) {
    // Write u as m / 2^halvings with m in [1/2, 1), and take -ln(m) from the series of artanh.
    const double ln2 = 0.6931471805599453;
    uint32_t bits = random_bits() | 1;
    uint32_t halvings = __builtin_clz(bits);
    double m = (bits << halvings) / 4294967296.0;
    double z = (1 - m) / (1 + m);
    double zz = z * z;
    double gap = halvings * ln2 + 2 * z * (1 + zz * (1 / 3.0 + zz * (1 / 5.0 + zz * (1 / 7.0 + zz / 9))));
    uint32_t fixed_point = gap * 0x1000000;
    return ((uint64_t)mean * fixed_point >> 24) + 1;
}

// An empty block counts as one byte, or it could never be chosen.
INLINE size_t sampled_size(size_t size) { return size + !size; }

// Counts a block down, unless it reaches the next sample. This is the path that most calls
// take when sampling. The countdown never exceeds the interval, so that a large block
// cannot pass; the rest of the gap waits in reserve.
INLINE bool countdown_passes(size_t size) {
    size = sampled_size(size);
    if (size >= self.countdown) return false;
    self.countdown -= size;
    return true;
}

NOINLINE bool sample_takes(size_t size) {
    uint32_t interval = session.settings.sample_interval;
    if (size >= interval) return true;
    if (countdown_passes(size)) return false;
    uint64_t gap = self.countdown ? self.countdown + self.countdown_reserve : random_gap(interval);
    bool taken = sampled_size(size) >= gap;
    gap = taken ? random_gap(interval) : gap - sampled_size(size);
    self.countdown = MIN(gap, interval);
    self.countdown_reserve = gap - self.countdown;
    return taken;
}

INLINE bool is_chosen(size_t size) {
    if (has_option(OPTION_NO_HEAP) || size < session.settings.min_size) return false;
    return LIKELY(!session.settings.sample_interval) || sample_takes(size);
}
