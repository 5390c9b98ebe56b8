/* The two level-1 routines, for work that is too small to be worth loading a BLAS. */
#ifndef FASTREG_DOT_H
#define FASTREG_DOT_H

#include "vector.h"

INLINE double dot(int64_t n, const double *x, const double *y) {
    vector even = {0}, odd = {0}; /* Two sums, so that neither waits for the other. */
    int64_t at = 0;
    for (; at + 2 * VECTOR_LANES <= n; at += 2 * VECTOR_LANES) {
        const vector *left = (const vector *)(x + at), *right = (const vector *)(y + at);
        add_products(&even, left, right);
        add_products(&odd, left + 1, right + 1);
    }
    double total = 0;
    for (int lane = 0; at > 0 && lane < VECTOR_LANES; lane++)
        total += LANE(even, lane) + LANE(odd, lane);
    for (; at < n; at++) total = fma(x[at], y[at], total);
    return total;
}

/* y += factor * x. */
INLINE void axpy(int64_t n, double factor, const double *restrict x, double *restrict y) {
    for (int64_t at = 0; at < n; at++) y[at] = fma(factor, x[at], y[at]);
}

#endif
