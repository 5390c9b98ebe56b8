/* The Gram matrix of a block of few columns. A BLAS would first pack them again, which takes
 * several times as long as the arithmetic. Each file that includes this sets the vectors' width. */
#include "blocks.h"
#include "vector.h"

enum { SIDE = 3 };

/* A vector holds several rows of one column. The tile has the products of SIDE columns from i on
 * with as many from j on. Past the last column it repeats that one, to no effect. */
INLINE void add_tile(int64_t n, int64_t rows, view a, int64_t i, int64_t j, bool is_diagonal,
                     view c) {
    const double *left[SIDE], *right[SIDE];
    vector sums[SIDE][SIDE] = {0};
    for (int at = 0; at < SIDE; at++) {
        left[at] = a.cells + (i + at < n ? i + at : n - 1) * a.pitch;
        right[at] = is_diagonal ? left[at] : a.cells + (j + at) * a.pitch;
    }
    int64_t whole = rows / VECTOR_LANES * VECTOR_LANES;
    for (int64_t row = 0; row < whole; row += VECTOR_LANES)
#pragma GCC unroll 9 /* Or the sums stay in memory. */
        for (int at = 0; at < SIDE * SIDE; at++) {
            int down = at / SIDE, across = at % SIDE;
            if (!is_diagonal || across <= down)
                add_products(&sums[down][across], left[down] + row, right[across] + row);
        }
    double lanes[SIDE][SIDE][VECTOR_LANES];
    for (int down = 0; down < SIDE; down++)
        for (int across = 0; across < SIDE; across++)
            VECTOR_AT(lanes[down][across]) = sums[down][across];
    for (int64_t down = 0; down < SIDE && i + down < n; down++)
        for (int64_t across = 0; across < SIDE && j + across <= i + down; across++) {
            double total = 0;
            for (int lane = 0; lane < VECTOR_LANES; lane++) total += lanes[down][across][lane];
            for (int64_t row = whole; row < rows; row++)
                total += left[down][row] * right[across][row];
            c.cells[(i + down) * c.pitch + j + across] += total;
        }
}

INLINE void add_tiles(int64_t n, int64_t rows, view a, view c) {
    for (int64_t i = 0; i < n; i += SIDE) {
        for (int64_t j = 0; j < i; j += SIDE) add_tile(n, rows, a, i, j, false, c);
        add_tile(n, rows, a, i, i, true, c);
    }
}
