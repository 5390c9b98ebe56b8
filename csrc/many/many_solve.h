/* Solving the normal equations of LANES items at once, by L D L' in a fixed order.
 *
 * The including file defines `number`, with a lane per item, its float64 form `plain`, `scalar`
 * for one lane, their arithmetic, ROUNDING as the relative error of a sum, and MIN_PIVOT.
 * INDICATOR takes a comparison of `plain` values to 1 or 0 in each lane. The result of
 * LESS_PRODUCT must be NORMALISED before any other use.
 * fastreg/_backends/cuda/many/item_solves.py has the same error estimates: change both. */

/* Work between two polls for Ctrl-C. A factor with fewer lines than this is not worth counting. */
enum { PRODUCTS_PER_POLL = 1 << 24, MIN_POLLED_LINES = 32 };

#define EACH_LANE for (int lane = 0; lane < LANES; lane++)
#define IN_RANGE(square) (((square) >= 1 / SAFE_SQUARE) & ((square) <= SAFE_SQUARE))

/* What is known of one of the columns [X, 1, Y]. */
typedef struct {
    int64_t index;              /* Its place in X. */
    number offset, mean, shift; /* The mean is the shift plus the offset. */
    number reciprocal;          /* Of its entry in D, or 0 if it is left out. */
    number rhs, coefficient;
    plain centred, norm, uncentred; /* Squares: about the mean, as it is fitted, and as given. */
    plain error_square;             /* The square that the errors of its sums are relative to. */
    plain is_null;                  /* 1 if it is constant, or without an intercept all zeros. */
    plain is_aliased;               /* 1 if it is null, or part of a dependence. */
    plain pivot;                    /* Its squared residual on the earlier columns. */
    plain variance;                 /* Its entry on the diagonal of the inverse. */
    plain error;                    /* The classical standard error of its coefficient. */
} column;

typedef struct dependence dependence;

typedef struct {
    const fastreg_many *job;
    layout shape;
    int64_t *line_starts;
    int64_t items[LANES]; /* Where their results go. */
    int waiting;
    bool is_stopped;
    int64_t unpolled;
    scalar *queued;                 /* The sums of each lane, one after the other. */
    number *gram, *lower, *inverse; /* L and its inverse have the Gram matrix's layout. */
    column *columns;
    bool is_valid[LANES];
    int64_t basis; /* The columns from here on are dependent. */
    int64_t order; /* How many the last factor takes: the basis, or with a penalty all. */
    /* Only a single lane looks for dependences. It checks them on the rows of its item. */
    dependence *dependence;
    const source *from;
    int64_t start, stop;
    bool has_null_space, is_intercept_aliased;
    /* Room for many_robust.h. It stages rows only after their sums have been submitted. */
    strip *staged;
    scalar *bread;
    double *robust_shift, *influences, *variances;
    /* Of the last factor: the traces of its inverse, scaled by each kind of square and by none. */
    plain by_norm, by_error_square, by_uncentred, unscaled, rank, intercept_variance;
} solver;

/* One target's fit, and the squared norms of its coefficients times each kind of norm. The move to
 * the minimum norm multiplies their error by `gain`, and adds to it. */
typedef struct {
    number rss, level, intercept;
    plain by_norm, by_error_square, unscaled;
    double gain, added_error;
} solution;

/* The including file defines these later. Set `basis`, and move its columns to the front. From the
 * factor at an alpha of 0, find a null vector for each other column, and return whether all are
 * certain. Take a fit to the solution of minimum norm. */
INLINE void select_basis(solver *work);
INLINE bool find_null_space(solver *work, bool is_all_ridge);
INLINE void to_min_norm(solver *work, int64_t target, solution *fit);

/* And these, which only a job with `details` calls. */
INLINE void load_sums(const solver *work, scalar *out);
INLINE void refine(solver *work, int64_t target, double alpha, number *objective);
INLINE void write_details(solver *work, int64_t target, double alpha, const solution *fit);

/* And this is in many_robust.h. */
CLONED_FOR_FMA static void write_robust(solver *work, int64_t target, const solution *fit,
                                        int lane);

