#include "blocks.h"

#include <stdlib.h>
#include <string.h>

#include "cells.h"

enum { LINE_BYTES = 64, TRANSPOSED_ROWS = 8 };

double fastreg_read(const fastreg_matrix *matrix, int64_t row, int64_t column) {
    return read_cell(matrix->type, address_of(matrix, row, column)).high;
}

/* A source's part of a block: it starts at row `first` and goes to column `column`. */
typedef struct {
    const fastreg_matrix *source;
    int64_t first, column;
} part;

/* `stride` leads to the next cell along the lines of the block. */
INLINE void pack_lines(fastreg_type type, int64_t stride, part what, const fastreg_frame *scaling,
                       block *packed) {
    bool by_rows = packed->cells.by_rows;
    const double *scales = scaling->scale + what.column, *shifts = scaling->shift + what.column;
    int64_t rows = packed->rows, columns = what.source->columns;
    for (int64_t row = 0; by_rows && row < rows; row++) {
        const char *line = address_of(what.source, what.first + row, 0);
        double *restrict out = cell_at(packed->cells, row, what.column);
        for (int64_t at = 0; at < columns; at++)
            out[at] = shift_scale(type, line + at * stride, scales[at], shifts[at]).high;
    }
    /* Rows are transposed a few at a time, so that each is still in cache for the next. */
    int64_t done = 0, across = what.source->column_stride;
    bool transposes = !by_rows && !packed->low && columns > 3 && llabs(across) < llabs(stride);
    for (; transposes && done + TRANSPOSED_ROWS <= rows; done += TRANSPOSED_ROWS) {
        const char *cells = address_of(what.source, what.first + done, 0);
        double *restrict out = cell_at(packed->cells, done, what.column);
        for (int64_t column = 0, pitch = packed->cells.pitch; column < columns; column++) {
            double scale = scales[column], shift = shifts[column];
            for (int64_t at = 0; at < TRANSPOSED_ROWS; at++)
                out[at] = shift_scale(type, cells + at * stride, scale, shift).high;
            cells += across, out += pitch;
        }
    }
    for (int64_t column = 0; !by_rows && done < rows && column < columns; column++) {
        const char *line = address_of(what.source, what.first, column);
        double scale = scales[column], shift = shifts[column];
        double *restrict out = cell_at(packed->cells, 0, what.column + column);
        if (packed->low) {
            double *restrict low = exact_column(packed, what.column + column).low;
            for (int64_t at = 0; at < rows; at++)
                dd_set((dd_run){out, low}, at, shift_scale(type, line + at * stride, scale, shift));
        } else {
            for (int64_t at = done; at < rows; at++)
                out[at] = shift_scale(type, line + at * stride, scale, shift).high;
        }
    }
}

/* The common types and strides get loops of their own, in which they are constants. */
CLONED_FOR_FMA static void pack_part(part what, const fastreg_frame *scaling, block *packed) {
    fastreg_type type = what.source->type;
    int64_t stride = packed->cells.by_rows ? what.source->column_stride : what.source->row_stride;
    if (what.source->columns == 0) return;
    if (type == FASTREG_FLOAT64 && stride == 8)
        pack_lines(FASTREG_FLOAT64, 8, what, scaling, packed);
    else if (type == FASTREG_FLOAT64) pack_lines(FASTREG_FLOAT64, stride, what, scaling, packed);
    else if (type == FASTREG_FLOAT32 && stride == 4)
        pack_lines(FASTREG_FLOAT32, 4, what, scaling, packed);
    else if (type == FASTREG_FLOAT32) pack_lines(FASTREG_FLOAT32, stride, what, scaling, packed);
    else pack_lines(type, stride, what, scaling, packed);
}

INLINE void read_weights(fastreg_type type, int64_t stride, const char *first, int64_t count,
                         double scale, double *restrict out) {
    for (int64_t at = 0; at < count; at++) {
        double weight = read_cell(type, first + at * stride).high * scale;
        out[at] = isless(weight, 0) ? NAN : weight;
    }
}

