/* One fit as a batch of one: for code that Numba has compiled, and for what csrc/fit declines. */
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "blocks.h"
#include "equations.h"

static fastreg_matrix matrix_at(const int64_t *words) {
    return (fastreg_matrix){(const void *)(intptr_t)words[0], (fastreg_type)words[1], words[2],
                            words[3], words[4]};
}

int64_t fastreg_fit_words(const int64_t *words, int64_t fit_intercept) {
    fastreg_rows rows = {words[0], matrix_at(words + 1), matrix_at(words + 6),
                         matrix_at(words + 11)};
    const double *alpha = (const double *)(intptr_t)words[16];
    double *out = (double *)(intptr_t)words[17];
    int64_t n = rows.x.columns, p = rows.y.columns, counts[FASTREG_COUNTS], least_rows = 1;
    for (int64_t target = 0; target < p; target++) {
        if (!(alpha[target] >= 0 && alpha[target] < INFINITY)) return FASTREG_FIT_BAD_ARGUMENT;
        if (alpha[target] == 0) least_rows = n + fit_intercept;
    }
    double tolerance = rows.x.type == FASTREG_FLOAT64   ? FLOAT64_TOLERANCE
                       : rows.x.type == FASTREG_FLOAT32 ? FLOAT32_TOLERANCE
                                                        : 0;
    double *work = malloc(sizeof(double) * (size_t)(n * p + n + FASTREG_SCALARS * p));
    fastreg_many job = {.rows = rows, .count = 1, .least_rows = least_rows, .most_rows = INT64_MAX,
                        .options = {alpha, 1, fit_intercept, false, tolerance},
                        .coef = out, .errors = work, .counts = counts};
    if (work) job.origins = work + n * p, job.scalars = job.origins + n;
    bool has_run = work && fastreg_fit_many(&job, 0, 1) == FASTREG_OK;
    for (int64_t target = 0; target < p && has_run; target++) {
        out[n * p + target] = job.scalars[FASTREG_INTERCEPTS * p + target];
        out[(n + 1) * p + target] = job.scalars[FASTREG_RSS_VALUES * p + target];
    }
    free(work);
    if (!has_run) return FASTREG_FIT_BAD_ARGUMENT;
    int64_t status = counts[FASTREG_STATUSES];
    return status == FASTREG_FIT_PENDING ? FASTREG_FIT_INACCURATE : status;
}

/* Solve the sums in `details`, which are those of `rows` unless that has none. */
static fastreg_report solve_sums(const fastreg_host *host, const fastreg_rows *rows,
                                 const fastreg_options *options, fastreg_details *details,
                                 double *origin, double *table, int64_t *rank) {
    int64_t n = rows->x.columns, p = rows->y.columns, counts[FASTREG_COUNTS];
    double *work = malloc(sizeof(double) * (size_t)((n + FASTREG_SCALARS) * p));
    if (!work) return (fastreg_report){.status = FASTREG_NO_MEMORY};
    details->remainders = origin + n + 1;
    fastreg_many job = {.rows = *rows, .interrupted = host->interrupted, .count = 1,
                        .options = *options, .least_rows = 1, .most_rows = INT64_MAX,
                        .coef = table, .errors = work, .origins = origin, .scalars = work + n * p,
                        .counts = counts, .details = details};
    fastreg_status status = fastreg_fit_many(&job, 0, 1);
    if (status == FASTREG_OK) {
        int64_t end = counts[FASTREG_STATUSES];
        if (end != FASTREG_FIT_OK && end != FASTREG_FIT_RANK_DEFICIENT) status = FASTREG_HARD;
        *rank = counts[FASTREG_RANKS];
        origin[n] = 0;
        const int layers[] = {FASTREG_LEVELS, FASTREG_INTERCEPTS, FASTREG_RSS_VALUES,
                              FASTREG_R2_VALUES};
        for (int row = 0; row < FASTREG_EXTRA_ROWS; row++)
            memcpy(table + (n + row) * p, job.scalars + layers[row] * p, (size_t)p * sizeof *table);
    }
    free(work);
    return (fastreg_report){status, details->counted, details->condition, details->refined};
}

