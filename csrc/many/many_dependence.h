/* Dependent columns in one item, exactly or up to rounding. In double-double, with a single lane.
 *
 * A pivoted Cholesky factor picks a basis, which is moved to the front. For each other column, its
 * line of the inverse of L is then a null vector. The minimum-norm fit is the one that is
 * orthogonal to all of those. The rules are those of rank.py, min_norm.py and uneven_rows.py in
 * fastreg/_linalg: change them together. An item that is not a clear case is left to those. */

/* What the check of a null vector on the rows needs. */
typedef struct {
    double constant;   /* With this, its product with each row should be 0. */
    double mean_terms; /* The root mean square of the terms of that product, */
    int64_t typical;   /* and how many rows have terms that are not far below it. */
} row_check;

struct dependence {
    double *matrix, *lower;         /* Extended n x n arrays, and later scratch. */
    double *noise, *constant_noise; /* As fastreg_extended_cholesky takes them, */
    int64_t *order;                 /* and gives it. */
    double *cells;                  /* One row. */
    dd *refinement;                 /* Scratch for many_details.h. */
    row_check *checks;
    double *directions;       /* Extended and n x n. The first `count` rows are orthonormal. */
    int64_t count;
    bool is_row_space;        /* Whether they span that, and not the null space. */
    double null_error;        /* The norm of the errors of all null vectors, in the user's units. */
    double largest, smallest; /* Of the norms of the columns that they use. */
};

static dependence *lay_out_dependence(const layout *shape, char *memory, int64_t *used) {
    int64_t n = shape->n;
    dependence *place = take_memory(memory, used, 1, sizeof(dependence)), found = {0};
    found.matrix = take_memory(memory, used, n * n, sizeof(dd));
    found.lower = take_memory(memory, used, n * n, sizeof(dd));
    found.directions = take_memory(memory, used, n * n, sizeof(dd));
    found.noise = take_memory(memory, used, n, sizeof(double));
    found.constant_noise = take_memory(memory, used, n, sizeof(double));
    found.order = take_memory(memory, used, n, sizeof(int64_t));
    found.cells = take_memory(memory, used, shape->width, sizeof(double));
    found.refinement = take_memory(memory, used, 3 * (n + 1), sizeof(dd));
    found.checks = take_memory(memory, used, n, sizeof(row_check));
    if (place) *place = found;
    return place;
}

INLINE double squared(double value) { return value * value; }
INLINE double larger(double a, double b) { return a > b ? a : b; }
INLINE double lesser(double a, double b) { return a < b ? a : b; }

INLINE double total_weight(const solver *work) {
    return line_of(work, work->gram, work->shape.n)[work->shape.n].high;
}

/* ---- The basis. ---- */

/* Move the column that was `index` in X to a place, among the columns and in X'Y. */
INLINE void move_column(solver *work, int64_t index, int64_t place) {
    int64_t from = place;
    while (work->columns[from].index != index) from++;
    column moved = work->columns[from];
    work->columns[from] = work->columns[place], work->columns[place] = moved;
    for (int64_t target = work->shape.n + 1; target < work->shape.width; target++) {
        dd *xy = line_of(work, work->gram, target), product = xy[from];
        xy[from] = xy[place], xy[place] = product;
    }
}

