/* Adding and reweighting the Gram matrices of chunks of rows, each about its own shift. */
#include <stdlib.h>
#include <string.h>

#include "double_double.h"
#include "library.h"
#include "tolerances.h"

/* Of each column of a chunk: the change of its shift, and its total after that. */
typedef struct {
    dd_run deltas, new_totals;
} columns;

INLINE int64_t total_at(int64_t n, int64_t i) { return i < n ? n * (n + 2) + i : i * (n + 2) + n; }
INLINE int64_t square_at(int64_t n, int64_t i) { return i * (n + 2) + (i <= n ? i : n + 1); }

INLINE double error_square(int64_t n, const fastreg_chunk *chunk, int64_t i) {
    return chunk->error_scale ? chunk->error_scale[i] : chunk->gram[square_at(n, i)];
}

/* Add the error of one double-double operation. Those of many add like a random walk. */
INLINE double with_rounding(double error_scale, double square, double unit) {
    double own = fabs(EXTENDED_UNIT / unit * square);
    double larger = own > error_scale ? own : error_scale;
    double ratio = larger > 0 ? (own > error_scale ? error_scale : own) / larger : 0;
    return larger * sqrt(1 + ratio * ratio); /* Several times quicker than hypot. */
}

/* Add the products of one column with `count` others, all about their new shifts. */
INLINE void add_line(dd delta, dd total, columns others, dd_run line, int64_t count,
                     double *restrict high, double *restrict low) {
    for (int64_t j = 0; j < count; j++) {
        dd change = dd_add(dd_multiply(delta, dd_get(others.new_totals, j)),
                           dd_multiply(dd_get(others.deltas, j), total));
        dd sum = dd_add((dd){high[j], low[j]}, dd_add(dd_get(line, j), change));
        high[j] = sum.high, low[j] = sum.low;
    }
}

INLINE void add_recentered(int64_t n, int64_t width, const fastreg_chunk *chunk,
                           const double *shift, columns all, dd_run out) {
    dd_run gram = run_of(chunk->gram, width * (n + 2), 0);
    dd weight = dd_get(gram, total_at(n, n));
    for (int64_t i = 0; i < width; i++) {
        dd delta = two_sum(chunk->shift[i], -shift[i]);
        dd_set(all.deltas, i, delta);
        dd_set(all.new_totals, i, dd_add(dd_get(gram, total_at(n, i)), dd_multiply(delta, weight)));
    }
    for (int64_t i = 0; i < width; i++) {
        dd delta = dd_get(all.deltas, i), total = dd_get(gram, total_at(n, i));
        int64_t at = i * (n + 2), count = (i < n ? i : n) + 1;
        add_line(delta, total, all, run_from(gram, at), count, out.high + at, out.low + at);
        if (i <= n) continue;
        columns own = {run_from(all.deltas, i), run_from(all.new_totals, i)};
        at += count;
        add_line(delta, total, own, run_from(gram, at), 1, out.high + at, out.low + at);
    }
}

/* Write the common mean, as a step from the heavier chunk, so that a far and light one cannot
 * cancel. */
INLINE void write_mean(int64_t n, int64_t width, const fastreg_chunk *chunks, double *shift) {
    bool is_swapped = chunks[1].gram[total_at(n, n)] > chunks[0].gram[total_at(n, n)];
    const fastreg_chunk *heavy = chunks + is_swapped, *light = chunks + !is_swapped;
    dd_run a = run_of(heavy->gram, width * (n + 2), 0), b = run_of(light->gram, width * (n + 2), 0);
    dd b_weight = dd_get(b, total_at(n, n)), weight = dd_add(dd_get(a, total_at(n, n)), b_weight);
    for (int64_t i = 0; i < width; i++) {
        dd delta = two_sum(light->shift[i], -heavy->shift[i]);
        dd total = dd_add(dd_get(a, total_at(n, i)), dd_get(b, total_at(n, i)));
        dd offset = dd_divide(dd_add(total, dd_multiply(delta, b_weight)), weight);
        shift[i] = i == n ? 0.0 : dd_add(offset, dd_of(heavy->shift[i])).high;
    }
}