fastreg_report fastreg_solve_any_rank(const fastreg_host *host, int64_t n, int64_t p,
                                      const fastreg_chunk *sums, int64_t counted,
                                      const fastreg_options *options, double *origin,
                                      double *table, bool *is_aliased, int64_t *rank) {
    fastreg_report report = fastreg_solve_extended(host, n, p, sums, options, origin, table);
    if (report.status == FASTREG_OK) {
        memset(is_aliased, 0, (size_t)n * sizeof *is_aliased);
        *rank = n;
        return (fastreg_report){FASTREG_OK, counted, report.condition, false};
    }
    fastreg_rows none = {.x.columns = n, .y.columns = p};
    fastreg_details details = {*sums, counted, .max_inverse = INFINITY, .is_aliased = is_aliased};
    return solve_sums(host, &none, options, &details, origin, table, rank);
}

/* Whether a column of [X, 1, Y] with a square of 0 is constant, and did not just underflow. Its
 * value must be one that is safe to merge with the next float64. */
static bool is_safely_constant(const fastreg_rows *rows, int64_t column, double value,
                               double weight) {
    int64_t n = rows->x.columns, at = column < n ? column : column - n - 1;
    for (int64_t row = 0; row < rows->count; row++)
        if (fastreg_read(column < n ? &rows->x : &rows->y, row, at) != value &&
            (!rows->weights.columns || fastreg_read(&rows->weights, row, 0) != 0))
            return false;
    double square = weight * value * value;
    return value == 0 || (in_range(square) && in_range(square * EXTENDED_UNIT));
}

/* Whether sums need no other shift and no scales. Predictions from a far shift would cancel. */
static bool is_well_placed(const fastreg_rows *rows, const double *gram, const double *shift) {
    int64_t n = rows->x.columns;
    const double *totals = gram + n * (n + 2);
    for (int64_t i = 0; i < width_of(rows); i++) {
        const double *line = gram + i * (n + 2);
        double total = i < n ? totals[i] : line[n], square = line[i <= n ? i : n + 1];
        if (i == n) continue;
        if (square == 0 && !is_safely_constant(rows, i, shift[i], totals[n])) return false;
        if (!(square <= MAX_CANCELLATION * (square - total / totals[n] * total))) return false;
    }
    return true;
}

fastreg_report fastreg_sum_few_rows(const fastreg_host *host, const fastreg_rows *rows,
                                    double *kept) {
    int64_t width = width_of(rows);
    double *shift = kept + 2 * width * (rows->x.columns + 2);
    double *ones = malloc(sizeof(double) * (size_t)width);
    if (!ones) return (fastreg_report){.status = FASTREG_NO_MEMORY};
    for (int64_t column = 0; column < width; column++) ones[column] = 1;
    fastreg_choose_shift(rows, shift);
    fastreg_report report = {0};
    report.status = fastreg_extended_moments(host, rows, &(fastreg_frame){shift, ones, 1.0}, kept,
                                             &report.counted);
    free(ones);
    if (report.status == FASTREG_OK && !is_well_placed(rows, kept, shift))
        report.status = FASTREG_HARD;
    return report;
}

fastreg_report fastreg_fit_any_rank(const fastreg_host *host, const fastreg_rows *rows,
                                    double *kept, const fastreg_options *options, double *origin,
                                    double *table, bool *is_aliased, int64_t *rank) {
    int64_t n = rows->x.columns, p = rows->y.columns;
    fastreg_report summed = fastreg_sum_few_rows(host, rows, kept);
    if (summed.status != FASTREG_OK) return summed;
    fastreg_chunk sums = {kept, kept + 2 * width_of(rows) * (n + 2), NULL, EXTENDED_UNIT};
    fastreg_details details = {sums, summed.counted, .is_aliased = is_aliased};

    /* Small inputs get every digit. The rank of a larger ridge fit is that which a float64 Gram
     * matrix shows. */
    bool is_small = rows->count * (n + 1) * p <= POLISHED_CELLS, is_all_ridge = true;
    for (int64_t k = 0; k < p; k++) is_all_ridge &= options->alpha[k * options->alpha_step] > 0;
    details.may_refine = is_small;
    details.max_inverse = is_all_ridge && !is_small ? 1 / PLAIN_RESOLUTION : INFINITY;
    return solve_sums(host, rows, options, &details, origin, table, rank);
}
