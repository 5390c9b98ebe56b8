/* A Cholesky factorisation on the calling thread, by tiles from left to right. */
#include "dot_tile.h"
#include "tiles.h"

/* So many rows stay in the L2 cache while all rows above them pass by. */
enum { BAND_ROWS = BAND_TILES * TILE_SIZE };

/* Finish the tile at row i and column j, once all to its left and the diagonal above are done. */
INLINE bool factor_tile(int64_t n, double *lower, int64_t i, int64_t j, bool is_diagonal) {
    double dots[TILE_SIZE][TILE_SIZE];
    dot_tile(lower, n, n, j, i, j, is_diagonal, dots);
    for (int down = 0; down < TILE_SIZE && i + down < n; down++) {
        double *own = lower + (i + down) * n + j;
        for (int across = 0; across < (is_diagonal ? down + 1 : TILE_SIZE); across++) {
            const double *above = lower + (j + across) * n + j;
            double rest = own[across] - dots[down][across];
            for (int at = 0; at < across; at++) rest = fma(-own[at], above[at], rest);
            bool is_pivot = is_diagonal && across == down;
            if (is_pivot && !(rest > 0)) return false;
            own[across] = is_pivot ? sqrt(rest) : rest / above[across];
        }
    }
    return true;
}

INLINE bool factor_tiles(int64_t n, double *lower) {
    for (int64_t first = 0; first < n; first += BAND_ROWS) {
        int64_t stop = first + BAND_ROWS < n ? first + BAND_ROWS : n;
        for (int64_t j = 0; j < stop; j += TILE_SIZE) {
            if (j >= first && !factor_tile(n, lower, j, j, true)) return false;
            for (int64_t i = j < first ? first : j + TILE_SIZE; i < stop; i += TILE_SIZE)
                factor_tile(n, lower, i, j, false);
        }
    }
    return true;
}