/* Count some work, and return whether to give up. Even one wide window can take seconds. */
INLINE bool should_stop(solver *work, int64_t products) {
    const fastreg_many *job = work->job;
    work->unpolled += products * (IS_EXTENDED ? EXTENDED_COST : 1);
    if (work->unpolled > PRODUCTS_PER_POLL && !work->is_stopped) {
        work->is_stopped = job->is_over || (job->interrupted && job->interrupted());
        work->unpolled = 0;
    }
    return work->is_stopped;
}

INLINE number *line_of(const solver *work, number *matrix, int64_t i) {
    return matrix + work->line_starts[i];
}

/* Centre the Gram matrix in place, or without an intercept undo its shift. Check its range. */
INLINE void form_equations(solver *work) {
    const layout *shape = &work->shape;
    bool fit_intercept = work->job->options.fit_intercept;
    int64_t n = shape->n;
    const double *error_scale = work->job->details ? work->job->details->sums.error_scale : NULL;
    work->basis = n;
    work->has_null_space = work->is_intercept_aliased = false;
    number *totals = line_of(work, work->gram, n), weight = totals[n];
    number per_weight = DIVIDE(EXACT((plain){0} + 1), weight);
    plain is_valid = INDICATOR(IN_RANGE(ROUNDED(weight)));
    for (int64_t i = 0; i < shape->width; i++) {
        if (i == n) continue;
        column *own = work->columns + i;
        number *line = line_of(work, work->gram, i), *square = work->gram + shape->squares + i;
        own->index = i;
        number total = i < n ? totals[i] : line[n];
        own->offset = MULTIPLY(total, per_weight);
        own->mean = ADD(own->shift, own->offset);
        number moment = MULTIPLY(weight, own->mean);
        for (int64_t j = 0; j <= i && j < n; j++) {
            line[j] = SUBTRACT(line[j], MULTIPLY(total, work->columns[j].offset));
            if (!fit_intercept) line[j] = ADD(line[j], MULTIPLY(moment, work->columns[j].mean));
        }
        plain shifted = ROUNDED(*square), magnitude = ROUNDED(work->gram[shape->magnitudes + i]);
        if (error_scale) LANE(shifted, 0) = fmax(LANE(shifted, 0), error_scale[i]);
        number centred = SUBTRACT(*square, MULTIPLY(total, own->offset));
        number uncentred = ADD(centred, MULTIPLY(moment, own->mean));
        *square = fit_intercept ? centred : uncentred;
        own->centred = ROUNDED(centred), own->uncentred = ROUNDED(uncentred);
        own->norm = ROUNDED(*square);
        own->error_square = shifted;
        if (!fit_intercept) own->error_square += own->norm;
        plain is_constant = INDICATOR(magnitude == 0), is_null = is_constant;
        if (!fit_intercept) is_null *= INDICATOR(ROUNDED(own->shift) == 0);
        own->is_null = own->is_aliased = is_null;
        plain is_sound =
            INDICATOR(IN_RANGE(own->norm) & IN_RANGE(own->error_square) & IN_RANGE(own->uncentred));
        if (i > n) /* A target must be constant, or have a spread that the sums resolve. */
            is_sound *=
                is_constant + INDICATOR(ROUNDING * shifted < MAX_INVERSE_ERROR * own->centred);
        is_valid *= INDICATOR(is_null + is_sound > 0);
    }
    EACH_LANE work->is_valid[lane] = LANE(is_valid, lane) != 0;
}

/* Take from `start` the products of some factors with the `rhs` of the first columns. */
INLINE number less_products(const column *columns, const number *start, const number *factors,
                            int64_t count) {
    number total = *start;
    for (int64_t k = 0; k < count; k++) {
        total = LESS_PRODUCT(total, columns[k].rhs, factors[k]);
        if (k % LOOSE_TERMS == LOOSE_TERMS - 1) total = NORMALISED(total);
    }
    return NORMALISED(total);
}

