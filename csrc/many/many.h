/* What the parts of fastreg_fit_many share.
 *
 * many_rows.c stages rows. many_sums.h adds them up for each item, many_solve.h solves, and
 * many_robust.h gives robust errors. These three are written once for both precisions: many_plain.c
 * and many_extended.c each define an arithmetic, and then include them. Only the second has
 * many_dependence.h, for dependent columns, and many_details.h. */
#ifndef FASTREG_MANY_H
#define FASTREG_MANY_H

#include <stddef.h>

#include "double_double.h"
#include "library.h"

/* Rows are staged this many at a time, which also bounds the length of a plain sum. */
enum { STRIP_ROWS = 64 };

/* A double-double sum is normalised after this many terms, so that its low word stays small. */
enum { LOOSE_TERMS = 16 };

/* The most cache lines that are prefetched for the next strip while one is summed. */
enum { MAX_PREFETCH_LINES = 256 };

/* Products come in square tiles of this side. */
enum { TILE = 4 };

INLINE int64_t whole_tiles(int64_t count) { return (count + TILE - 1) / TILE * TILE; }
INLINE int64_t smaller(int64_t a, int64_t b) { return a < b ? a : b; }

/* Allocate the next `count` entries of some memory. With no memory, only add up their bytes. */
INLINE void *take_memory(char *memory, int64_t *used, int64_t count, size_t size) {
    int64_t start = *used;
    *used += (count * (int64_t)size + 63) / 64 * 64;
    return memory ? memory + start : NULL;
}

/* The kinds of row that sums count. One of weight 0 is of none. */
enum { USABLE, DROPPED, NOT_FINITE, NEGATIVE, KINDS, ABSENT = KINDS };

/* The Gram matrix of the columns [X, 1, Y] is a flat array of `size` entries: the tiles of their
 * products with the design, their squares, their magnitudes, and the counts of each kind of row.
 * A magnitude, unlike a square, is 0 only if all cells are. In float64 that is all it tells. In
 * double-double it sums the reciprocals of non-zero squares, and so shows the smallest cell. */
typedef struct {
    int64_t n, p, width, pitch, design_pitch;
    int64_t squares, magnitudes, counts, size;
} layout;

/* How many products a column has: up to the end of its own tile, or of the design's last. */
INLINE int64_t line_length(const layout *shape, int64_t column) {
    int64_t own = (column / TILE + 1) * TILE;
    return own < shape->design_pitch ? own : shape->design_pitch;
}

/* Where the products of a column start. */
INLINE int64_t line_start(const layout *shape, int64_t column) {
    uint64_t inside = (uint64_t)smaller(column, shape->design_pitch), tiles = inside / TILE;
    return (int64_t)(TILE * (tiles + 1) * (TILE / 2 * tiles + inside % TILE)) +
           (column - (int64_t)inside) * shape->design_pitch;
}

/* The rows of one item, or of all windows. `order` and the words of `clock` may be NULL. */
typedef struct {
    fastreg_rows rows;
    const int64_t *order;
    bool drops_missing;
    dd_run clock;
    int64_t now; /* Staged weights have decayed up to this place. Those after it are as given. */
} source;

/* Point a source at the rows of an item, and write its places. */
INLINE void select_item(source *from, const fastreg_many *job, int64_t item, int64_t *start,
                        int64_t *stop) {
    *start = job->starts ? job->starts[item] : 0;
    *stop = job->window ? item + 1 : job->starts ? job->stops[item] : job->rows.count;
    if (job->starts || job->details) return;
    from->rows.x.cells = (const char *)job->rows.x.cells + item * job->x_step;
    from->rows.y.cells = (const char *)job->rows.y.cells + item * job->y_step;
    if (from->rows.weights.columns)
        from->rows.weights.cells = (const char *)job->rows.weights.cells + item * job->weights_step;
}

/* The factor by which weights shrink from one place to a later one. */
INLINE double decay(const source *from, int64_t earlier, int64_t later) {
    const double *high = from->clock.high, *low = from->clock.low;
    if (!high || earlier >= later) return 1;
    return exp2((high[earlier] - high[later]) + (low[earlier] - low[later]));
}

/* Where the results of an item go. */
INLINE int64_t result_of(const fastreg_many *job, int64_t item) {
    return job->window && job->order ? job->order[item] : item;
}

INLINE int64_t *status_of(const fastreg_many *job, int64_t item) {
    return job->counts + FASTREG_STATUSES * job->count + result_of(job, item);
}

/* Some rows less a shift, `pitch` apart. Those that are not usable are all zeros, and so are those
 * that follow the last, up to a multiple of TILE. */
typedef struct {
    double *cells, *weighted; /* The same array if there are no weights. */
    double *lows;             /* The low words of the cells, or NULL. */
    double weights[STRIP_ROWS];
    int kinds[STRIP_ROWS], tally[KINDS + 1];
    int64_t rows;
    int64_t plain_rows; /* So many are still marked as usable, with a constant and a weight of 1. */
    const double *shift;
    const char *prefetch[MAX_PREFETCH_LINES];
    int prefetch_count, fetched;
} strip;

/* Copy the columns [X, 1, Y] at a place, but for the constant. Return its weight, or 0 if the row
 * is not usable. */
double fastreg_read_usable(const source *from, int64_t place, double *cells);

/* Copy the first usable row from `start` on, in steps of 1 or -1 that end before `stop`, to
 * `shift`. Return whether there is one. Sums about one of their own rows hardly cancel. */
bool fastreg_take_shift(const source *from, int64_t start, int64_t stop, double *shift);

/* Fill a strip with the places from `start` to before `stop`, or with as many as it holds. */
void fastreg_stage(const source *from, const layout *shape, const double *shift, int64_t start,
                   int64_t stop, strip *staged);

/* Prefetch the row at a place, if there is one. */
void fastreg_prefetch_row(const source *from, int64_t place);

/* List the cache lines of the strip at `start`, in matrices that are `items` steps further on. */
void fastreg_plan_prefetch(const source *from, const fastreg_many *job, int64_t items,
                           int64_t start, strip *staged);

/* Fit the pending items of a range. */
fastreg_status fastreg_fit_plain(const fastreg_many *job, const layout *shape, int64_t first,
                                 int64_t last);
fastreg_status fastreg_fit_extended(const fastreg_many *job, const layout *shape, int64_t first,
                                    int64_t last);

#endif
