/* The dot products of three runs of cells with three others, summed in registers. */
#ifndef FASTREG_DOT_TILE_H
#define FASTREG_DOT_TILE_H

#include <stdbool.h>

#include "vector.h"

enum { TILE_SIZE = 3 };

/* Write the products of the first `length` cells of lines i... and j... of n lines, for j <= i.
 * Past the last line it repeats that one, and on the diagonal it skips the upper triangle. */
INLINE void dot_tile(const double *cells, int64_t pitch, int64_t n, int64_t length, int64_t i,
                     int64_t j, bool is_diagonal, double dots[TILE_SIZE][TILE_SIZE]) {
    const double *left[TILE_SIZE], *right[TILE_SIZE];
    vector sums[TILE_SIZE][TILE_SIZE] = {0};
    for (int at = 0; at < TILE_SIZE; at++) {
        left[at] = cells + (i + at < n ? i + at : n - 1) * pitch;
        right[at] = is_diagonal ? left[at] : cells + (j + at) * pitch;
    }
    int64_t whole = length / VECTOR_LANES * VECTOR_LANES;
    for (int64_t cell = 0; cell < whole; cell += VECTOR_LANES) {
        vector rights[TILE_SIZE], own;
        for (int at = 0; at < TILE_SIZE; at++) load_once(&rights[at], right[at] + cell);
#pragma GCC unroll 3 /* Or the sums stay in memory. */
        for (int down = 0; down < TILE_SIZE; down++) {
            if (is_diagonal) own = rights[down];
            else load_once(&own, left[down] + cell);
#pragma GCC unroll 3
            for (int across = 0; across < TILE_SIZE; across++)
                if (!is_diagonal || across <= down)
                    add_products(&sums[down][across], &own, &rights[across]);
        }
    }
    double lanes[TILE_SIZE][TILE_SIZE][VECTOR_LANES];
    for (int down = 0; down < TILE_SIZE; down++)
        for (int across = 0; across < TILE_SIZE; across++)
            VECTOR_AT(lanes[down][across]) = sums[down][across];
    for (int down = 0; down < TILE_SIZE; down++)
        for (int across = 0; across < (is_diagonal ? down + 1 : TILE_SIZE); across++) {
            double *own = lanes[down][across];
            for (int half = VECTOR_LANES / 2; half > 0; half /= 2)
                for (int lane = 0; lane < half; lane++) own[lane] += own[lane + half];
            dots[down][across] = own[0];
        }
    for (int64_t cell = whole; cell < length; cell++)
        for (int down = 0; down < TILE_SIZE; down++)
            for (int across = 0; across < (is_diagonal ? down + 1 : TILE_SIZE); across++)
                dots[down][across] = fma(left[down][cell], right[across][cell], dots[down][across]);
}

#endif