/* Factor, leave out each column whose pivot is negligible, and take the traces of the inverse. */
INLINE void factor(solver *work, double alpha) {
    int64_t n = work->shape.n;
    column *columns = work->columns;
    plain zero = {0};
    work->rank = zero;
    work->order = alpha > 0 ? n : work->basis;
    for (int64_t i = 0; i < n; i++) {
        if (i >= MIN_POLLED_LINES && should_stop(work, i * i)) return;
        number *line = line_of(work, work->gram, i), *lower = line_of(work, work->lower, i);
        number *inverse = line_of(work, work->inverse, i);
        number pivot = ADD(line[i], EXACT(zero + alpha));
        int64_t before = smaller(i, work->order);
        for (int64_t j = 0; j < before; j++) { /* Until the line is done, `rhs` holds it times D. */
            number entry = less_products(columns, line + j, line_of(work, work->lower, j), j);
            columns[j].rhs = entry;
            lower[j] = MULTIPLY(entry, columns[j].reciprocal);
            pivot = SUBTRACT(pivot, MULTIPLY(entry, lower[j]));
        }
        plain is_kept = zero;
        columns[i].pivot = ROUNDED(pivot);
        if (i < work->order)
            is_kept = INDICATOR(ROUNDED(pivot) > MIN_PIVOT * columns[i].error_square);
        number divisor = ADD(MULTIPLY(pivot, EXACT(is_kept)), EXACT(1 - is_kept));
        columns[i].reciprocal = DIVIDE(EXACT(is_kept), divisor);
        work->rank += is_kept;

        inverse[i] = EXACT(zero + 1);
        for (int64_t j = 0; j < i; j++) {
            number entry = EXACT(zero);
            for (int64_t k = j; k < before; k++) {
                const number *earlier = line_of(work, work->inverse, k);
                entry = NORMALISED(LESS_PRODUCT(entry, lower[k], earlier[j]));
            }
            inverse[j] = entry;
        }
    }

    work->intercept_variance = 1 / ROUNDED(line_of(work, work->gram, n)[n]);
    for (int64_t i = 0; i < n; i++) {
        number *inverse = line_of(work, work->inverse, i), mean = EXACT(zero);
        plain reciprocal = ROUNDED(columns[i].reciprocal);
        columns[i].variance = zero;
        for (int64_t j = 0; j <= i && i < work->order; j++) {
            columns[j].variance += ROUNDED(inverse[j]) * ROUNDED(inverse[j]) * reciprocal;
            mean = ADD(mean, MULTIPLY(inverse[j], columns[j].mean));
        }
        work->intercept_variance += ROUNDED(mean) * ROUNDED(mean) * reciprocal;
    }
    work->by_norm = work->by_error_square = work->by_uncentred = work->unscaled = zero;
    for (int64_t j = 0; j < n; j++) {
        work->by_norm += columns[j].variance * columns[j].norm;
        work->by_error_square += columns[j].variance * (columns[j].error_square + alpha);
        work->by_uncentred += columns[j].variance * columns[j].uncentred;
        work->unscaled += columns[j].variance;
    }
}

INLINE int64_t count_of(const solver *work, int kind, int lane) {
    return (void)lane, (int64_t)LANE(ROUNDED(work->gram[work->shape.counts + kind]), lane);
}

INLINE int64_t *count_at(const solver *work, int layer, int lane) {
    return work->job->counts + layer * work->job->count + work->items[lane];
}

/* Whether the rank is so large that any other column is exactly a combination of the basis. */
INLINE bool spans_the_rows(const solver *work, int lane) {
    int64_t rank = (int64_t)LANE(work->rank, lane);
    return rank + work->job->options.fit_intercept == count_of(work, USABLE, lane);
}

/* From the factor at an alpha of 0, write each rank, and reject items whose rank is unclear. */
INLINE void check_ranks(solver *work, bool is_all_ridge) {
    const fastreg_options *options = &work->job->options;
    int64_t n = work->shape.n;
    plain nulls = {0};
    for (int64_t j = 0; j < n; j++) nulls += work->columns[j].is_null;
    double noise = 4 * (double)(n + 1) * options->rank_tolerance * options->rank_tolerance;
    double most = work->job->details ? work->job->details->max_inverse : INFINITY;
    for (int lane = 0; lane < work->waiting; lane++) {
        int64_t rank = *count_at(work, FASTREG_RANKS, lane) = (int64_t)LANE(work->rank, lane);
        double inverse = LANE(work->by_error_square, lane);
        work->is_valid[lane] &= noise * LANE(work->by_uncentred, lane) < 1 &&
                                ROUNDING * inverse < MAX_CONTRACTION && inverse < most;
        if (!work->is_valid[lane] || rank + (int64_t)LANE(nulls, lane) == n) continue;
        /* A ridge fit needs no null vectors, and no rank is higher than one that spans the rows. */
        if (is_all_ridge && !work->job->details && spans_the_rows(work, lane)) continue;
        work->is_valid[lane] = work->has_null_space = find_null_space(work, is_all_ridge);
    }
}

