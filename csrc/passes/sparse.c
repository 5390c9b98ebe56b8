/* Passes over sparse rows.
 *
 * A column with a shift becomes dense, and all others keep their zeros. Since a column that is
 * mostly zeros has a median of 0, it needs no shift for its sums not to cancel. */
#include <stdlib.h>

#include "blocks.h"
#include "cells.h"

/* The shifted and scaled entries of one row of [X, 1, Y], in ascending columns. */
typedef struct {
    const fastreg_sparse *job;
    const fastreg_matrix *stored;
    int64_t n, offset; /* The stored columns start at `offset`. */
    int64_t *shifted;  /* Those that have a shift, and then one past them all. */
    int64_t *columns, count, design; /* The first `design` entries are those of [X, 1]. */
    dd *values;
    double weight;
} reader;

static bool open_reader(const fastreg_sparse *job, reader *row) {
    int64_t n = job->rows.x.columns, width = width_of(&job->rows), listed = 0;
    *row = (reader){job, n ? &job->rows.x : &job->rows.y, n, .offset = n == 0};
    row->values = malloc((sizeof(dd) + 2 * sizeof(int64_t)) * (size_t)width);
    if (!row->values) return false;
    row->columns = (int64_t *)(row->values + width), row->shifted = row->columns + width;
    for (int64_t j = row->offset; j < row->offset + row->stored->columns; j++)
        if (job->scaling.shift[j] != 0) row->shifted[listed++] = j;
    row->shifted[listed] = INT64_MAX;
    return true;
}

static fastreg_status close_reader(reader *row, bool is_valid) {
    free(row->values);
    return is_valid ? FASTREG_OK : FASTREG_HARD;
}

INLINE int64_t index_at(bool is_wide, const void *indices, int64_t at) {
    return is_wide ? ((const int64_t *)indices)[at] : ((const int32_t *)indices)[at];
}

INLINE void append(reader *row, int64_t column, dd value) {
    row->columns[row->count] = column;
    row->values[row->count++] = value;
}

/* Append the stored and the shifted columns. Return false if the indices are not valid. */
INLINE bool read_entries(fastreg_type type, bool is_wide, bool exact, reader *row, int64_t number) {
    const fastreg_sparse job = *row->job; /* No store can alias a copy, so it stays in registers. */
    const fastreg_matrix stored = *row->stored;
    const double *shift = job.scaling.shift, *scale = job.scaling.scale;
    const int64_t *shifted = row->shifted;
    reader own = *row;
    int64_t stop = index_at(is_wide, job.starts, number + 1), last = -1;
    for (int64_t at = index_at(is_wide, job.starts, number); at < stop; at++) {
        int64_t index = index_at(is_wide, job.indices, at), j = own.offset + index;
        if (index <= last || index >= stored.columns) return false;
        last = index;
        for (; *shifted < j; shifted++) append(&own, *shifted, dd_of(-shift[*shifted]));
        if (shift[j] != 0) shifted++;
        dd value = shift_scale(type, address_of(&stored, at, number), scale[j], shift[j]);
        append(&own, j, exact ? value : dd_of(value.high));
    }
    for (; *shifted < INT64_MAX; shifted++) append(&own, *shifted, dd_of(-shift[*shifted]));
    row->count = own.count;
    return true;
}

/* Read a row, unless its weight is 0. Only an `exact` one has low words. */
INLINE bool read_sparse_row(bool exact, reader *row, int64_t number) {
    const fastreg_sparse *job = row->job;
    const fastreg_matrix *weights = &job->rows.weights, *y = &job->rows.y;
    const double *shift = job->scaling.shift, *scale = job->scaling.scale;
    double weight = 1;
    if (weights->columns) weight = read_cell(weights->type, address_of(weights, number, 0)).high;
    row->weight = weight < 0 ? NAN : weight * job->scaling.weight_scale;
    row->count = row->design = 0;
    if (weight == 0) return true;

    if (row->offset) append(row, 0, dd_of(1));
    bool is_usual = row->stored->type == FASTREG_FLOAT64 && !job->is_wide;
    if (is_usual ? !read_entries(FASTREG_FLOAT64, false, exact, row, number)
                 : !read_entries(row->stored->type, job->is_wide, exact, row, number))
        return false;
    row->design = row->offset ? 1 : row->count + 1;
    if (row->offset) return true;
    append(row, row->n, dd_of(1));
    for (int64_t k = 0, j = row->n + 1; k < y->columns; k++, j++)
        append(row, j, shift_scale(y->type, address_of(y, number, k), scale[j], shift[j]));
    return true;
}