INLINE void select_basis(solver *work) {
    const fastreg_options *options = &work->job->options;
    dependence *own = work->dependence;
    column *columns = work->columns;
    int64_t n = work->shape.n;
    double tolerance = options->rank_tolerance, root_weight = sqrt(total_weight(work));
    dd_run matrix = run_of(own->matrix, n * n, 0);
    for (int64_t i = 0; i < n; i++) {
        const dd *line = line_of(work, work->gram, i);
        for (int64_t j = 0; j <= i; j++)
            dd_set(matrix, i * n + j, line[j]), dd_set(matrix, j * n + i, line[j]);
        own->noise[i] = sqrt(larger(squared(tolerance) * columns[i].uncentred,
                                    ROUNDING * columns[i].error_square));
        own->constant_noise[i] =
            options->fit_intercept ? tolerance * root_weight * columns[i].mean.high : 0;
    }
    memset(own->lower, 0, sizeof(dd) * (size_t)(n * n));
    fastreg_host host = {.interrupted = work->job->interrupted};
    fastreg_status status =
        fastreg_extended_cholesky(&host, n, own->matrix, own->noise, own->constant_noise,
                                  own->lower, own->order, &work->basis);
    work->is_stopped |= status == FASTREG_INTERRUPTED;
    work->is_valid[0] &= status == FASTREG_OK;
    if (status != FASTREG_OK) return;

    for (int64_t i = 0; i < work->basis; i++) move_column(work, own->order[i], i);
    for (int64_t i = 0; i < n; i++) {
        dd *line = line_of(work, work->gram, i);
        for (int64_t j = 0; j <= i; j++)
            line[j] = dd_get(matrix, columns[i].index * n + columns[j].index);
    }
}

/* ---- Null vectors. That of column i has entries for the basis, and a 1 at i. ---- */

#define EACH_DEPENDENT(i) \
    for (int64_t i = work->basis; i < work->shape.n; i++) if (!work->columns[i].is_null)

/* The next place after j at which the null vector of i may have an entry. */
INLINE int64_t next_entry(const solver *work, int64_t i, int64_t j) {
    return j + 1 == work->basis ? i : j + 1;
}

#define EACH_ENTRY(j, i) \
    for (int64_t j = next_entry(work, i, -1); j <= i; j = next_entry(work, i, j))

/* Whether a null vector leaves at least some residual. The Gram matrix cannot resolve one at the
 * level of float64's rounding, but the last few rows mostly show enough. */
INLINE bool has_residual(solver *work, int64_t i, double least) {
    const dd *entries = line_of(work, work->inverse, i);
    double *cells = work->dependence->cells, squares = 0;
    for (int64_t place = work->stop - 1; place >= work->start; place--) {
        double weight = fastreg_read_usable(work->from, place, cells);
        weight *= decay(work->from, place, work->stop - 1);
        if (weight == 0) continue;
        dd residual = dd_of(0);
        EACH_ENTRY(j, i) {
            dd cell = dd_of(cells[work->columns[j].index]);
            if (work->job->options.fit_intercept) cell = dd_subtract(cell, work->columns[j].mean);
            residual = dd_add(residual, dd_multiply(entries[j], cell));
        }
        if ((squares += weight * squared(residual.high)) >= squared(least)) return true;
    }
    return false;
}

/* The norms of a null vector's terms. */
typedef struct {
    double cell_noise;     /* Of the cells' rounding, */
    double noise;          /* of that or of the least that the sums resolve, */
    double constant_noise; /* of the constant's rounding, */
    double error_norm;     /* and that which the errors of the sums are relative to. */
} term_norms;

INLINE term_norms term_norms_of(const solver *work, int64_t i) {
    const dd *entries = line_of(work, work->inverse, i);
    term_norms sums = {0};
    EACH_ENTRY(j, i) {
        const column *own = work->columns + j;
        sums.cell_noise += squared(entries[j].high) * own->uncentred;
        sums.noise += squared(entries[j].high * work->dependence->noise[own->index]);
        sums.constant_noise += entries[j].high * work->dependence->constant_noise[own->index];
        sums.error_norm += squared(entries[j].high) * own->error_square;
    }
    return (term_norms){work->job->options.rank_tolerance * sqrt(sums.cell_noise), sqrt(sums.noise),
                        sums.constant_noise, sqrt(sums.error_norm)};
}

/* Zero the terms of a null vector that are noise, which a column of tiny scale would make look
 * large. Return the norm up to which they are, or NaN if that is unclear. `error` is that of the
 * terms. Noise is at most twice the cells' rounding, and less if the dependence is more exact. */