/* Zero what double-double arithmetic leaves in place of an intercept of exactly 0. */
INLINE void clear_intercept(const solver *work, const column *y, solution *fit) {
    if (!IS_EXTENDED) return;
    double terms = fabs(LANE(ROUNDED(fit->level), 0)) + fabs(LANE(ROUNDED(y->offset), 0));
    for (const column *own = work->columns; own < work->columns + work->shape.n; own++)
        terms += fabs(LANE(ROUNDED(own->coefficient), 0) * LANE(ROUNDED(own->shift), 0));
    if (fabs(LANE(ROUNDED(fit->intercept), 0)) < ZERO_THRESHOLD * terms)
        fit->intercept = EXACT((plain){0});
}

/* Solve for the coefficients of a right-hand side, and take what they explain off an objective. */
INLINE void substitute(solver *work, const number *xy, number *objective) {
    column *columns = work->columns;
    plain zero = {0};
    for (int64_t i = work->order; i < work->shape.n; i++) columns[i].coefficient = EXACT(zero);
    for (int64_t i = 0; i < work->order; i++) {
        number rhs = less_products(columns, xy + i, line_of(work, work->lower, i), i);
        columns[i].rhs = rhs;
        columns[i].coefficient = MULTIPLY(rhs, columns[i].reciprocal);
        *objective = SUBTRACT(*objective, MULTIPLY(rhs, columns[i].coefficient));
    }
    for (int64_t i = work->order - 1; i > 0; i--) {
        number coefficient = columns[i].coefficient, *lower = line_of(work, work->lower, i);
        for (int64_t j = 0; j < i; j++)
            columns[j].coefficient =
                SUBTRACT(columns[j].coefficient, MULTIPLY(lower[j], coefficient));
    }
}

INLINE void solve_target(solver *work, int64_t target, double alpha, solution *fit) {
    int64_t n = work->shape.n;
    column *columns = work->columns, *y = columns + n + 1 + target;
    plain zero = {0};
    *fit = (solution){.rss = work->gram[work->shape.squares + n + 1 + target], .gain = 1};
    substitute(work, line_of(work, work->gram, n + 1 + target), &fit->rss);
    if (work->job->details) refine(work, target, alpha, &fit->rss);
    number at_mean = y->offset, at_shift = EXACT(zero);
    for (int64_t i = work->order - 1; i >= 0; i--) {
        number square = MULTIPLY(columns[i].coefficient, columns[i].coefficient);
        fit->rss = SUBTRACT(fit->rss, MULTIPLY(square, EXACT(zero + alpha)));
        fit->unscaled += ROUNDED(square);
        fit->by_norm += ROUNDED(square) * columns[i].norm;
        fit->by_error_square += ROUNDED(square) * (columns[i].error_square + alpha);
    }
    if (alpha == 0) to_min_norm(work, target, fit);
    for (int64_t i = 0; i < n; i++) {
        at_mean = SUBTRACT(at_mean, MULTIPLY(columns[i].coefficient, columns[i].offset));
        at_shift = ADD(at_shift, MULTIPLY(columns[i].coefficient, columns[i].shift));
    }
    if (work->job->options.fit_intercept) {
        fit->level = ADD(y->shift, at_mean);
        fit->intercept = SUBTRACT(fit->level, at_shift);
        clear_intercept(work, y, fit);
    }
}

/* No digits are promised within the rounding of y, or of the terms that add up to it. That holds
 * here only if their offsets set it, and not one huge row. For a single lane. */
