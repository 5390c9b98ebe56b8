/* Fits of full rank: Cholesky, an error estimate, and iterative refinement where it is needed.
 * fastreg/_linalg takes the same steps, with the same error estimates, for what this declines. */
#include <stdlib.h>
#include <string.h>

#include "blocks.h"
#include "equations.h"

enum { MAX_STEPS = 12 };

/* A target's solution, for shifted columns. `error` is the norm of its error times `scales`. */
typedef struct {
    int64_t column;
    dd_run parameters;
    double error, rss, rss_error;
} iterate;

/* The norm of the coefficients, each times a factor. */
static double weighted_norm(const equations *system, const iterate *fit, const double *factors) {
    double squares = 0;
    for (int64_t j = 0; j < system->n; j++) {
        double term = fit->parameters.high[j] * (factors ? factors[j] : 1);
        squares += term * term;
    }
    return sqrt(squares);
}

/* The root of the penalty, through which the error of the coefficients enters a ridge's rss. */
static double root_penalty(const equations *system, const iterate *fit) {
    return system->alpha > 0 ? sqrt(system->alpha) * weighted_norm(system, fit, NULL) : 0;
}

static bool meets_tolerance(const equations *system, const iterate *fit, double tolerance) {
    double size = fmax(weighted_norm(system, fit, system->norms),
                       LEAST_COEFFICIENT_NORM * system->norms[fit->column]);
    double mean = system->means[fit->column];
    double uncentred = fastreg_centred_square(system, fit->column) + system->weight * mean * mean;
    return fit->error <= tolerance * size &&
           (fit->rss_error <= RSS_TOLERANCE * fit->rss ||
            fit->rss + fit->rss_error <= ROUNDING_LEVEL * ROUNDING_LEVEL * uncentred);
}

/* Start from the solution of the scaled equations. */
static void first_iterate(const equations *system, const double *scaled, iterate *fit) {
    int64_t n = system->n;
    double constant = system->offsets[fit->column], explained = 0;
    for (int64_t j = 0; j < n; j++) {
        double coefficient = scaled[j] / system->scales[j];
        dd_set(fit->parameters, j, dd_of(coefficient));
        constant -= system->offsets[j] * coefficient;
        explained += fastreg_product(system, fit->column, j) * coefficient;
    }
    dd_set(fit->parameters, n, dd_of(system->fit_intercept ? constant : 0));
    double root = root_penalty(system, fit);
    double error_norm = system->error_norms[fit->column] +
                        weighted_norm(system, fit, system->error_norms);
    error_norm += root;
    fit->error = SUM_ERROR * system->inverse_norm * system->amplification * error_norm;
    fit->rss = fastreg_product(system, fit->column, fit->column) - explained - root * root;
    fit->rss_error = SUM_ERROR * error_norm * error_norm + 2 * root * fit->error;
}

/* Take a step of refinement, from the sums of the iterate's residuals. */
static void apply_correction(const fastreg_host *host, equations *system, dd_run sums,
                             iterate *fit) {
    int64_t n = system->n;
    double *step = system->work, *rhs = system->work + n;
    double mean_residual = system->fit_intercept ? sums.high[n] / system->weight : 0;
    for (int64_t j = 0; j < n; j++) {
        dd gradient = dd_get(sums, j), coefficient = dd_get(fit->parameters, j);
        if (system->alpha > 0)
            gradient = dd_subtract(gradient, dd_multiply(dd_of(system->alpha), coefficient));
        gradient.high -= system->weight * system->offsets[j] * mean_residual;
        step[j] = rhs[j] = gradient.high / system->scales[j];
    }
    fastreg_cholesky_solve(host, n, system->lower, 1, step);

    double constant = mean_residual, squares = 0, decrease = 0, added_penalty = 0;
    for (int64_t j = 0; j < n; j++) {
        double change = step[j] / system->scales[j];
        squares += step[j] * step[j];
        decrease += step[j] * rhs[j];
        added_penalty += system->alpha * change * (2 * fit->parameters.high[j] + change);
        constant -= system->offsets[j] * change;
        dd_set(fit->parameters, j, dd_add(dd_get(fit->parameters, j), dd_of(change)));
    }
    if (system->fit_intercept)
        dd_set(fit->parameters, n, dd_add(dd_get(fit->parameters, n), dd_of(constant)));

    double before = sums.high[n + 1], contraction = fastreg_contraction(system);
    fit->error = contraction * sqrt(squares);
    fit->rss = before - system->weight * mean_residual * mean_residual - decrease - added_penalty;
    fit->rss_error = contraction * fabs(decrease) + SUM_ERROR * before +
                     2 * root_penalty(system, fit) * fit->error;
}

