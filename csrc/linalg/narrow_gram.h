/* The Gram matrix of a block of few columns. A BLAS would first pack them again, which takes
 * several times as long as the arithmetic. */
#include "dot_tile.h"
#include "tiles.h"

INLINE void add_tile(int64_t n, int64_t rows, view a, int64_t i, int64_t j, bool is_diagonal,
                     view c) {
    double dots[TILE_SIZE][TILE_SIZE];
    dot_tile(a.cells, a.pitch, n, rows, i, j, is_diagonal, dots);
    for (int down = 0; down < TILE_SIZE && i + down < n; down++)
        for (int across = 0; across < (is_diagonal ? down + 1 : TILE_SIZE); across++)
            c.cells[(i + down) * c.pitch + j + across] += dots[down][across];
}

INLINE void add_tiles(int64_t n, int64_t rows, view a, view c) {
    for (int64_t i = 0; i < n; i += TILE_SIZE) {
        for (int64_t j = 0; j < i; j += TILE_SIZE) add_tile(n, rows, a, i, j, false, c);
        add_tile(n, rows, a, i, i, true, c);
    }
}