CLONED_FOR_FMA void fastreg_read_weights(const fastreg_matrix *weights, int64_t first,
                                         int64_t count, double scale, double *out) {
    const char *start = address_of(weights, first, 0);
    fastreg_type type = weights->type;
    int64_t stride = weights->row_stride;
    if (type == FASTREG_FLOAT64 && stride == 8)
        read_weights(FASTREG_FLOAT64, 8, start, count, scale, out);
    else if (type == FASTREG_FLOAT32 && stride == 4)
        read_weights(FASTREG_FLOAT32, 4, start, count, scale, out);
    else read_weights(type, stride, start, count, scale, out);
}

CLONED_FOR_FMA void fastreg_pack(const fastreg_rows *rows, const fastreg_frame *scaling,
                                 int64_t first, block *packed) {
    int64_t constant = rows->x.columns, left = rows->count - first;
    int64_t count = packed->rows = left < packed->capacity ? left : packed->capacity;
    pack_part((part){&rows->x, first, 0}, scaling, packed);
    pack_part((part){&rows->y, first, constant + 1}, scaling, packed);
    packed->counted += count;

    /* Only weights change the ones, so without any those of the first block stay. */
    bool is_weighted = rows->weights.columns > 0;
    if (!is_weighted && packed->has_ones) return;
    packed->has_ones = count == packed->capacity;
    for (int64_t row = 0; row < count; row++)
        *cell_at(packed->cells, row, constant) = packed->weights[row] = 1.0;
    if (packed->low) memset(exact_column(packed, constant).low, 0, 8 * (size_t)count);
    if (!is_weighted) return;

    fastreg_read_weights(&rows->weights, first, count, scaling->weight_scale, packed->weights);
    int64_t absent = 0;
    for (int64_t row = 0; row < count; row++) absent += !(packed->weights[row] > 0);
    packed->counted -= absent;
    for (int64_t row = 0; absent > 0 && row < count; row++)
        for (int64_t column = 0; packed->weights[row] == 0 && column < width_of(rows); column++) {
            *cell_at(packed->cells, row, column) = 0;
            if (packed->low) exact_column(packed, column).low[row] = 0;
        }
}

bool fastreg_new_block(const fastreg_rows *rows, bool exact, int64_t scratch_columns,
                       int64_t scratch_cells, block *packed) {
    int64_t width = width_of(rows), capacity = exact ? EXACT_BLOCK_ROWS : BLOCK_ROWS;
    while (capacity > MIN_BLOCK_ROWS && capacity * (width + scratch_columns) > MAX_BLOCK_CELLS)
        capacity /= 2;
    if (capacity > rows->count) capacity = rows->count > 0 ? rows->count : 1;

    /* A block for the BLAS lies as X does, so that the copy runs along memory. */
    bool by_rows = !exact && triangle_of(rows) > NARROW_ORDER &&
                   llabs(rows->x.column_stride) < llabs(rows->x.row_stride);
    int64_t cells = capacity * width, own = (exact ? 2 : 1) * cells + capacity;
    int64_t scratch = scratch_columns * capacity + scratch_cells;
    double *allocated = malloc(sizeof(double) * (size_t)(own + scratch) + LINE_BYTES);
    if (!allocated) return false;
    double *memory = allocated + -(uintptr_t)allocated % LINE_BYTES / sizeof(double);
    memset(memory + own, 0, sizeof(double) * (size_t)scratch);
    *packed = (block){
        .cells = {memory, by_rows ? width : capacity, by_rows},
        .low = exact ? memory + cells : NULL,
        .weights = memory + own - capacity,
        .scratch = memory + own,
        .capacity = capacity,
        .allocated = allocated,
    };
    return true;
}

void fastreg_free_block(block *packed) { free(packed->allocated); }

void fastreg_fold(double *restrict totals, double *restrict carries, int64_t count) {
    for (int64_t at = 0; at < count; at++)
        dd_set((dd_run){totals, carries}, at, two_sum(totals[at], carries[at]));
}