INLINE bool read_for(int words, reader *row, int64_t number) {
    return words == 3 ? read_sparse_row(true, row, number) : read_sparse_row(false, row, number);
}

/* Each sum keeps its rounding errors, since it may take a term from every row. */
INLINE void add_product(int words, double *sum, dd left, dd right) {
    if (words == 2) {
        dd total = two_sum(sum[0], left.high * right.high);
        sum[0] = total.high, sum[1] += total.low;
    } else {
        dd total = add_to_three_words((dd){sum[0], sum[1]}, sum + 2, loose_product(left, right));
        sum[0] = total.high, sum[1] = total.low;
    }
}

INLINE dd weighted_value(int words, const reader *row, dd value) {
    return words == 2 ? dd_of(value.high * row->weight) : dd_multiply(value, dd_of(row->weight));
}

/* Add a value's weighted products with the first entries of the row, and maybe with itself. */
INLINE void add_line(int words, const reader *row, dd value, int64_t entries, bool with_square,
                     double *line) {
    dd weighted = weighted_value(words, row, value);
    for (int64_t at = 0; at < entries; at++)
        add_product(words, line + words * row->columns[at], weighted, row->values[at]);
    if (with_square) add_product(words, line + words * (row->n + 1), weighted, value);
}

INLINE void count_row(const reader *row, double *tally) {
    tally[0] += row->count > 0;
    add_product(2, tally + 1, dd_of(row->weight), dd_of(1));
}

/* Plain products go to partial sums in a packed triangle, a quarter of the size of the compensated
 * totals. One row in 64 flushes those that it touches to their totals, before their rounding
 * errors can add up. Counting each sum's terms would double the time, and every 64th row would miss
 * columns that take turns, so a hash picks the rows. */
INLINE bool is_flush_row(int64_t number) {
    uint64_t hash = (uint64_t)number * 0x9E3779B97F4A7C15u;
    return (hash ^ hash >> 32) * 0xBF58476D1CE4E5B9u >> 58 == 0;
}

INLINE int64_t packed_start(int64_t n, int64_t i) {
    return i <= n + 1 ? i * (i + 1) / 2 : (n + 2) * (n + 1) / 2 + (i - n - 1) * (n + 2);
}

INLINE void add_partial(bool flushes, double *line, double *totals, int64_t at, double term) {
    line[at] += term;
    if (!flushes) return;
    add_product(2, totals + 2 * at, dd_of(line[at]), dd_of(1));
    line[at] = 0;
}

INLINE void add_moments(int words, bool flushes, const reader *row, double *partial, double *part) {
    const int64_t *columns = row->columns, n = row->n, count = row->count, design = row->design;
    const dd *values = row->values;
    const double weight = row->weight;
    for (int64_t at = 0; at < count; at++) {
        double *totals = part + words * columns[at] * (n + 2);
        int64_t entries = at < design ? at + 1 : design;
        if (words == 3) {
            add_line(3, row, values[at], entries, at >= design, totals);
            continue;
        }
        double *line = partial + packed_start(n, columns[at]), weighted = values[at].high * weight;
        for (int64_t other = 0; other < entries; other++)
            add_partial(flushes, line, totals, columns[other], weighted * values[other].high);
        if (at >= design) add_partial(flushes, line, totals, n + 1, weighted * values[at].high);
    }
}

