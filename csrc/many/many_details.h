/* The fastreg_details of a single fit. In double-double, after many_dependence.h. */

/* Copy the Gram matrix from the layout of library.h. Its squares stand in for the magnitudes. */
INLINE void load_sums(const solver *work, scalar *out) {
    const fastreg_details *details = work->job->details;
    const layout *shape = &work->shape;
    int64_t n = shape->n;
    for (int64_t i = 0; i < shape->width; i++) {
        dd_run line = run_of(details->sums.gram, shape->width * (n + 2), i * (n + 2));
        for (int64_t j = 0; j <= i && j <= n; j++) out[line_start(shape, i) + j] = dd_get(line, j);
        out[shape->magnitudes + i] = out[shape->squares + i] = dd_get(line, i <= n ? i : n + 1);
    }
    out[shape->counts + USABLE] = dd_of((double)details->counted);
}

/* The mean of a shifted column or, without an intercept, where its 0 lies. */
INLINE dd centre_of(const solver *work, const column *own) {
    return work->job->options.fit_intercept ? own->offset : dd_negate(own->shift);
}

/* Write the sums of a target's residuals, and the parameters that they are for. */
INLINE fastreg_status sum_residuals(const solver *work, int64_t target, dd_run parameters,
                                    dd_run sums) {
    int64_t n = work->shape.n;
    dd constant = centre_of(work, work->columns + n + 1 + target);
    for (const column *own = work->columns; own < work->columns + n; own++) {
        dd_set(parameters, own->index, own->coefficient);
        constant = dd_subtract(constant, dd_multiply(own->coefficient, centre_of(work, own)));
    }
    dd_set(parameters, n, constant);
    double *ones = work->dependence->cells;
    for (int64_t i = 0; i < work->shape.width; i++) ones[i] = 1;
    fastreg_host host = {.interrupted = work->job->interrupted};
    fastreg_frame scaling = {work->job->details->sums.shift, ones, 1.0};
    return fastreg_compensated_residual(&host, &work->job->rows, &scaling, parameters.high, &target,
                                        1, sums.high);
}

/* Take a step of iterative refinement if the factor may have lost digits. One is enough, since a
 * fit is kept only if a step leaves at most MAX_INVERSE_ERROR of its error. */
INLINE void refine(solver *work, int64_t target, double alpha, dd *objective) {
    fastreg_details *details = work->job->details;
    bool is_needed = details->may_refine && ROUNDING * work->by_error_square > POLISH_TOLERANCE;
    if (!(is_needed && work->is_valid[0])) return;
    int64_t n = work->shape.n;
    dd *gradient = work->dependence->refinement;
    dd_run parameters = run_of((double *)(gradient + n), n + 1, 0);
    dd_run sums = run_of((double *)(gradient + 2 * n + 1), n + 2, 0);
    fastreg_status status = sum_residuals(work, target, parameters, sums);
    work->is_stopped |= status == FASTREG_INTERRUPTED;
    work->is_valid[0] = details->refined = status == FASTREG_OK;
    if (status != FASTREG_OK) return;

    *objective = dd_get(sums, n + 1);
    for (int64_t j = 0; j < n; j++) {
        const column *own = work->columns + j;
        dd penalty = dd_multiply(own->coefficient, dd_of(alpha));
        dd of_centre = dd_multiply(centre_of(work, own), dd_get(sums, n));
        gradient[j] = dd_subtract(dd_subtract(dd_get(sums, own->index), of_centre), penalty);
        *objective = dd_add(*objective, dd_multiply(penalty, own->coefficient));
    }
    substitute(work, gradient, objective);
    for (column *own = work->columns; own < work->columns + n; own++)
        own->coefficient = dd_add(own->coefficient, dd_get(parameters, own->index));
}

/* The condition of the last factor's columns, at unit norm, as fastreg_factor estimates it. */
INLINE double condition_of(const solver *work, double alpha) {
    int64_t order = work->order;
    const column *columns = work->columns;
    double *lower = work->dependence->lower, *scales = work->dependence->matrix;
    double *sums = work->dependence->cells, norm = 1;
    for (int64_t i = 0; i < order; i++) {
        const dd *line = line_of(work, work->gram, i), *factors = line_of(work, work->lower, i);
        scales[i] = 1 / sqrt(columns[i].norm + alpha);
        lower[i * order + i] = sqrt(columns[i].pivot) * scales[i];
        sums[i] = 1;
        for (int64_t j = 0; j < i; j++) {
            double entry = fabs(line[j].high) * scales[i] * scales[j];
            sums[i] += entry, sums[j] += entry;
            lower[i * order + j] = factors[j].high * sqrt(columns[j].pivot) * scales[i];
        }
    }
    for (int64_t i = 0; i < order; i++) norm = larger(norm, sums[i]);
    return order ? sqrt(norm * fastreg_inverse_norm(order, lower, sums)) : 1;
}

INLINE void write_details(solver *work, int64_t target, double alpha, const solution *fit) {
    const fastreg_options *options = &work->job->options;
    fastreg_details *details = work->job->details;
    if (!work->is_valid[0]) return;
    if (target == 0 || alpha != options->alpha[(target - 1) * options->alpha_step])
        details->condition = larger(details->condition, condition_of(work, alpha));
    double spread = sqrt(work->columns[work->shape.n + 1 + target].norm / total_weight(work));
    bool is_zero = fabs(fit->level.low) < ZERO_THRESHOLD * (fabs(fit->level.high) + spread);
    details->remainders[target] = is_zero ? 0 : fit->level.low;
    for (int64_t j = 0; j < work->shape.n; j++)
        details->is_aliased[work->columns[j].index] = work->columns[j].is_aliased != 0;
}
