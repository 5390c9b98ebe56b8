/* Solves with a Cholesky factor, its condition, and a small factor with pivots. Only many
 * right-hand sides need the BLAS. */
#include <math.h>

#include "dot.h"
#include "host.h"
#include "tolerances.h"
#include "tuning.h"

enum { MOST_ESTIMATES = 5 };

CLONED_FOR_FMA static void substitute(int64_t n, const double *lower, double *x) {
    for (int64_t i = 0; i < n; i++) x[i] = (x[i] - dot(i, lower + i * n, x)) / lower[i * n + i];
    for (int64_t i = n - 1; i >= 0; i--) {
        x[i] /= lower[i * n + i];
        axpy(i, -x[i], lower + i * n, x);
    }
}

void fastreg_cholesky_solve(const fastreg_host *host, int64_t n, double *lower, int64_t count,
                            double *rhs) {
    if (host->dtrsm && count > 1 && (double)n * (double)n * (double)count > UNBLOCKED_SOLVE_WORK) {
        fastreg_solve_triangle(host, false, n, (view){lower, n, true}, count, (view){rhs, n, true});
        fastreg_solve_triangle(host, true, n, (view){lower, n, true}, count, (view){rhs, n, true});
    } else {
        for (int64_t k = 0; k < count; k++) substitute(n, lower, rhs + k * n);
    }
}

/* Multiply x by the inverse, and return the 1-norm of the product. An overflow gives infinity. */
static double apply_inverse(int64_t n, const double *lower, double *x) {
    substitute(n, lower, x);
    double norm = 0;
    for (int64_t i = 0; i < n; i++) norm += fabs(x[i]);
    return isnan(norm) ? INFINITY : norm;
}

static double norm_of_column(int64_t n, const double *lower, int64_t column, double *x) {
    for (int64_t i = 0; i < n; i++) x[i] = i == column;
    return apply_inverse(n, lower, x);
}

static int64_t largest_at(int64_t n, const double *x) {
    int64_t at = 0;
    for (int64_t i = 1; i < n; i++)
        if (fabs(x[i]) > fabs(x[at])) at = i;
    return at;
}

/* Hager's method with Higham's safeguards, as in LAPACK. It climbs from column to column. */
double fastreg_inverse_norm(int64_t n, const double *lower, double *x) {
    if (n == 0) return 1;
    for (int64_t i = 0; i < n; i++) x[i] = 1 / (double)n;
    double estimate = apply_inverse(n, lower, x);
    if (n == 1) return estimate;

    int64_t column = -1;
    for (int step = 1; step < MOST_ESTIMATES; step++) {
        for (int64_t i = 0; i < n; i++) x[i] = x[i] > 0 ? 1 : -1;
        apply_inverse(n, lower, x); /* The gradient of the norm. */
        int64_t steepest = largest_at(n, x);
        if (column >= 0 && x[column] == fabs(x[steepest])) break;
        column = steepest;
        double norm = norm_of_column(n, lower, column, x);
        if (norm <= estimate) break;
        estimate = norm;
    }

    /* The climb cannot see the difference of two equal columns, but the later has a small pivot,
     * and the diagonal of the inverse is at least the reciprocals of the pivots. */
    for (int64_t i = column = 0; i < n; i++)
        if (lower[i * n + i] < lower[column * n + column]) column = i;
    double root = lower[column * n + column];
    if (estimate * root * root < 0.5) estimate = norm_of_column(n, lower, column, x);

    /* Alternating signs catch the matrices on which the climb stops early. */
    for (int64_t i = 0; i < n; i++) x[i] = (i % 2 ? -1 : 1) * (1 + (double)i / (double)(n - 1));
    return fmax(estimate, 2 * apply_inverse(n, lower, x) / (3 * (double)n));
}

/* The first column whose remainder exceeds 1 and, times its priority, is the largest. Or -1. */
static int64_t choose_pivot(int64_t n, const double *remaining, const double *priorities) {
    int64_t best = -1;
    double highest = 0;
    for (int64_t j = 0; j < n; j++)
        if (remaining[j] > 1 && remaining[j] * priorities[j] > highest * PIVOT_MARGIN)
            highest = remaining[j] * priorities[j], best = j;
    return best;
}

CLONED_FOR_FMA static int64_t factor_with_pivots(int64_t n, const double *matrix,
                                                 const double *priorities, double *lower,
                                                 double *remaining, int64_t *order) {
    for (int64_t j = 0; j < n; j++) order[j] = j, remaining[j] = matrix[j * n + j];
    for (int64_t rank = 0; rank < n; rank++) {
        int64_t pivot = choose_pivot(n, remaining, priorities), best = rank;
        if (pivot < 0) return rank;
        while (order[best] != pivot) best++;
        order[best] = order[rank], order[rank] = pivot;
        double root = lower[pivot * n + rank] = sqrt(remaining[pivot]);
        remaining[pivot] = 0;
        for (int64_t at = rank + 1; at < n; at++) {
            int64_t j = order[at];
            double product = j > pivot ? matrix[j * n + pivot] : matrix[pivot * n + j];
            double entry = (product - dot(rank, lower + j * n, lower + pivot * n)) / root;
            lower[j * n + rank] = entry;
            remaining[j] = fma(-entry, entry, remaining[j]);
        }
    }
    return n;
}

int64_t fastreg_pivoted_cholesky(int64_t n, const double *matrix, const double *priorities,
                                 double *lower, double *work, int64_t *order) {
    return factor_with_pivots(n, matrix, priorities, lower, work, order);
}