INLINE double drop_noise(solver *work, int64_t i, term_norms norms, double error) {
    dd *entries = line_of(work, work->inverse, i);
    bool is_exact = work->job->options.rank_tolerance == 0 || spans_the_rows(work, 0);
    double residual = sqrt(fabs(work->columns[i].pivot) + ROUNDING * squared(norms.error_norm));
    double measured = NOISE_MARGIN * (error + (is_exact ? 0 : sqrt(work->by_norm) * residual));
    double threshold = lesser(measured, 2 * norms.noise), largest = 0;
    for (int64_t j = 0; j < work->basis; j++) {
        double term = fabs(entries[j].high) * sqrt(work->columns[j].norm);
        if (term <= threshold) largest = larger(largest, term);
    }
    /* The part of the threshold that the cells do not explain changes with the shift. */
    if (largest > larger(CLEAR_SHARE_OF_NOISE * threshold, 2 * norms.cell_noise)) return NAN;
    double needed = (largest / NOISE_MARGIN - error) / sqrt(work->by_norm / work->rank);
    if (needed > 0 && work->job->rows.count > 0 && !has_residual(work, i, needed)) return NAN;
    for (int64_t j = 0; j < work->basis; j++)
        if (fabs(entries[j].high) * sqrt(work->columns[j].norm) <= threshold) entries[j] = dd_of(0);
    return threshold;
}

/* Mark what a null vector leaves undetermined, and prepare its check on the rows. */
INLINE void mark_aliased(solver *work, int64_t i, double zero_threshold, double error) {
    const fastreg_options *options = &work->job->options;
    dependence *own = work->dependence;
    const dd *entries = line_of(work, work->inverse, i);
    double rounding = ROW_MARGIN * larger(options->rank_tolerance, PLAIN_UNIT);
    double of_means = 0, uncentred = 0, allowed = 0, weight = total_weight(work);
    double largest = 0, smallest = INFINITY, count = 0;
    dd mean = dd_of(0);
    EACH_ENTRY(j, i) {
        column *used = work->columns + j;
        double square = squared(entries[j].high);
        if (square == 0) continue;
        used->is_aliased = 1;
        mean = dd_add(mean, dd_multiply(entries[j], used->mean));
        of_means += fabs(entries[j].high * used->mean.high);
        uncentred += square * used->uncentred;
        allowed += square * larger(squared(OBEYED_SHARE) * used->norm,
                                   squared(rounding) * used->uncentred);
        largest = larger(largest, used->norm), smallest = lesser(smallest, used->norm), count++;
    }
    work->is_intercept_aliased |= squared(mean.high) * weight > allowed;
    bool is_noise = fabs(mean.high) <= larger(FLOAT64_TOLERANCE * of_means,
                                              zero_threshold / sqrt(weight));
    own->checks[i] = (row_check){options->fit_intercept && !is_noise ? -mean.high : 0,
                                 sqrt(uncentred / weight), 0};
    if (count == 1) return; /* A column that is constant up to rounding moves no other. */
    own->null_error = sqrt(squared(own->null_error) + squared(error) / smallest);
    own->largest = larger(own->largest, sqrt(largest));
    own->smallest = lesser(own->smallest, sqrt(smallest));
}

/* Clean up the null vector of a column, and return whether it is clearly null. */
INLINE bool take_null_vector(solver *work, int64_t i) {
    term_norms norms = term_norms_of(work, i);
    double noise = squared(norms.noise) + squared(norms.constant_noise);
    double error = ROUNDING * norms.error_norm * sqrt(work->by_error_square * work->by_norm);
    if (!(fabs(work->columns[i].pivot) <= squared(CLEAR_SHARE_OF_NOISE) * noise)) return false;
    if (!(NOISE_MARGIN * error <= norms.noise)) return false;
    double zero_threshold = drop_noise(work, i, norms, error);
    if (isnan(zero_threshold)) return false;
    mark_aliased(work, i, zero_threshold, error);
    return true;
}

/* ---- The check on the rows. One huge row makes independent columns look dependent. ---- */

/* Whether all dependences hold up to rounding in each row that is a multiple of `step`. Set
 * `is_typical` if most of those rows are large enough to explain the sums. */
