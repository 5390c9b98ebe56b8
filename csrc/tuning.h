/* The block sizes and crossovers of the passes and of the dense algebra. */
#ifndef FASTREG_TUNING_H
#define FASTREG_TUNING_H

/* Rounding errors of the BLAS grow with the rows of a block. Very wide ones are kept to 32 MB.
 * With 256 rows, all columns would compete for a few cache sets. */
enum { BLOCK_ROWS = 248, EXACT_BLOCK_ROWS = 128, MIN_BLOCK_ROWS = 8, MAX_BLOCK_CELLS = 1 << 22 };
enum { BLOCKS_PER_FOLD = 8 };

/* Gram matrices up to this order are summed by tiles.h, and larger ones by the BLAS. */
enum { NARROW_ORDER = 160 };

/* Up to these sizes, routines that start no threads are used. A threaded BLAS leaves its threads
 * spinning, and they would take cores from the next pass over the data. */
#ifndef SERIAL_ORDER /* The tests lower it. */
#define SERIAL_ORDER 1200
#endif
enum { UNBLOCKED_SOLVE_WORK = 1 << 22 };

/* The serial Cholesky keeps a band of tiles in the L2 cache. A larger one goes by panels. */
enum { BAND_TILES = 16, PANEL_COLUMNS = 256 };

#endif