/* Residuals come from the rows or from extended sums. With neither, there is no refinement. */
typedef struct {
    const fastreg_rows *rows;
    const fastreg_chunk *chunk;
    fastreg_frame scaling;
    double *sums;
    bool polish, used;
} refiner;

/* Write the sums of an iterate's residuals, as fastreg_compensated_residual would from the rows. */
CLONED_FOR_FMA static void residual_of_chunk(const equations *system, const fastreg_chunk *chunk,
                                             const iterate *fit, dd_run sums) {
    int64_t n = system->n, size = (n + 1 + system->p) * (n + 2);
    dd constant = dd_get(fit->parameters, n);
    if (!system->fit_intercept) { /* The parameters are for no shift, but the chunk has one. */
        constant = dd_of(-chunk->shift[fit->column]);
        for (int64_t j = 0; j < n; j++)
            constant =
                dd_add(constant, dd_multiply(dd_get(fit->parameters, j), dd_of(chunk->shift[j])));
    }
    dd_run gram = run_of(chunk->gram, size, 0), xy = run_from(gram, fit->column * (n + 2));
    for (int64_t j = 0; j <= n; j++) dd_set(sums, j, dd_get(xy, j));
    for (int64_t i = 0; i <= n; i++) {
        dd factor = dd_negate(i < n ? dd_get(fit->parameters, i) : constant);
        for (int64_t j = 0; j <= n; j++) {
            dd entry = dd_get(gram, j < i ? i * (n + 2) + j : j * (n + 2) + i);
            dd_set(sums, j, normalised(loose_sum(dd_get(sums, j), loose_product(factor, entry))));
        }
    }
    dd rss = dd_get(xy, n + 1);
    for (int64_t j = 0; j <= n; j++) {
        dd both = dd_add(dd_get(xy, j), dd_get(sums, j));
        rss = dd_subtract(rss, dd_multiply(j < n ? dd_get(fit->parameters, j) : constant, both));
    }
    dd_set(sums, n + 1, rss);
    for (int64_t j = 0; j < n && !system->fit_intercept; j++)
        dd_set(sums, j,
               dd_add(dd_get(sums, j), dd_multiply(dd_get(sums, n), dd_of(chunk->shift[j]))));
}

static fastreg_status refine(const fastreg_host *host, equations *system, refiner *pass,
                             iterate *fit) {
    if (!pass->polish && meets_tolerance(system, fit, COEFFICIENT_TOLERANCE)) return FASTREG_OK;
    if (!pass->rows && !pass->chunk) return FASTREG_HARD;
    double tolerance = pass->polish ? POLISH_TOLERANCE : COEFFICIENT_TOLERANCE;
    /* No step removes a chunk's own errors, which are to float64's as their units are. */
    iterate best = *fit;
    best.error *= pass->chunk ? EXTENDED_UNIT / PLAIN_UNIT : 0;
    best.rss_error *= pass->chunk ? EXTENDED_UNIT / PLAIN_UNIT : 0;
    int64_t target = fit->column - system->n - 1;
    dd_run sums = run_of(pass->sums, system->n + 2, 0);
    pass->used = true;
    for (int step = 0; step < MAX_STEPS; step++) {
        fastreg_status status = FASTREG_OK;
        if (pass->chunk) residual_of_chunk(system, pass->chunk, fit, sums);
        else
            status = fastreg_compensated_residual(host, pass->rows, &pass->scaling,
                                                  fit->parameters.high, &target, 1, pass->sums);
        if (status != FASTREG_OK) return status;
        apply_correction(host, system, sums, fit);
        if (pass->chunk) fit->error += best.error, fit->rss_error += best.rss_error;
        if (meets_tolerance(system, fit, tolerance)) return FASTREG_OK;
        best.rss = fit->rss;
        if (pass->chunk && !meets_tolerance(system, &best, tolerance)) break;
    }
    return FASTREG_HARD;
}