INLINE bool holds_in_rows(solver *work, int64_t step, bool *is_typical) {
    double margin = ROW_MARGIN * larger(work->job->options.rank_tolerance, FLOAT64_TOLERANCE);
    double *cells = work->dependence->cells;
    int64_t count = 0, products = work->shape.width + (work->shape.n - work->basis) * work->basis;
    for (int64_t place = work->start; place < work->stop; place += step) {
        if (should_stop(work, products)) return false;
        if (fastreg_read_usable(work->from, place, cells) == 0) continue;
        count++;
        EACH_DEPENDENT(i) {
            const dd *entries = line_of(work, work->inverse, i);
            row_check *check = work->dependence->checks + i;
            double left = check->constant, terms = fabs(left);
            EACH_ENTRY(j, i) {
                double term = entries[j].high * cells[work->columns[j].index];
                left += term, terms += fabs(term);
            }
            if (!(fabs(left) <= margin * terms)) return false;
            check->typical += UNEVEN_ROWS * terms >= check->mean_terms;
        }
    }
    *is_typical = true;
    EACH_DEPENDENT(i) *is_typical &= 2 * work->dependence->checks[i].typical > count;
    return true;
}

/* Whether the sums show that all dependences hold to far below the smallest cell. */
INLINE bool holds_in_sums(const solver *work) {
    bool holds = !work->job->clock; /* Magnitudes do not follow weights that decay. */
    EACH_DEPENDENT(i) {
        double resolution = ROUNDING * squared(term_norms_of(work, i).error_norm);
        holds &= fabs(work->columns[i].pivot) <= resolution;
    }
    for (int64_t j = 0; j < work->shape.n; j++) {
        const column *own = work->columns + j;
        double reciprocals = work->gram[work->shape.magnitudes + own->index].high;
        holds &= !own->is_aliased || own->error_square * reciprocals < squared(MAX_NORM_OVER_CELL);
    }
    return holds;
}

/* Windows overlap, so a long one reads all of its rows only if nothing less will do. */
INLINE bool holds_in_each_row(solver *work) {
    int64_t rows = work->stop - work->start, step = (rows + SAMPLE_ROWS - 1) / SAMPLE_ROWS;
    bool is_window = work->job->window > 0, is_typical = false;
    if (is_window && rows > STRIP_ROWS && holds_in_sums(work)) return true;
    if (is_window && step > 1 && !holds_in_rows(work, step, &is_typical)) return false;
    return is_typical || holds_in_rows(work, 1, &is_typical);
}

/* ---- The minimum norm. ---- */

INLINE dd_run direction(const solver *work, int64_t k) {
    int64_t n = work->shape.n;
    return run_of(work->dependence->directions, n * n, k * n);
}

/* Subtract from a vector its projection on each of the orthonormal directions in turn. */
INLINE void project_out(const solver *work, dd_run values) {
    for (int64_t k = 0, n = work->shape.n; k < work->dependence->count; k++) {
        dd product = fastreg_dot(direction(work, k), values, n);
        if (product.high == 0) continue;
        fastreg_add_multiple(values, dd_negate(product), direction(work, k), n);
    }
}

/* Return the next direction, as the unit vector of a column. */
INLINE dd_run start_direction(const solver *work, int64_t place) {
    dd_run next = direction(work, work->dependence->count);
    for (int64_t j = 0; j < work->shape.n; j++) dd_set(next, j, dd_of(j == place));
    return next;
}

/* A step of modified Gram-Schmidt. */
INLINE void add_direction(solver *work, dd_run next) {
    int64_t n = work->shape.n;
    if (should_stop(work, 2 * n * work->dependence->count)) return;
    project_out(work, next);
    dd factor = dd_divide(dd_of(1), dd_sqrt(fastreg_dot(next, next, n)));
    for (int64_t j = 0; j < n; j++) dd_set(next, j, dd_multiply(factor, dd_get(next, j)));
    work->dependence->count++;
}

