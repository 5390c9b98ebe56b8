/* Robust standard errors of a solved item, by a second pass over its rows. After many_solve.h.
 *
 * A row's influence is the inverse of the Gram matrix times its score. A variance sums squares of
 * influences, or of their sums over runs of lags + 1 rows, which gives Bartlett's weights. So it
 * cannot cancel. fastreg/_models/inference/sandwich.py has the same estimates. */

INLINE scalar scalar_difference(scalar a, scalar b) {
    return scalar_sum(a, scalar_product(b, scalar_of(dd_of(-1))));
}

/* Newey and West's rule, unless the job has a number. */
INLINE int64_t lags_for(const fastreg_many *job, int64_t rows) {
    if (job->lags >= 0) return job->lags;
    return smaller((int64_t)(4 * pow((double)rows / 100, 2.0 / 9)), rows - 1);
}

/* Write the matrix that takes a centred row [x, 1] to its effect on [coefficients, intercept]. */
INLINE void form_bread(const solver *work, int lane) {
    int64_t n = work->shape.n, pitch = work->shape.design_pitch;
    scalar *bread = work->bread;
    memset(bread, 0, sizeof(scalar) * (size_t)((n + 1) * pitch));
    for (int64_t i = 0; i < work->order; i++) {
        const number *inverse = line_of(work, work->inverse, i);
        for (int64_t j = 0; j <= i; j++) {
            scalar factor = scalar_product(ENTRY(inverse[j], lane),
                                           ENTRY(work->columns[i].reciprocal, lane));
            for (int64_t k = 0; k <= i; k++)
                bread[j * pitch + k] = scalar_sum(bread[j * pitch + k],
                                                  scalar_product(factor, ENTRY(inverse[k], lane)));
        }
    }
    for (scalar *line = bread; line < bread + n * pitch; line += pitch)
        for (int64_t k = 0; k < work->order; k++)
            line[n] = scalar_difference(
                line[n], scalar_product(line[k], ENTRY(work->columns[k].mean, lane)));
    double weight = LANE(ROUNDED(line_of(work, work->gram, n)[n]), lane);
    bread[n * pitch + n] = scalar_of(dd_of(1 / weight));
    (void)lane;
}

/* A staged cell less its column's mean or, without an intercept, as it was given. */
INLINE scalar centred_cell(const solver *work, const column *own, int64_t row, int lane) {
    int64_t at = row * work->shape.pitch + own->index;
    dd cell = {work->staged->cells[at], IS_EXTENDED ? work->staged->lows[at] : 0};
    (void)lane;
    return work->job->options.fit_intercept
               ? scalar_difference(scalar_of(cell), ENTRY(own->offset, lane))
               : scalar_sum(scalar_of(cell), ENTRY(own->shift, lane));
}

INLINE void write_influence(const solver *work, const column *y, int64_t row, int lane,
                            double *out) {
    int64_t n = work->shape.n, pitch = work->shape.design_pitch;
    scalar *cells = work->bread + (n + 1) * pitch, residual = centred_cell(work, y, row, lane);
    for (int64_t j = 0; j < n; j++) {
        cells[j] = centred_cell(work, work->columns + j, row, lane);
        residual = scalar_difference(
            residual, scalar_product(cells[j], ENTRY(work->columns[j].coefficient, lane)));
    }
    double factor = work->staged->weights[row] * widened(residual).high;
    for (int64_t k = 0; k < pitch; k += TILE) {
        scalar sums[TILE];
        for (int at = 0; at < TILE; at++) sums[at] = work->bread[n * pitch + k + at];
        for (int64_t j = 0; j < work->order; j++)
            for (int at = 0; at < TILE; at++)
                sums[at] =
                    scalar_sum(sums[at], scalar_product(cells[j], work->bread[j * pitch + k + at]));
        for (int at = 0; at < TILE; at++) out[k + at] = factor * widened(sums[at]).high;
    }
}