/* Whether the rows in which a column differs from a value have next to none of the weight, and its
 * square is leaving the range. The mean's distance over the spread is the root of their share. */
static bool has_faded(int64_t n, const double *gram, int64_t i, double shift, double value) {
    double square = gram[square_at(n, i)], weight = gram[total_at(n, n)];
    if (square >= 1 / SAFE_SQUARE) return false;
    double distance = fabs(shift - value + gram[total_at(n, i)] / weight);
    return square < FADED_VARIANCE * weight ||
           (distance > 0 && distance < sqrt(FADED_SHARE) * sqrt(square / weight));
}

static void clear_column(int64_t n, int64_t width, int64_t i, dd_run gram) {
    for (int64_t at = i * (n + 2); at <= square_at(n, i); at++) dd_set(gram, at, dd_of(0));
    for (int64_t later = i + 1; i < n && later < width; later++)
        dd_set(gram, later * (n + 2) + i, dd_of(0));
}

CLONED_FOR_FMA static void add_both(int64_t n, int64_t width, const fastreg_chunk *chunks,
                                    double *work, double *gram, double *shift) {
    columns all = {run_of(work, width, 0), run_of(work + 2 * width, width, 0)};
    write_mean(n, width, chunks, shift);
    memset(gram, 0, 2 * sizeof(double) * (size_t)(width * (n + 2)));
    for (const fastreg_chunk *chunk = chunks; chunk < chunks + 2; chunk++)
        add_recentered(n, width, chunk, shift, all, run_of(gram, width * (n + 2), 0));
}

double fastreg_merge(int64_t n, int64_t width, const fastreg_chunk *chunks, bool forgets,
                     double *gram, double *shift, double *error_scale) {
    double *work = malloc(4 * sizeof(double) * (size_t)width);
    if (!work) return 0;
    add_both(n, width, chunks, work, gram, shift);
    free(work);

    double unit = fmax(chunks[0].unit, chunks[1].unit);
    bool is_extended = forgets;
    for (int64_t i = 0; i < width; i++) {
        double sum = 0;
        for (const fastreg_chunk *chunk = chunks; chunk < chunks + 2; chunk++)
            sum += chunk->unit / unit * error_square(n, chunk, i);
        error_scale[i] = with_rounding(sum, gram[square_at(n, i)], unit);
        for (const fastreg_chunk *chunk = chunks; forgets && chunk < chunks + 2; chunk++) {
            bool is_constant = i != n && chunk->gram[square_at(n, i)] == 0;
            if (!(is_constant && has_faded(n, gram, i, shift[i], chunk->shift[i]))) continue;
            clear_column(n, width, i, run_of(gram, width * (n + 2), 0));
            shift[i] = chunk->shift[i], error_scale[i] = 0;
            break;
        }
        is_extended &=
            unit / EXTENDED_UNIT * error_scale[i] <= MAX_FADED_ERROR * gram[square_at(n, i)];
    }
    if (!is_extended) return unit;
    for (int64_t i = 0; i < width; i++) error_scale[i] *= unit / EXTENDED_UNIT;
    return EXTENDED_UNIT;
}

CLONED_FOR_FMA static void multiply(dd_run run, int64_t count, double factor, double *restrict high,
                                    double *restrict low) {
    for (int64_t at = 0; at < count; at++) {
        dd product = dd_multiply(dd_get(run, at), dd_of(factor));
        high[at] = product.high, low[at] = product.low;
    }
}

void fastreg_reweight(int64_t n, int64_t width, const fastreg_chunk *chunk, double factor,
                      double *gram, double *error_scale) {
    int64_t size = width * (n + 2);
    multiply(run_of(chunk->gram, size, 0), size, factor, gram, gram + size);
    for (int64_t i = 0; i < width; i++)
        error_scale[i] =
            with_rounding(factor * error_square(n, chunk, i), gram[square_at(n, i)], chunk->unit);
}
