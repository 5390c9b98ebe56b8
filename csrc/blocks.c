#include "blocks.h"

#include <stdlib.h>
#include <string.h>

#include "cells.h"

/* Rounding errors of the BLAS grow with the rows of a block. Very wide ones are kept to 32 MB. */
enum { BLOCK_ROWS = 256, EXACT_BLOCK_ROWS = 128, MIN_BLOCK_ROWS = 8, MAX_BLOCK_CELLS = 1 << 22 };

double fastreg_read(const fastreg_matrix *matrix, int64_t row, int64_t column) {
    return read_cell(matrix->type, address_of(matrix, row, column)).high;
}

/* A source's part of a block: it starts at row `first` and goes to column `column`. */
typedef struct {
    const fastreg_matrix *source;
    int64_t first, column;
} part;

/* `stride` leads to the next cell along the lines of the block. */
INLINE void pack_lines(fastreg_type type, int64_t stride, part what, const fastreg_frame *frame,
                       block *packed) {
    const double *scales = frame->scale + what.column, *shifts = frame->shift + what.column;
    int64_t rows = packed->rows, columns = what.source->columns;
    for (int64_t row = 0; packed->cells.by_rows && row < rows; row++) {
        const char *line = address_of(what.source, what.first + row, 0);
        double *restrict out = cell_at(packed->cells, row, what.column);
        for (int64_t at = 0; at < columns; at++)
            out[at] = in_frame(type, line + at * stride, scales[at], shifts[at]).high;
    }
    for (int64_t column = 0; !packed->cells.by_rows && column < columns; column++) {
        const char *line = address_of(what.source, what.first, column);
        double scale = scales[column], shift = shifts[column];
        double *restrict out = cell_at(packed->cells, 0, what.column + column);
        if (packed->low) {
            double *restrict low = exact_column(packed, what.column + column).low;
            for (int64_t at = 0; at < rows; at++)
                dd_set((dd_run){out, low}, at, in_frame(type, line + at * stride, scale, shift));
        } else {
            for (int64_t at = 0; at < rows; at++)
                out[at] = in_frame(type, line + at * stride, scale, shift).high;
        }
    }
}

/* The common types and strides get loops of their own, in which they are constants. */
CLONED_FOR_FMA static void pack_part(part what, const fastreg_frame *frame, block *packed) {
    fastreg_type type = what.source->type;
    int64_t stride = packed->cells.by_rows ? what.source->column_stride : what.source->row_stride;
    if (what.source->columns == 0) return;
    if (type == FASTREG_FLOAT64 && stride == 8) pack_lines(FASTREG_FLOAT64, 8, what, frame, packed);
    else if (type == FASTREG_FLOAT64) pack_lines(FASTREG_FLOAT64, stride, what, frame, packed);
    else if (type == FASTREG_FLOAT32 && stride == 4)
        pack_lines(FASTREG_FLOAT32, 4, what, frame, packed);
    else pack_lines(type, stride, what, frame, packed);
}

void fastreg_pack(const fastreg_rows *rows, const fastreg_frame *frame, int64_t first,
                  block *packed) {
    int64_t constant = rows->x.columns, left = rows->count - first;
    packed->rows = left < packed->capacity ? left : packed->capacity;
    pack_part((part){&rows->x, first, 0}, frame, packed);
    pack_part((part){&rows->y, first, constant + 1}, frame, packed);
    for (int64_t row = 0; row < packed->rows; row++) {
        *cell_at(packed->cells, row, constant) = 1.0;
        packed->weights[row] = 1.0;
    }
    if (packed->low) memset(exact_column(packed, constant).low, 0, 8 * (size_t)packed->rows);
    packed->counted += packed->rows;

    for (int64_t row = 0; rows->weights.columns > 0 && row < packed->rows; row++) {
        double weight = fastreg_read(&rows->weights, first + row, 0) * frame->weight_scale;
        packed->weights[row] = weight >= 0 ? weight : NAN;
        packed->counted -= !(weight > 0);
        for (int64_t column = 0; weight == 0 && column < width_of(rows); column++) {
            *cell_at(packed->cells, row, column) = 0;
            if (packed->low) exact_column(packed, column).low[row] = 0;
        }
    }
}

bool fastreg_new_block(const fastreg_rows *rows, bool exact, int64_t spare_columns,
                       int64_t spare_cells, block *packed) {
    int64_t width = width_of(rows), capacity = exact ? EXACT_BLOCK_ROWS : BLOCK_ROWS;
    while (capacity > MIN_BLOCK_ROWS && capacity * (width + spare_columns) > MAX_BLOCK_CELLS)
        capacity /= 2;
    if (capacity > rows->count) capacity = rows->count > 0 ? rows->count : 1;

    /* The block lies as X does, so that the copy runs along memory. Short rows are not worth it. */
    bool by_rows = !exact && rows->x.columns >= 8 &&
                   llabs(rows->x.column_stride) < llabs(rows->x.row_stride);
    int64_t cells = capacity * width, own = (exact ? 2 : 1) * cells + capacity;
    int64_t spare = spare_columns * capacity + spare_cells;
    double *memory = malloc(sizeof(double) * (size_t)(own + spare));
    if (!memory) return false;
    memset(memory + own, 0, sizeof(double) * (size_t)spare);
    *packed = (block){
        .cells = {memory, by_rows ? width : capacity, by_rows},
        .low = exact ? memory + cells : NULL,
        .weights = memory + own - capacity,
        .spare = memory + own,
        .capacity = capacity,
    };
    return true;
}

void fastreg_free_block(block *packed) { free(packed->cells.cells); }

void fastreg_fold(double *restrict totals, double *restrict carries, int64_t count) {
    for (int64_t at = 0; at < count; at++)
        dd_set((dd_run){totals, carries}, at, two_sum(totals[at], carries[at]));
}
