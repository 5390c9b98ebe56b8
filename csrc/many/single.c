/* One fit with no BLAS and no Python, for code that Numba has compiled. */
#include <math.h>
#include <stdlib.h>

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