/* As add_moments, but without the products of two dense columns. */
INLINE void add_sparse_moments(int words, bool flushes, const reader *row, const bool *is_dense,
                               double *partial, double *part) {
    const int64_t *columns = row->columns, n = row->n;
    for (int64_t at = 0; at < row->design; at++) {
        if (is_dense[columns[at]]) continue;
        dd weighted = weighted_value(words, row, row->values[at]);
        for (int64_t other = 0; other < row->count; other++) {
            if (other > at && !is_dense[columns[other]]) continue;
            int64_t i = columns[other > at ? other : at], j = columns[other > at ? at : other];
            double *totals = part + words * i * (n + 2), *line = partial + packed_start(n, i);
            dd value = row->values[other];
            if (words == 3) add_product(3, totals + 3 * j, weighted, value);
            else add_partial(flushes, line, totals, j, weighted.high * value.high);
        }
    }
}

INLINE void add_row(int words, bool flushes, const reader *row, const bool *is_dense,
                    double *partial, double *part) {
    if (is_dense) add_sparse_moments(words, flushes, row, is_dense, partial, part);
    else add_moments(words, flushes, row, partial, part);
}

CLONED_FOR_FMA fastreg_status fastreg_sparse_moments(const fastreg_sparse *job, int words,
                                                     double *part, double *tally,
                                                     const bool *is_dense) {
    double *partial = part + 2 * width_of(&job->rows) * (job->rows.x.columns + 2);
    double own_tally[3] = {tally[0], tally[1], tally[2]};
    int64_t number = 0, earlier = (int64_t)tally[0];
    reader row;
    if (!open_reader(job, &row)) return FASTREG_NO_MEMORY;
    for (; number < job->rows.count && read_for(words, &row, number); number++) {
        if (words == 3) add_row(3, false, &row, is_dense, partial, part);
        else if (is_flush_row(earlier + number)) add_row(2, true, &row, is_dense, partial, part);
        else add_row(2, false, &row, is_dense, partial, part);
        count_row(&row, own_tally);
    }
    memcpy(tally, own_tally, sizeof own_tally);
    return close_reader(&row, number == job->rows.count);
}

INLINE double fitted_value(const reader *row, const double *parameters) {
    double total = 0;
    for (int64_t at = 0; at < row->design; at++)
        total += row->values[at].high * parameters[row->columns[at]];
    return total;
}

CLONED_FOR_FMA fastreg_status fastreg_sparse_residual(const fastreg_sparse *job, int words,
                                                      double *part, double *tally,
                                                      const double *parameters,
                                                      const int64_t *targets, int64_t count,
                                                      bool gradient) {
    double own_tally[3] = {tally[0], tally[1], tally[2]}; /* Tasks may share a cache line. */
    int64_t number = 0;
    reader row;
    if (!open_reader(job, &row)) return FASTREG_NO_MEMORY;
    for (; number < job->rows.count && read_for(words, &row, number); number++) {
        for (int64_t k = 0; k < count && row.count > 0; k++) {
            dd_run own = run_of(parameters, count * (row.n + 1), k * (row.n + 1));
            dd left = targets[k] < 0 ? dd_of(0) : row.values[row.design + targets[k]];
            double *line = part + words * k * (row.n + 2);
            if (words == 2) {
                left.high -= fitted_value(&row, own.high);
                add_line(2, &row, left, gradient * row.design, true, line);
                continue;
            }
            for (int64_t at = 0; at < row.design; at++)
                left = dd_subtract(left, dd_multiply(row.values[at], dd_get(own, row.columns[at])));
            add_line(3, &row, left, gradient * row.design, true, line);
        }
        count_row(&row, own_tally);
    }
    memcpy(tally, own_tally, sizeof own_tally);
    return close_reader(&row, number == job->rows.count);
}

