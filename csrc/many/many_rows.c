/* Staging the rows of small fits. Only this part of them knows about types, strides and NaN. */
#include "cells.h"
#include "many.h"
#include "vector.h"

enum { LINE_BYTES = 64 };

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

double fastreg_read_usable(const source *from, int64_t place, double *cells) {
    int64_t row = row_at(from, place);
    return read_row(from, row, cells) == USABLE ? weight_of(&from->rows, row) : 0;
}

bool fastreg_take_shift(const source *from, int64_t start, int64_t stop, double *shift) {
    for (int64_t place = start; place != stop; place += start < stop ? 1 : -1)
        if (fastreg_read_usable(from, place, shift) > 0) return true;
    memset(shift, 0, sizeof(double) * (size_t)(from->rows.x.columns + 1 + from->rows.y.columns));
    return false;
}

INLINE void list_lines(strip *staged, const char *first, int64_t bytes) {
    int64_t listed = staged->prefetch_count;
    int64_t lines = smaller((bytes + LINE_BYTES - 1) / LINE_BYTES, MAX_PREFETCH_LINES - listed);
    for (int64_t line = 0; line < lines; line++)
        staged->prefetch[listed + line] = first + line * LINE_BYTES;
    if (lines > 0) staged->prefetch_count += (int)lines;
}

INLINE void list_matrix(const source *from, const fastreg_matrix *matrix, int64_t offset,
                        int64_t start, int64_t rows, strip *staged) {
    int64_t down = matrix->row_stride, across = matrix->column_stride;
    int64_t span = (matrix->columns - 1) * across + 1;
    if (!from->order && down > 0 && down < span + LINE_BYTES && across <= down) {
        list_lines(staged, address_of(matrix, start, 0) + offset, rows * down);
    } else if (across < LINE_BYTES) {
        for (int64_t place = start; place < start + rows; place++) {
            const char *first = address_of(matrix, row_at(from, place), 0) + offset;
            int64_t into_line = (int64_t)((uintptr_t)first % LINE_BYTES);
            list_lines(staged, first, into_line + span);
        }
    } else if (!from->order && down < LINE_BYTES) {
        for (int64_t column = 0; column < matrix->columns; column++)
            list_lines(staged, address_of(matrix, start, column) + offset, rows * down);
    }
}

void fastreg_prefetch_row(const source *from, int64_t place) {
    if (place >= from->rows.count) return;
    const fastreg_matrix *x = &from->rows.x;
    PREFETCH(address_of(x, row_at(from, place), 0));
    PREFETCH(address_of(x, row_at(from, place), x->columns - 1));
    PREFETCH(address_of(&from->rows.y, row_at(from, place), 0));
}

void fastreg_plan_prefetch(const source *from, const fastreg_many *job, int64_t items,
                           int64_t start, strip *staged) {
    int64_t rows = from->rows.count - start < STRIP_ROWS ? from->rows.count - start : STRIP_ROWS;
    staged->prefetch_count = 0;
    if (rows <= 0) return;
    list_matrix(from, &from->rows.y, items * job->y_step, start, rows, staged);
    list_matrix(from, &from->rows.x, items * job->x_step, start, rows, staged);
}

/* Bits that are all 0 if a value is finite, and otherwise not. */
INLINE uint64_t fault_of(double value) {
    uint64_t bits;
    value -= value;
    memcpy(&bits, &value, sizeof bits);
    return bits;
}

/* Stage some `lanes` of columns, which become a vector. Return whether all cells are finite. */
INLINE bool stage_columns(fastreg_type type, int64_t stride, const char *const *lines, int64_t rows,
                          int64_t at, int lanes, const double *shift, int64_t pitch,
                          double *restrict out) {
    double shifts[TILE], cells[TILE];
    uint64_t faults[TILE] = {0}, any = 0;
    for (int lane = 0; lane < lanes; lane++) shifts[lane] = shift[at + lane];
#pragma GCC unroll 4
    for (int64_t row = 0; row < rows; row++) {
#pragma GCC unroll 1 /* Unrolled, GCC no longer sees a vector in it. */
        for (int lane = 0; lane < lanes; lane++) {
            const char *cell = lines[row] + (at + lane) * stride;
            cells[lane] = shift_scale(type, cell, 1.0, shifts[lane]).high;
            faults[lane] |= fault_of(cells[lane]);
        }
        for (int lane = 0; lane < lanes; lane++) out[row * pitch + at + lane] = cells[lane];
    }
    for (int lane = 0; lane < lanes; lane++) any |= faults[lane];
    return any == 0;
}