/* Zero the rounding errors that double-double steps leave in place of an exact zero. */
static void zero_negligible(const equations *system, iterate *fit) {
    double norm = system->norms[fit->column];
    double error = fit->error + EXTENDED_SUM_ERROR * norm * system->inverse_norm;
    for (int64_t j = 0; j < system->n; j++)
        if (fabs(fit->parameters.high[j]) * system->scales[j] < fmin(error, ZERO_THRESHOLD * norm))
            dd_set(fit->parameters, j, dd_of(0));
    if (fit->rss <= fmin(fit->rss_error + error * error, ZERO_SQUARE_THRESHOLD * norm * norm))
        fit->rss = 0;
}

/* Write a column of the table. The intercept cancels, so it is rounded last. The target's shift
 * is no longer needed, so the low word of the level replaces it. */
CLONED_FOR_FMA static void write_solution(const equations *system, const iterate *fit,
                                          double *shift, double *column) {
    int64_t n = system->n, p = system->p;
    dd intercept = dd_add(dd_get(fit->parameters, n), dd_of(shift[fit->column]));
    column[(n + FASTREG_LEVEL) * p] = intercept.high;
    double terms = fabs(intercept.high) + system->norms[fit->column] / sqrt(system->weight);
    shift[fit->column] = fabs(intercept.low) < ZERO_THRESHOLD * terms ? 0 : intercept.low;
    for (int64_t j = 0; j < n; j++) {
        dd coefficient = dd_get(fit->parameters, j);
        column[j * p] = coefficient.high;
        intercept = dd_subtract(intercept, dd_multiply(dd_of(shift[j]), coefficient));
        terms += fabs(shift[j] * coefficient.high);
    }
    double rss = fit->rss > 0 ? fit->rss : 0;
    if (fabs(intercept.high) < ZERO_THRESHOLD * terms) intercept.high = 0;
    column[(n + FASTREG_INTERCEPT) * p] = intercept.high;
    column[(n + FASTREG_RSS) * p] = rss;
    column[(n + FASTREG_R2) * p] = 1 - rss / fastreg_centred_square(system, fit->column);
}

/* The end of the run of targets from `first` on that share an alpha, and so a factor. */
static int64_t end_of_run(const fastreg_options *options, int64_t first, int64_t p) {
    int64_t stop = first + 1, step = options->alpha_step;
    while (stop < p && options->alpha[stop * step] == options->alpha[first * step]) stop++;
    return stop;
}