/* Most sums of a wide matrix stay 0. Not writing to those spares the system their pages. */
CLONED_FOR_FMA void fastreg_collect(int64_t lines, int64_t n, int64_t triangle, int words,
                                    double *part, double *sums) {
    dd_run totals = run_of(sums, lines * (n + 2), 0);
    double *partial = words == 2 && triangle ? part + 2 * lines * (n + 2) : NULL;
    for (int64_t i = 0; i < lines; i++)
        for (int64_t j = 0; j < (i < triangle ? i + 1 : n + 2); j++) {
            int64_t at = i * (n + 2) + j;
            double *sum = part + words * at;
            if (partial && partial[packed_start(n, i) + j] != 0)
                add_partial(true, partial + packed_start(n, i), sum - 2 * j, j, 0);
            if (sum[0] == 0 && sum[1] == 0 && sum[words - 1] == 0) continue;
            dd own = two_sum(sum[0], words == 2 ? sum[1] : sum[1] + sum[2]);
            dd_set(totals, at, dd_add(dd_get(totals, at), own));
            sum[0] = sum[1] = sum[words - 1] = 0;
        }
}

CLONED_FOR_FMA fastreg_status fastreg_sparse_predict(const fastreg_sparse *job,
                                                     const double *parameters, int64_t targets,
                                                     double *out) {
    int64_t number = 0;
    reader row;
    if (!open_reader(job, &row)) return FASTREG_NO_MEMORY;
    for (; number < job->rows.count && read_sparse_row(false, &row, number); number++) {
        double *values = out + number * targets;
        if (targets == 1) {
            *values = fitted_value(&row, parameters);
            continue;
        }
        for (int64_t k = 0; k < targets; k++) values[k] = 0;
        for (int64_t at = 0; at < row.design; at++) {
            const double *own = parameters + row.columns[at] * targets;
            for (int64_t k = 0; k < targets; k++) values[k] += row.values[at].high * own[k];
        }
    }
    return close_reader(&row, number == job->rows.count);
}

CLONED_FOR_FMA fastreg_status fastreg_sparse_forms(const fastreg_sparse *job, const double *matrix,
                                                   double *out) {
    int64_t number = 0;
    reader row;
    if (!open_reader(job, &row)) return FASTREG_NO_MEMORY;
    for (; number < job->rows.count && read_sparse_row(false, &row, number); number++, out += 2) {
        double form = 0, root = 0;
        for (int64_t at = 0; at < row.design; at++) {
            const double *line = matrix + row.columns[at] * (row.n + 1);
            form += row.values[at].high * fitted_value(&row, line);
            root += fabs(row.values[at].high) * sqrt(line[row.columns[at]]);
        }
        out[0] = form, out[1] = root * root;
    }
    return close_reader(&row, number == job->rows.count);
}

fastreg_status fastreg_sparse_descend(const fastreg_sparse *job, const double *extra_shift,
                                      int64_t count, const int64_t *order, const bool *ends_batch,
                                      const double *rule, double *state) {
    int64_t n = job->rows.x.columns, p = job->rows.y.columns;
    reader row;
    if (!open_reader(job, &row)) return FASTREG_NO_MEMORY;
    for (int64_t first = 0, stop; first < count; first = stop) {
        for (stop = first + 1; stop < count && !ends_batch[stop - 1];) stop++;
        for (int64_t k = 0; k < p; k++) {
            double *parameters = state + k * (n + 1), *pending = parameters + p * (n + 1);
            double shift_fit = 0, residual_sum = 0;
            for (int64_t j = 0; j < n; j++) shift_fit += extra_shift[j] * parameters[j];
            for (int64_t at = first; at < stop; at++) {
                if (!read_sparse_row(false, &row, order[at])) return close_reader(&row, false);
                double fitted = fitted_value(&row, parameters) - shift_fit;
                double residual = row.weight * (row.values[row.design + k].high - fitted);
                for (int64_t entry = 0; entry < row.design; entry++)
                    pending[row.columns[entry]] += residual * row.values[entry].high;
                residual_sum += residual;
            }
            for (int64_t j = 0; j < n; j++) pending[j] -= residual_sum * extra_shift[j];
        }
        if (ends_batch[stop - 1]) fastreg_take_step(p * (n + 1), rule, state);
    }
    return close_reader(&row, true);
}