/* Stage the columns of one matrix, which go to `column` on. Return whether they are finite. */
INLINE bool stage_as(fastreg_type type, int64_t stride, const source *from,
                     const fastreg_matrix *matrix, int64_t start, int64_t column, int64_t pitch,
                     const double *shift, strip *staged) {
    const char *lines[STRIP_ROWS], *line = address_of(matrix, start, 0);
    int64_t rows = staged->rows, at = 0;
    for (int64_t row = 0; from->order && row < rows; row++)
        lines[row] = address_of(matrix, from->order[start + row], 0);
    for (int64_t row = 0, offset = 0; !from->order && row < rows; offset += matrix->row_stride)
        lines[row++] = line + offset;
    double *out = staged->cells + column;
    bool is_finite = true;
    for (; at + TILE <= matrix->columns; at += TILE)
        is_finite &= stage_columns(type, stride, lines, rows, at, TILE, shift + column, pitch, out);
    for (; at < matrix->columns; at++)
        is_finite &= stage_columns(type, stride, lines, rows, at, 1, shift + column, pitch, out);
    for (at = 0; staged->lows && at < matrix->columns; at++)
        for (int64_t row = 0; row < rows; row++)
            staged->lows[row * pitch + column + at] =
                shift_scale(type, lines[row] + at * stride, 1.0, shift[column + at]).low;
    return is_finite;
}

/* The common types and strides get loops of their own, in which they are constants. */
CLONED_FOR_FMA static bool stage_matrix(const source *from, const fastreg_matrix *matrix,
                                        int64_t start, int64_t column, int64_t pitch,
                                        const double *shift, strip *staged) {
    fastreg_type type = matrix->type;
    int64_t stride = matrix->column_stride;
    if (type == FASTREG_FLOAT64 && stride == 8)
        return stage_as(FASTREG_FLOAT64, 8, from, matrix, start, column, pitch, shift, staged);
    if (type == FASTREG_FLOAT64)
        return stage_as(FASTREG_FLOAT64, stride, from, matrix, start, column, pitch, shift, staged);
    if (type == FASTREG_FLOAT32 && stride == 4)
        return stage_as(FASTREG_FLOAT32, 4, from, matrix, start, column, pitch, shift, staged);
    return stage_as(type, stride, from, matrix, start, column, pitch, shift, staged);
}

INLINE bool are_finite(const double *cells, int64_t count) {
    uint64_t faults = 0;
    for (int64_t at = 0; at < count; at++) faults |= fault_of(cells[at]);
    return faults == 0;
}

CLONED_FOR_FMA void fastreg_stage(const source *from, const layout *shape, const double *shift,
                                  int64_t start, int64_t stop, strip *staged) {
    int64_t pitch = shape->pitch, rows = stop - start < STRIP_ROWS ? stop - start : STRIP_ROWS;
    int64_t padded = whole_tiles(rows);
    staged->rows = rows;
    staged->shift = shift;
    bool is_clean = stage_matrix(from, &from->rows.x, start, 0, pitch, shift, staged);
    is_clean &= stage_matrix(from, &from->rows.y, start, shape->n + 1, pitch, shift, staged);
    for (int64_t at = rows * pitch; at < padded * pitch; at++)
        staged->cells[at] = staged->weighted[at] = 0;

    memset(staged->tally, 0, sizeof staged->tally);
    if (is_clean && !from->rows.weights.columns && !from->clock.high) {
        for (int64_t row = staged->plain_rows; row < rows; row++) {
            staged->cells[row * pitch + shape->n] = staged->weights[row] = 1;
            staged->kinds[row] = USABLE;
        }
        staged->plain_rows = staged->tally[USABLE] = (int)rows;
        return;
    }
    staged->plain_rows = 0;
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
        cells[shape->n] = kind == USABLE;
        staged->kinds[row] = kind;
        staged->tally[kind]++;
        staged->weights[row] = weight *= decay(from, start + row, from->now);
    }
    for (int64_t row = 0; staged->weighted != staged->cells && row < rows; row++) {
        double weight = staged->weights[row];
        for (int64_t at = row * pitch; at < (row + 1) * pitch; at += VECTOR_LANES)
            VECTOR_AT(staged->weighted + at) = weight * VECTOR_AT(staged->cells + at);
    }
}