static fastreg_report solve(const fastreg_host *host, int64_t n, int64_t p, const double *gram,
                            int64_t pitch, const double *error_scale, refiner pass,
                            const fastreg_options *options, double *shift, double *table) {
    int64_t width = n + 1 + p;
    if (!fastreg_fits_host(host, width)) return (fastreg_report){.status = FASTREG_TOO_LARGE};
    int64_t own = n * p + width + 2 * (n + 1) + 2 * (n + 2);
    double *rhs = malloc(sizeof(double) * (size_t)(own + fastreg_equations_size(n, p)));
    if (!rhs) return (fastreg_report){.status = FASTREG_NO_MEMORY};
    double *ones = rhs + n * p, *parameters = ones + width;

    fastreg_report report = {.status = FASTREG_HARD};
    equations system = {n, p, pitch, gram, error_scale, .fit_intercept = options->fit_intercept};
    if (n > 0 && fastreg_set_up(&system, shift, rhs + own))
        report.status = fastreg_factor(host, &system, 0.0);
    if (report.status == FASTREG_OK &&
        !fastreg_is_surely_full_rank(&system, options->rank_tolerance))
        report.status = FASTREG_HARD;

    for (int64_t column = 0; column < width; column++) {
        ones[column] = 1;
        if (!options->fit_intercept) shift[column] = 0;
    }
    pass.scaling = (fastreg_frame){shift, ones, 1.0};
    pass.sums = parameters + 2 * (n + 1);

    for (int64_t first = 0, stop; first < p && report.status == FASTREG_OK; first = stop) {
        stop = end_of_run(options, first, p);
        double alpha = options->alpha[first * options->alpha_step];
        if (alpha != system.alpha) report.status = fastreg_factor(host, &system, alpha);
        if (report.status != FASTREG_OK) break;
        report.condition = fmax(report.condition, system.condition);
        for (int64_t target = first; target < stop; target++)
            for (int64_t j = 0; j < n; j++)
                rhs[target * n + j] =
                    fastreg_product(&system, n + 1 + target, j) / system.scales[j];
        fastreg_cholesky_solve(host, n, system.lower, stop - first, rhs + first * n);
        for (int64_t target = first; target < stop && report.status == FASTREG_OK; target++) {
            iterate fit = {n + 1 + target, .parameters = run_of(parameters, n + 1, 0)};
            first_iterate(&system, rhs + target * n, &fit);
            report.status = refine(host, &system, &pass, &fit);
            if (alpha == 0) zero_negligible(&system, &fit);
            write_solution(&system, &fit, shift, table + target);
        }
    }
    report.refined = pass.used;
    free(rhs);
    return report;
}

fastreg_report fastreg_solve(const fastreg_host *host, int64_t n, int64_t p, const double *gram,
                             int64_t pitch, const double *error_scale, const fastreg_rows *rows,
                             const fastreg_options *options, double *shift, double *table) {
    refiner pass = {.rows = options->may_refine ? rows : NULL};
    pass.polish = pass.rows && rows->count * (n + 1) * p <= POLISHED_CELLS;
    return solve(host, n, p, gram, pitch, error_scale, pass, options, shift, table);
}

fastreg_report fastreg_solve_extended(const fastreg_host *host, int64_t n, int64_t p,
                                      const fastreg_chunk *sums, const fastreg_options *options,
                                      double *origin, double *table) {
    memcpy(origin, sums->shift, sizeof(double) * (size_t)(n + 1 + p));
    refiner pass = {.chunk = sums, .polish = true};
    return solve(host, n, p, sums->gram, n + 2, sums->error_scale, pass, options, origin, table);
}

fastreg_report fastreg_fit_and_keep(const fastreg_host *host, const fastreg_rows *rows,
                                    const fastreg_options *options, double *shift, double *table,
                                    double *kept) {
    int64_t n = rows->x.columns, width = width_of(rows), counted = 0;
    if (!fastreg_fits_host(host, width + 1)) return (fastreg_report){.status = FASTREG_TOO_LARGE};
    double *ones = malloc(sizeof(double) * (size_t)(width * (kept ? 1 : n + 3)));
    if (!ones) return (fastreg_report){.status = FASTREG_NO_MEMORY};
    double *gram = kept ? kept : ones + width;
    for (int64_t column = 0; column < width; column++) ones[column] = 1;

    fastreg_choose_shift(rows, shift);
    if (kept) memcpy(kept + width * (n + 2), shift, sizeof(double) * (size_t)width);
    fastreg_frame scaling = {shift, ones, 1.0};
    fastreg_report report = {.status = fastreg_moments(host, rows, &scaling, gram, &counted)};
    if (report.status == FASTREG_OK)
        report = fastreg_solve(host, n, rows->y.columns, gram, n + 2, NULL, rows, options, shift,
                               table);
    report.counted = counted;
    free(ones);
    return report;
}

fastreg_report fastreg_fit(const fastreg_host *host, const fastreg_rows *rows,
                           const fastreg_options *options, double *origin, double *table) {
    return fastreg_fit_and_keep(host, rows, options, origin, table, NULL);
}