/* Add the squared sums of the last lags + 1 influences. */
INLINE void add_run(const solver *work, int64_t lags) {
    int64_t pitch = work->shape.design_pitch;
    for (int64_t k = 0; k < pitch; k += TILE) {
        double sums[TILE] = {0};
        for (int64_t lag = 0; lag <= lags; lag++)
            for (int at = 0; at < TILE; at++) sums[at] += work->influences[lag * pitch + k + at];
        for (int at = 0; at < TILE; at++) work->variances[k + at] += sums[at] * sums[at];
    }
}

/* Leave lags + 1 times the variances of the columns, and of the intercept, in `variances`. */
INLINE void sum_influences(solver *work, const column *y, int64_t lags, int lane) {
    int64_t pitch = work->shape.design_pitch, start, stop, slot = 0;
    source from = *work->from;
    select_item(&from, work->job, work->items[lane], &start, &stop);
    for (const column *own = work->columns; own < work->columns + work->shape.width; own++)
        if (own - work->columns != work->shape.n)
            work->robust_shift[own->index] = LANE(ROUNDED(own->shift), lane);
    memset(work->variances, 0, sizeof(double) * (size_t)pitch);
    memset(work->influences, 0, sizeof(double) * (size_t)((lags + 1) * pitch));
    for (; start < stop; start += STRIP_ROWS) {
        if (should_stop(work, STRIP_ROWS * pitch * (pitch + lags))) return;
        fastreg_stage(&from, &work->shape, work->robust_shift, start, stop, work->staged);
        for (int64_t row = 0; row < work->staged->rows; row++) {
            if (work->staged->kinds[row] != USABLE) continue;
            write_influence(work, y, row, lane, work->influences + slot * pitch);
            add_run(work, lags);
            slot = slot < lags ? slot + 1 : 0;
        }
    }
    for (int64_t lag = 0; lag < lags; lag++, slot = slot < lags ? slot + 1 : 0) {
        memset(work->influences + slot * pitch, 0, sizeof(double) * (size_t)pitch);
        add_run(work, lags);
    }
}

/* Replace the classical errors that exist. A variance that may be 0 but for rounding is left to
 * Python, which decides that as `summary` does. */
CLONED_FOR_FMA static void write_robust(solver *work, int64_t target, const solution *fit,
                                        int lane) {
    const fastreg_many *job = work->job;
    int64_t n = work->shape.n, p = work->shape.p, item = work->items[lane];
    int64_t rows = count_of(work, USABLE, lane), lags = lags_for(job, rows);
    double *scalars = job->scalars + item * p + target;
    double rss = scalars[FASTREG_RSS_VALUES * job->count * p];
    const column *y = work->columns + n + 1 + target;
    if (lags < rows) form_bread(work, lane), sum_influences(work, y, lags, lane);

    double dof = (double)(rows - job->options.fit_intercept) - LANE(work->rank, lane);
    double factor = (job->covariance == FASTREG_HC1 ? (double)rows / dof : 1) / (double)(lags + 1);
    double noise = MAX_INVERSE_ERROR * MAX_INVERSE_ERROR *
                   (LANE(y->error_square, lane) + LANE(fit->by_error_square, lane));
    double least = is_perfect(work, y, rss, lane) ? 0 : fmin(noise, rss / dof);
    for (int64_t j = 0; j <= n; j++) {
        const column *own = work->columns + j;
        double *error = j < n ? job->errors + (item * n + own->index) * p + target
                              : scalars + FASTREG_INTERCEPT_ERRORS * job->count * p;
        if (isnan(*error)) continue;
        double variance = lags >= rows ? NAN : rss > 0 ? factor * work->variances[j] : 0;
        double inverse = j < n ? LANE(own->variance, lane) : LANE(work->intercept_variance, lane);
        work->is_valid[lane] &= !(variance < least * inverse);
        *error = sqrt(variance);
    }
}