INLINE bool is_at_rounding_level(const solver *work, const column *y, double rss) {
    double uncentred = LANE(y->uncentred, 0), centred = LANE(y->centred, 0);
    double level = uncentred > 2 * centred ? uncentred : 0;
    for (const column *own = work->columns; own < work->columns + work->shape.n; own++) {
        double coefficient = LANE(ROUNDED(own->coefficient), 0);
        uncentred += coefficient * coefficient * LANE(own->uncentred, 0);
        centred += coefficient * coefficient * LANE(own->centred, 0);
    }
    return rss <= ROUNDING_LEVEL * ROUNDING_LEVEL * (uncentred > 2 * centred ? uncentred : level);
}

/* Return whether a fit meets the tolerances. Its rss becomes 0 if it is only rounding. */
INLINE bool meets_tolerance(const solver *work, const column *y, double alpha, const solution *fit,
                            int lane, double *rss) {
    (void)lane;
    double error_norm = sqrt(LANE(y->error_square, lane)) + sqrt(LANE(fit->by_error_square, lane));
    double inverse = LANE(work->by_error_square, lane), squared_error = ROUNDING * error_norm;
    squared_error *= squared_error * inverse;
    double size = LEAST_COEFFICIENT_NORM * LEAST_COEFFICIENT_NORM * LANE(y->norm, lane);
    size = size > LANE(fit->by_norm, lane) ? size : LANE(fit->by_norm, lane);
    double rss_error = ROUNDING * error_norm * error_norm;
    if (alpha > 0)
        rss_error += 2 * alpha * sqrt(LANE(fit->unscaled, lane)) *
                     sqrt(squared_error * LANE(work->unscaled, lane));
    *rss = LANE(ROUNDED(fit->rss), lane);
    bool is_negligible = IS_EXTENDED && alpha == 0 &&
                         *rss <= ZERO_RSS_THRESHOLD * error_norm * error_norm &&
                         error_norm * error_norm <= MAX_TERMS_OVER_Y * LANE(y->uncentred, lane);
    is_negligible |= IS_EXTENDED && alpha == 0 && spans_the_rows(work, lane);
    if (is_negligible) *rss = 0;
    is_negligible |= IS_EXTENDED && alpha == 0 && *rss >= 0 &&
                     is_at_rounding_level(work, y, *rss + rss_error);
    bool has_all_pivots =
        alpha == 0 || (in_range(alpha) && LANE(work->rank, lane) == work->shape.n);
    squared_error *= LANE(work->by_norm, lane);
    double magnified = squared_error * fit->gain * fit->gain + fit->added_error * fit->added_error;
    return has_all_pivots && ROUNDING * inverse <= MAX_INVERSE_ERROR &&
           magnified <= COEFFICIENT_TOLERANCE * COEFFICIENT_TOLERANCE * size &&
           (is_negligible || rss_error <= RSS_TOLERANCE * *rss);
}

/* The rss that comes of the rounding of y and of each term, as `Terms` has it in Python. */
INLINE double rss_of_rounding(const solver *work, const column *y) {
    double weight = LANE(ROUNDED(line_of(work, work->gram, work->shape.n)[work->shape.n]), 0);
    bool fit_intercept = work->job->options.fit_intercept;
    double terms = fit_intercept ? sqrt(weight) * fabs(LANE(ROUNDED(y->mean), 0)) : 0;
    for (const column *own = work->columns; own < work->columns + work->shape.n; own++)
        terms += fabs(LANE(ROUNDED(own->coefficient), 0)) * sqrt(fabs(LANE(own->norm, 0)));
    return FLOAT64_TOLERANCE * terms * FLOAT64_TOLERANCE * terms;
}

/* Whether the residuals are only rounding. No such fit meets the tolerance in float64. */
INLINE bool is_perfect(const solver *work, const column *y, double rss, int lane) {
    return (void)lane, IS_EXTENDED && rss <= LEAST_UNEXPLAINED * fabs(LANE(y->centred, lane)) &&
                           rss <= rss_of_rounding(work, y);
}

