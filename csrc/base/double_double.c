#include "double_double.h"

/* A lane adds at most 16 products from zero, so that its low word stays small. */
enum { LANES = 4, CHUNK = 16 * LANES };

CLONED_FOR_FMA static dd dot(dd_run a, dd_run b, int64_t count) {
    dd total = {0, 0};
    double third = 0;
    for (int64_t at = 0; at < count;) {
        int64_t stop = count - at < CHUNK ? count : at + CHUNK;
        double high[LANES] = {0}, low[LANES] = {0};
        for (; at + LANES <= stop; at += LANES) {
#pragma GCC unroll 1 /* Unrolled, GCC no longer sees a vector in it. */
            for (int lane = 0; lane < LANES; lane++) {
                dd product = loose_product(dd_get(a, at + lane), dd_get(b, at + lane));
                dd sum = loose_sum((dd){high[lane], low[lane]}, product);
                high[lane] = sum.high;
                low[lane] = sum.low;
            }
        }
        dd chunk = {high[0], low[0]};
        for (int lane = 1; lane < LANES; lane++)
            chunk = loose_sum(chunk, (dd){high[lane], low[lane]});
        for (; at < stop; at++)
            chunk = loose_sum(chunk, loose_product(dd_get(a, at), dd_get(b, at)));
        total = add_to_three_words(total, &third, chunk);
    }
    return two_sum(total.high, total.low + third);
}

CLONED_FOR_FMA static void add_multiple(double *restrict high, double *restrict low, dd factor,
                                        dd_run run, int64_t count) {
    for (int64_t at = 0; at < count; at++) {
        dd product = loose_product(factor, dd_get(run, at));
        dd_set((dd_run){high, low}, at, normalised(loose_sum((dd){high[at], low[at]}, product)));
    }
}

dd fastreg_dot(dd_run a, dd_run b, int64_t count) { return dot(a, b, count); }

void fastreg_add_multiple(dd_run total, dd factor, dd_run run, int64_t count) {
    add_multiple(total.high, total.low, factor, run, count);
}
