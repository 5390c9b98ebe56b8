/* The fastreg_details of a single fit. In double-double, after many_dependence.h. */

/* Copy the Gram matrix, before it is centred, to the layout of library.h. */
INLINE void keep_gram(const solver *work) {
    const layout *shape = &work->shape;
    int64_t n = shape->n, size = shape->width * (n + 2);
    dd_run kept = run_of(work->job->details->gram, size, 0);
    memset(kept.high, 0, sizeof(dd) * (size_t)size);
    for (int64_t i = 0; i < shape->width; i++) {
        const dd *line = line_of(work, work->gram, i);
        for (int64_t j = 0; j <= i && j <= n; j++) dd_set(kept, i * (n + 2) + j, line[j]);
        if (i > n) dd_set(kept, i * (n + 2) + n + 1, work->gram[shape->squares + i]);
    }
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
