/* Copying a block of the caller's rows to doubles. Only this knows about types and strides. */
#ifndef FASTREG_BLOCKS_H
#define FASTREG_BLOCKS_H

#include "double_double.h"
#include "host.h"
#include "tuning.h"

/* The columns [X, 1, Y] of some rows, with zeros in those of weight 0. */
typedef struct {
    view cells;
    double *low;     /* In an exact block, which lies by columns, the low words. Else NULL. */
    double *weights; /* A negative one has become NaN. */
    double *scratch; /* Zeroed workspace for the pass. */
    int64_t capacity, rows, counted;
    bool has_ones;
    void *allocated;
} block;

static inline int64_t design_of(const fastreg_rows *rows) { return rows->x.columns + 1; }
static inline int64_t width_of(const fastreg_rows *rows) {
    return design_of(rows) + rows->y.columns;
}

/* The order of the Gram matrix's triangle, whose last row is that of the first target. */
static inline int64_t triangle_of(const fastreg_rows *rows) {
    return design_of(rows) + (rows->y.columns > 0);
}

static inline dd_run exact_column(const block *packed, int64_t column) {
    int64_t at = column * packed->capacity;
    return (dd_run){packed->cells.cells + at, packed->low + at};
}

/* Allocate a block with `scratch_columns` of its own height and `scratch_cells` more.
 * Free it with fastreg_free_block, unless this returns false. */
bool fastreg_new_block(const fastreg_rows *rows, bool exact, int64_t scratch_columns,
                       int64_t scratch_cells, block *packed);

void fastreg_free_block(block *packed);

/* Fill the block with rows from `first` on, and add those of positive weight to `counted`. */
void fastreg_pack(const fastreg_rows *rows, const fastreg_frame *scaling, int64_t first,
                  block *packed);

/* Write `count` weights from row `first` on, times a scale. A negative one becomes NaN. */
void fastreg_read_weights(const fastreg_matrix *weights, int64_t first, int64_t count, double scale,
                          double *out);

/* The nearest double to one cell. */
double fastreg_read(const fastreg_matrix *matrix, int64_t row, int64_t column);

/* Move into each total all of its carry that it can hold. */
void fastreg_fold(double *restrict totals, double *restrict carries, int64_t count);

/* End a minibatch, for `size` parameters: see fastreg_descend. */
void fastreg_take_step(int64_t size, const double *rule, double *state);

#endif