/* Mark the parameters of a perfect fit that are 0 to within rounding. For a single lane. */
INLINE void mark_untestable(const solver *work, int64_t target, const solution *fit) {
    int64_t n = work->shape.n, p = work->shape.p;
    bool *marks = work->job->is_untestable + work->items[0] * (1 + n) * p + target;
    double rounding = rss_of_rounding(work, work->columns + n + 1 + target);
    marks[0] = fabs(LANE(ROUNDED(fit->intercept), 0)) <=
               sqrt(rounding * LANE(work->intercept_variance, 0));
    for (const column *own = work->columns; own < work->columns + n; own++)
        marks[(1 + own->index) * p] =
            fabs(LANE(ROUNDED(own->coefficient), 0)) <= sqrt(rounding * LANE(own->variance, 0));
}

/* Check a target's fits, and write their rss and the variance of the noise. That is NaN if there
 * are no standard errors. Find those of the coefficients. */
INLINE void check_target(solver *work, int64_t target, double alpha, const solution *fit,
                         double *rss, double *sigma2) {
    const fastreg_many *job = work->job;
    const column *y = work->columns + work->shape.n + 1 + target;
    EACH_LANE rss[lane] = sigma2[lane] = NAN;
    for (int lane = 0; lane < work->waiting; lane++) {
        work->is_valid[lane] &= meets_tolerance(work, y, alpha, fit, lane, rss + lane);
        double dof = (double)(count_of(work, USABLE, lane) - job->options.fit_intercept) -
                     LANE(work->rank, lane);
        if (alpha == 0 && dof > 0 && !job->clock) sigma2[lane] = rss[lane] / dof;
    }
    plain noise;
    memcpy(&noise, sigma2, sizeof noise);
    for (column *own = work->columns; own < work->columns + work->shape.n; own++) {
        plain variance = noise * own->variance, error;
        EACH_LANE LANE(error, lane) = sqrt(LANE(variance, lane));
        own->error = error;
    }
}

INLINE void write_target(solver *work, int64_t target, const solution *fit, double rss,
                         double sigma2, int lane) {
    const fastreg_many *job = work->job;
    int64_t n = work->shape.n, p = work->shape.p, item = work->items[lane];
    const column *y = work->columns + n + 1 + target;
    bool has_intercept = job->options.fit_intercept && !work->is_intercept_aliased;
    for (int64_t j = 0; j < n; j++) {
        const column *own = work->columns + j;
        int64_t at = (item * n + own->index) * p + target;
        job->coef[at] = LANE(ROUNDED(own->coefficient), lane);
        job->errors[at] = LANE(own->error, lane);
        if (LANE(own->is_aliased, lane) == 0) continue;
        job->errors[at] = NAN;
        /* The rows cannot tell a constant column from the intercept. */
        has_intercept &= LANE(own->is_null, lane) == 0 || LANE(ROUNDED(own->shift), lane) == 0;
    }
    double *scalars = job->scalars + item * p + target, spread = LANE(y->centred, lane);
    int64_t apart = job->count * p;
    scalars[FASTREG_LEVELS * apart] = LANE(ROUNDED(fit->level), lane);
    scalars[FASTREG_INTERCEPTS * apart] = LANE(ROUNDED(fit->intercept), lane);
    scalars[FASTREG_INTERCEPT_ERRORS * apart] =
        has_intercept ? sqrt(sigma2 * LANE(work->intercept_variance, lane)) : NAN;
    scalars[FASTREG_RSS_VALUES * apart] = rss;
    scalars[FASTREG_R2_VALUES * apart] = spread > 0 ? 1 - rss / spread : rss == 0;
    if (!work->is_valid[lane] || isnan(sigma2)) return;
    if (job->is_untestable && is_perfect(work, y, rss, lane)) mark_untestable(work, target, fit);
    if (job->covariance) write_robust(work, target, fit, lane);
}

