#include "equations.h"

#include <math.h>

static double larger(double a, double b) { return a > b ? a : b; }

static double shifted_product(const equations *system, int64_t column, int64_t other) {
    return system->gram[column * system->pitch + (other > system->n ? system->n + 1 : other)];
}

static double centred_product(const equations *system, int64_t column, int64_t other) {
    return shifted_product(system, column, other) -
           system->weight * system->offsets[column] * system->offsets[other];
}

double fastreg_centred_square(const equations *system, int64_t column) {
    return centred_product(system, column, column);
}

double fastreg_product(const equations *system, int64_t column, int64_t feature) {
    double centred = centred_product(system, column, feature);
    if (system->fit_intercept) return centred;
    return centred + system->weight * system->means[column] * system->means[feature];
}

int64_t fastreg_equations_size(int64_t n, int64_t p) { return 4 * (n + 1 + p) + n * (n + 3); }

bool fastreg_set_up(equations *system, const double *shift, double *memory) {
    int64_t n = system->n, width = n + 1 + system->p;
    system->offsets = memory;
    system->means = memory + width;
    system->norms = memory + 2 * width;
    system->error_norms = memory + 3 * width;
    system->scales = memory + 4 * width;
    system->work = system->scales + n;
    system->lower = system->work + 2 * n;

    system->weight = shifted_product(system, n, n);
    if (!in_range(system->weight)) return false;
    for (int64_t column = 0; column < width; column++) {
        if (column == n) continue;
        double sum = column < n ? shifted_product(system, n, column)
                                : shifted_product(system, column, n);
        system->offsets[column] = sum / system->weight;
        system->means[column] = shift[column] + system->offsets[column];
        double square = fastreg_product(system, column, column);
        double error_square = larger(shifted_product(system, column, column), square);
        if (system->error_scale) error_square = larger(error_square, system->error_scale[column]);
        if (!in_range(square) || !in_range(error_square)) return false;
        /* R^2 is centred even without an intercept, so its denominator must not vanish. */
        if (column > n && shifted_product(system, column, column) >=
                              MAX_CANCELLATION * fastreg_centred_square(system, column))
            return false;
        system->norms[column] = sqrt(square);
        system->error_norms[column] = sqrt(error_square);
    }
    return true;
}

double fastreg_contraction(const equations *system) {
    return SUM_ERROR * system->inverse_norm * system->amplification * system->amplification;
}

fastreg_status fastreg_factor(const fastreg_host *host, equations *system, double alpha) {
    int64_t n = system->n;
    if (alpha > SAFE_SQUARE) return FASTREG_HARD;
    double *reciprocals = system->work, *column_sums = system->work + n, norm = 1;
    system->alpha = alpha;
    system->amplification = 1;
    for (int64_t i = 0; i < n; i++) {
        system->scales[i] = sqrt(fastreg_product(system, i, i) + alpha);
        reciprocals[i] = 1 / system->scales[i];
        system->amplification =
            larger(system->amplification, system->error_norms[i] * reciprocals[i]);
        column_sums[i] = system->lower[i * n + i] = 1;
        for (int64_t j = 0; j < i; j++) {
            double entry = fastreg_product(system, i, j) * reciprocals[i] * reciprocals[j];
            system->lower[i * n + j] = entry;
            column_sums[i] += fabs(entry);
            column_sums[j] += fabs(entry);
        }
    }
    for (int64_t i = 0; i < n; i++) norm = larger(norm, column_sums[i]);

    fastreg_status status = fastreg_cholesky(host, n, system->lower);
    if (status != FASTREG_OK) return status;
    system->inverse_norm = fastreg_inverse_norm(n, system->lower, system->work);
    system->condition = sqrt(norm * system->inverse_norm);
    return fastreg_contraction(system) < MAX_CONTRACTION ? FASTREG_OK : FASTREG_HARD;
}

bool fastreg_is_surely_full_rank(const equations *system, double tolerance) {
    double uncentred = 1; /* Bounds a unit combination's squared norm, with its constant term. */
    for (int64_t j = 0; system->fit_intercept && j < system->n; j++) {
        double ratio = system->means[j] / system->norms[j];
        uncentred += 2 * system->weight * ratio * ratio;
    }
    return 4 * tolerance * tolerance * uncentred * system->inverse_norm < 1;
}
