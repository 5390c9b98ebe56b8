/* One fit as a batch of one: for code that Numba has compiled, and for what csrc/fit declines. */
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "library.h"
#include "tolerances.h"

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

/* Whether each column's shift is near its mean, so that predictions from there do not cancel. */
static bool is_centred(const double *gram, int64_t n, int64_t width) {
    bool is_near = true;
    for (int64_t i = 0; i < width; i++) {
        const double *line = gram + i * (n + 2), *totals = gram + n * (n + 2);
        double total = i < n ? totals[i] : line[n], square = line[i <= n ? i : n + 1];
        is_near &= i == n || square <= MAX_CANCELLATION * (square - total / totals[n] * total);
    }
    return is_near;
}

static fastreg_details details_for(const fastreg_rows *rows, const fastreg_options *options) {
    int64_t p = rows->y.columns;
    /* Small inputs get every digit, as refinement would give them. */
    if (rows->count * (rows->x.columns + 1) * p <= POLISHED_CELLS)
        return (fastreg_details){.tolerance = PLAIN_UNIT, .max_inverse = INFINITY};
    /* The rank of a larger ridge fit is that which a float64 Gram matrix shows. */
    bool is_all_ridge = true;
    for (int64_t k = 0; k < p; k++) is_all_ridge &= options->alpha[k * options->alpha_step] > 0;
    return (fastreg_details){.tolerance = COEFFICIENT_TOLERANCE,
                             .max_inverse = is_all_ridge ? 1 / PLAIN_RESOLUTION : INFINITY};
}

fastreg_report fastreg_fit_any_rank(const fastreg_host *host, const fastreg_rows *rows,
                                    const fastreg_options *options, double *origin, double *table,
                                    double *kept, bool *is_aliased, int64_t *rank) {
    int64_t n = rows->x.columns, p = rows->y.columns, width = n + 1 + p, counts[FASTREG_COUNTS];
    double *work = malloc(sizeof(double) * (size_t)((n + FASTREG_SCALARS) * p));
    if (!work) return (fastreg_report){.status = FASTREG_NO_MEMORY};
    double *shift = kept + 2 * width * (n + 2);
    fastreg_choose_shift(rows, shift);
    fastreg_details details = details_for(rows, options);
    details.shift = shift, details.gram = kept;
    details.remainders = origin + n + 1, details.is_aliased = is_aliased;
    fastreg_many job = {.rows = *rows, .interrupted = host->interrupted, .count = 1,
                        .options = *options, .least_rows = 1, .most_rows = INT64_MAX,
                        .coef = table, .errors = work, .origins = origin, .scalars = work + n * p,
                        .counts = counts, .details = &details};
    fastreg_report report = {.status = fastreg_fit_many(&job, 0, 1)};
    if (report.status == FASTREG_OK) {
        int64_t status = counts[FASTREG_STATUSES];
        bool has_fit = status == FASTREG_FIT_OK || status == FASTREG_FIT_RANK_DEFICIENT;
        if (!has_fit || !is_centred(kept, n, width)) report.status = FASTREG_HARD;
        report.counted = counts[FASTREG_USED_ROWS], report.condition = details.condition;
        *rank = counts[FASTREG_RANKS];
        origin[n] = 0;
        const int layers[] = {FASTREG_LEVELS, FASTREG_INTERCEPTS, FASTREG_RSS_VALUES,
                              FASTREG_R2_VALUES};
        for (int row = 0; row < FASTREG_EXTRA_ROWS; row++)
            memcpy(table + (n + row) * p, job.scalars + layers[row] * p, (size_t)p * sizeof *table);
    }
    free(work);
    return report;
}