/* Write the rest of an item, or NaN over all of one that has no fit. */
INLINE void finish(const solver *work, bool is_all_ridge, int lane) {
    const fastreg_many *job = work->job;
    int64_t n = work->shape.n, p = work->shape.p, item = work->items[lane];
    int64_t *status = count_at(work, FASTREG_STATUSES, lane);
    int64_t *rank = count_at(work, FASTREG_RANKS, lane);
    *count_at(work, FASTREG_USED_ROWS, lane) = count_of(work, USABLE, lane);
    *count_at(work, FASTREG_DROPPED_ROWS, lane) = count_of(work, DROPPED, lane);
    for (int64_t j = 0; j < n; j++)
        job->origins[item * n + work->columns[j].index] =
            job->options.fit_intercept ? LANE(ROUNDED(work->columns[j].shift), lane) : 0.0;

    if (count_of(work, NEGATIVE, lane)) *status = FASTREG_FIT_BAD_ARGUMENT;
    else if (count_of(work, NOT_FINITE, lane)) *status = FASTREG_FIT_NOT_FINITE;
    else if (count_of(work, USABLE, lane) < job->least_rows) *status = FASTREG_FIT_TOO_FEW_ROWS;
    else if (work->is_valid[lane])
        *status = *rank < n && !is_all_ridge ? FASTREG_FIT_RANK_DEFICIENT : FASTREG_FIT_OK;
    if (*status < FASTREG_FIT_TOO_FEW_ROWS) return;
    *rank = 0;
    for (int64_t at = item * n * p; at < (item + 1) * n * p; at++)
        job->coef[at] = job->errors[at] = NAN;
    for (int64_t layer = 0; layer < FASTREG_SCALARS; layer++)
        for (int64_t target = 0; target < p; target++)
            job->scalars[(layer * job->count + item) * p + target] = NAN;
}

INLINE void move_to_lanes(const scalar *restrict queued, int64_t size, scalar *restrict gram) {
    for (int64_t at = 0; at < size; at++)
        EACH_LANE gram[at * LANES + lane] = queued[lane * size + at];
}

/* Solve the items that wait. Idle lanes go on with what they hold, and are not written. */
CLONED_FOR_FMA static void solve_waiting(solver *work) {
    const fastreg_options *options = &work->job->options;
    bool is_all_ridge = true;
    for (int64_t target = 0; target < work->shape.p; target++)
        is_all_ridge &= options->alpha[target * options->alpha_step] > 0;
    move_to_lanes(work->queued, work->shape.size, (scalar *)work->gram);
    form_equations(work);
    select_basis(work);
    double factored = -1;
    for (int64_t target = -1; target < work->shape.p; target++) { /* Round -1 is for the ranks. */
        double alpha = target < 0 ? 0.0 : options->alpha[target * options->alpha_step];
        if (alpha != factored && !work->is_stopped) {
            factor(work, factored = alpha);
            if (alpha == 0 && !work->is_stopped) check_ranks(work, is_all_ridge);
        }
        if (work->is_stopped) break;
        if (target < 0) continue;
        solution fit;
        solve_target(work, target, alpha, &fit);
        double rss[LANES], sigma2[LANES];
        check_target(work, target, alpha, &fit, rss, sigma2);
        for (int lane = 0; lane < work->waiting; lane++)
            write_target(work, target, &fit, rss[lane], sigma2[lane], lane);
        if (work->job->details) write_details(work, target, alpha, &fit);
    }
    for (int lane = 0; lane < work->waiting; lane++) finish(work, is_all_ridge, lane);
    work->waiting = 0;
}

/* Queue an item whose sums about a shift are those of `some` rows and, unless NULL, of `more`,
 * whose weights are yet to be multiplied by a factor. */
INLINE void submit(solver *work, int64_t item, const double *shift, const scalar *some,
                   const scalar *more, double factor) {
    int lane = work->waiting++;
    work->items[lane] = result_of(work->job, item);
    int64_t size = work->shape.size, at = 0;
    scalar *restrict sums = work->queued + lane * size;
    for (; factor != 1 && at < work->shape.magnitudes; at++)
        sums[at] = scalar_sum(some[at], scalar_product(more[at], scalar_of(dd_of(factor))));
    for (; more && at < size; at++) sums[at] = scalar_sum(some[at], more[at]);
    if (!more) memcpy(sums, some, sizeof(scalar) * (size_t)size);
    for (int64_t i = 0; i < work->shape.width; i++)
        ENTRY(work->columns[i].shift, lane) = scalar_of(dd_of(shift[i]));
    if (work->waiting == LANES) solve_waiting(work);
}