/* Span the null space or, if that is smaller, the row space of the columns in a dependence. */
INLINE void find_directions(solver *work) {
    dependence *own = work->dependence;
    double excess = own->count = 0;
    EACH_DEPENDENT(i) excess++;
    for (int64_t j = 0; j < work->basis; j++) excess -= work->columns[j].is_aliased;
    own->is_row_space = excess > 0;
    if (own->is_row_space) {
        for (int64_t j = 0; j < work->basis; j++) {
            if (!work->columns[j].is_aliased) continue;
            dd_run next = start_direction(work, j);
            EACH_DEPENDENT(i) dd_set(next, i, dd_negate(line_of(work, work->inverse, i)[j]));
            add_direction(work, next);
        }
        return;
    }
    EACH_DEPENDENT(i) {
        const dd *entries = line_of(work, work->inverse, i);
        dd_run next = start_direction(work, i);
        for (int64_t j = 0; j < work->basis; j++) dd_set(next, j, entries[j]);
        add_direction(work, next);
    }
}

INLINE bool find_null_space(solver *work, bool is_all_ridge) {
    dependence *own = work->dependence;
    own->null_error = own->largest = 0, own->smallest = INFINITY;
    if (work->rank != (double)work->basis) return false;
    EACH_DEPENDENT(i) if (!take_null_vector(work, i)) return false;
    if (!holds_in_each_row(work)) return false;
    if (!is_all_ridge) find_directions(work);
    return true;
}

/* Take the coefficients' part in the null space off them. */
INLINE void project_coefficients(solver *work) {
    int64_t n = work->shape.n;
    dd_run left = run_of(work->dependence->matrix, n, 0);
    for (int64_t j = 0; j < n; j++) dd_set(left, j, work->columns[j].coefficient);
    project_out(work, left);
    for (column *own = work->columns; own < work->columns + n; own++) {
        dd value = dd_get(left, own - work->columns);
        if (!own->is_aliased) continue;
        own->coefficient =
            work->dependence->is_row_space ? dd_subtract(own->coefficient, value) : value;
    }
}

/* The rss of the coefficients. A dependence that holds only up to rounding moves it a little. */
INLINE dd rss_of(solver *work, int64_t target) {
    int64_t n = work->shape.n;
    column *columns = work->columns;
    const dd *xy = line_of(work, work->gram, n + 1 + target);
    dd rss = work->gram[work->shape.squares + n + 1 + target];
    for (int64_t i = 0; i < n; i++) {
        const dd *line = line_of(work, work->gram, i);
        dd half = less_products(columns, xy + i, line, i);
        columns[i].rhs = columns[i].coefficient;
        dd factor = dd_subtract(dd_add(half, half), loose_product(line[i], columns[i].rhs));
        rss = dd_subtract(rss, loose_product(factor, columns[i].rhs));
    }
    return rss;
}

/* The projection is orthogonal in the user's units, and errors count times the columns' norms.
 * So it magnifies them by at most the ratio of those norms. Each null vector has a 1 where the
 * others have 0, so that their errors move the projection by at most twice their norm. */
INLINE void to_min_norm(solver *work, int64_t target, solution *fit) {
    const dependence *own = work->dependence;
    column *columns = work->columns;
    double zero = squared(ZERO_THRESHOLD) * columns[work->shape.n + 1 + target].norm, moved = 0;
    for (int64_t j = 0; j < work->basis; j++) {
        if (squared(columns[j].coefficient.high) * columns[j].norm < zero)
            columns[j].coefficient = dd_of(0);
        moved += columns[j].is_aliased * squared(columns[j].coefficient.high);
    }
    if (!work->has_null_space || own->largest == 0) return;
    project_coefficients(work);
    fit->gain = own->largest / own->smallest;
    fit->added_error = 2 * own->null_error * sqrt(moved) * own->largest;
    if (!spans_the_rows(work, 0)) fit->rss = rss_of(work, target);
    double by_error_square = fit->by_norm = 0;
    for (int64_t j = 0; j < work->shape.n; j++) {
        fit->by_norm += squared(columns[j].coefficient.high) * columns[j].norm;
        by_error_square += squared(columns[j].coefficient.high) * columns[j].error_square;
    }
    fit->by_error_square = larger(fit->by_error_square, by_error_square);
}
