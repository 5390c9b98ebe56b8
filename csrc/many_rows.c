/* Staging the rows of small fits. Only this part of them knows about types, strides and gaps. */
#include "cells.h"
#include "many.h"

enum { ROWS_AHEAD = 24, LINE_BYTES = 64, MOST_BYTES_AHEAD = 512 };

INLINE int64_t row_at(const source *from, int64_t place) {
    return from->order ? from->order[place] : place;
}

INLINE double cell_of(const fastreg_matrix *matrix, int64_t row, int64_t column) {
    return read_cell(matrix->type, address_of(matrix, row, column)).high;
}

INLINE double weight_of(const fastreg_rows *rows, int64_t row) {
    return rows->weights.columns ? cell_of(&rows->weights, row, 0) : 1.0;
}

/* Write a row's columns [X, 1, Y] as they are, but for the constant, and return its kind. */
static int read_row(const source *from, int64_t row, double *cells) {
    const fastreg_rows *rows = &from->rows;
    int64_t n = rows->x.columns;
    double weight = weight_of(rows, row);
    if (weight <= 0) return weight < 0 ? NEGATIVE : ABSENT;
    bool is_missing = isnan(weight), is_infinite = isinf(weight);
    for (int64_t at = 0; at <= n + rows->y.columns; at++) {
        if (at == n) continue;
        cells[at] = at < n ? cell_of(&rows->x, row, at) : cell_of(&rows->y, row, at - n - 1);
        is_missing |= isnan(cells[at]) != 0;
        is_infinite |= isinf(cells[at]) != 0;
    }
    if (is_missing && from->drops_missing) return DROPPED;
    return is_missing || is_infinite ? NOT_FINITE : USABLE;
}

bool fastreg_take_shift(const source *from, int64_t start, int64_t stop, double *shift) {
    for (int64_t place = start; place != stop; place += start < stop ? 1 : -1)
        if (read_row(from, row_at(from, place), shift) == USABLE) return true;
    memset(shift, 0, sizeof(double) * (size_t)(from->rows.x.columns + 1 + from->rows.y.columns));
    return false;
}

/* Stage the columns of one matrix, which go to `column` on. */
INLINE void stage_as(fastreg_type type, int64_t stride, const source *from,
                     const fastreg_matrix *matrix, int64_t start, int64_t column, int64_t pitch,
                     const double *restrict shift, strip *staged) {
    int64_t columns = matrix->columns, ahead = (columns - 1) * stride;
    ahead = ahead > 0 && ahead < MOST_BYTES_AHEAD ? ahead : 0;
    for (int64_t row = 0; row < staged->rows; row++) {
        if (start + row + ROWS_AHEAD < from->rows.count) {
            const char *next = address_of(matrix, row_at(from, start + row + ROWS_AHEAD), 0);
            for (int64_t byte = 0; byte < ahead; byte += LINE_BYTES) PREFETCH(next + byte);
            PREFETCH(next + ahead);
        }
        const char *line = address_of(matrix, row_at(from, start + row), 0);
        double *restrict out = staged->cells + row * pitch + column;
        int64_t at = 0;
        for (; at + TILE <= columns; at += TILE) /* Runs of a known length become vectors. */
            for (int64_t lane = at; lane < at + TILE; lane++)
                out[lane] = in_frame(type, line + lane * stride, 1.0, shift[column + lane]).high;
        for (; at < columns; at++)
            out[at] = in_frame(type, line + at * stride, 1.0, shift[column + at]).high;
        for (at = 0; staged->lows && at < columns; at++)
            staged->lows[row * pitch + column + at] =
                in_frame(type, line + at * stride, 1.0, shift[column + at]).low;
    }
}

/* The common types and strides get loops of their own, in which they are constants. */
CLONED_FOR_FMA static void stage_matrix(const source *from, const fastreg_matrix *matrix,
                                        int64_t start, int64_t column, int64_t pitch,
                                        const double *shift, strip *staged) {
    fastreg_type type = matrix->type;
    int64_t stride = matrix->column_stride;
    if (type == FASTREG_FLOAT64 && stride == 8)
        stage_as(FASTREG_FLOAT64, 8, from, matrix, start, column, pitch, shift, staged);
    else if (type == FASTREG_FLOAT64)
        stage_as(FASTREG_FLOAT64, stride, from, matrix, start, column, pitch, shift, staged);
    else if (type == FASTREG_FLOAT32 && stride == 4)
        stage_as(FASTREG_FLOAT32, 4, from, matrix, start, column, pitch, shift, staged);
    else stage_as(type, stride, from, matrix, start, column, pitch, shift, staged);
}

/* By the bits, since a test of floats would not vectorise. */
INLINE bool are_finite(const double *cells, int64_t count) {
    uint64_t carried = 0, bits;
    for (int64_t at = 0; at < count; at++) {
        memcpy(&bits, cells + at, sizeof bits);
        carried |= (bits & 0x7FF0000000000000u) + 0x0010000000000000u;
    }
    return !(carried >> 63);
}

CLONED_FOR_FMA void fastreg_stage(const source *from, const layout *sums, const double *shift,
                                  int64_t start, int64_t stop, strip *staged) {
    int64_t pitch = sums->pitch;
    staged->rows = stop - start < STRIP_ROWS ? stop - start : STRIP_ROWS;
    stage_matrix(from, &from->rows.x, start, 0, pitch, shift, staged);
    stage_matrix(from, &from->rows.y, start, sums->n + 1, pitch, shift, staged);

    bool is_clean = are_finite(staged->cells, staged->rows * pitch);
    for (int64_t row = 0; row < staged->rows; row++) {
        double *cells = staged->cells + row * pitch;
        double weight = weight_of(&from->rows, row_at(from, start + row));
        int kind = USABLE;
        if (!(weight > 0 && weight < INFINITY && (is_clean || are_finite(cells, pitch)))) {
            kind = read_row(from, row_at(from, start + row), cells);
            memset(cells, 0, sizeof(double) * (size_t)pitch);
            if (staged->lows) memset(staged->lows + row * pitch, 0, sizeof(double) * (size_t)pitch);
            /* A usable row comes here if its difference overflows. Its sums must show that. */
            cells[0] = kind == USABLE ? INFINITY : 0.0;
            weight = kind == USABLE;
        }
        cells[sums->n] = kind == USABLE;
        staged->kinds[row] = kind;
        staged->weights[row] = weight;
        for (int64_t at = 0; staged->weighted != staged->cells && at < pitch; at++)
            staged->weighted[row * pitch + at] = weight * cells[at];
    }
}
