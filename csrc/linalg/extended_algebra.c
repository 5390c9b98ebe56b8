/* Dense algebra in double-double. */
#include <stdlib.h>

#include "double_double.h"
#include "host.h"
#include "tolerances.h"

fastreg_status fastreg_extended_products(const fastreg_host *host, int64_t m, int64_t n, int64_t k,
                                         const double *a, const double *b, double *out) {
    double unpolled = 0;
    for (int64_t i = 0; i < m; i++) {
        for (int64_t j = 0; j < n; j++)
            dd_set(run_of(out, m * n, i * n), j,
                   fastreg_dot(run_of(a, m * k, i * k), run_of(b, n * k, j * k), k));
        if (fastreg_should_stop(host, &unpolled, (double)(EXTENDED_COST * n * k)))
            return FASTREG_INTERRUPTED;
    }
    return FASTREG_OK;
}

typedef struct {
    int64_t n, rank, *order;
    double *lower;
    const double *noise, *constant_noise;
    dd_run schur; /* The diagonal of the Schur complement. Decided columns have 0. */
    double *combination;
} factorisation;

static dd_run row_of(const factorisation *state, int64_t column) {
    return run_of(state->lower, state->n * state->n, column * state->n);
}

/* The column whose residual is largest relative to its noise, or -1 if none exceeds that. */
static int64_t choose_pivot(const factorisation *state) {
    int64_t best = -1;
    double highest = 1.0;
    for (int64_t column = 0; column < state->n; column++) {
        double noise = state->noise[column], square = state->schur.high[column];
        if (square > 0 && square / (noise * noise) > highest * PIVOT_MARGIN) {
            highest = square / (noise * noise);
            best = column;
        }
    }
    return best;
}

/* The squared noise of the combination of pivots and `column` that is its residual. */
static double combined_noise(const factorisation *state, int64_t column) {
    double *z = state->combination, constant = state->constant_noise[column];
    double squares = state->noise[column] * state->noise[column];
    for (int64_t k = 0; k < state->rank; k++) z[k] = row_of(state, column).high[k];
    for (int64_t k = state->rank - 1; k >= 0; k--) {
        int64_t pivot = state->order[k];
        const double *row = row_of(state, pivot).high;
        double entry = z[k] / row[k], noise = entry * state->noise[pivot];
        for (int64_t earlier = 0; earlier < k; earlier++) z[earlier] -= entry * row[earlier];
        squares += noise * noise;
        constant -= entry * state->constant_noise[pivot];
    }
    return squares + constant * constant;
}

CLONED_FOR_FMA static void eliminate(factorisation *state, dd_run products, int64_t pivot,
                                     dd root) {
    dd_set(row_of(state, pivot), state->rank, root);
    for (int64_t column = 0; column < state->n; column++) {
        if (!(state->schur.high[column] > 0)) continue;
        dd explained = fastreg_dot(row_of(state, column), row_of(state, pivot), state->rank);
        dd entry = dd_divide(dd_subtract(dd_get(products, column), explained), root);
        dd_set(row_of(state, column), state->rank, entry);
        dd_set(state->schur, column,
               dd_subtract(dd_get(state->schur, column), dd_multiply(entry, entry)));
    }
    state->order[state->rank++] = pivot;
}

fastreg_status fastreg_extended_cholesky(const fastreg_host *host, int64_t n, const double *matrix,
                                         const double *noise, const double *constant_noise,
                                         double *lower, int64_t *order, int64_t *rank) {
    double *work = malloc(sizeof(double) * (size_t)(3 * n + 1));
    if (!work) return FASTREG_NO_MEMORY;
    factorisation state = {n, 0, order, lower, noise, constant_noise,
                           run_of(work, n, 0), work + 2 * n};
    for (int64_t column = 0; column < n; column++)
        dd_set(state.schur, column, dd_get(run_of(matrix, n * n, column * n), column));

    bool stopped = false;
    double unpolled = 0;
    for (int64_t column; !stopped && (column = choose_pivot(&state)) >= 0;) {
        dd square = dd_get(state.schur, column);
        dd_set(state.schur, column, dd_of(0));
        if (square.high > combined_noise(&state, column))
            eliminate(&state, run_of(matrix, n * n, column * n), column, dd_sqrt(square));
        stopped = fastreg_should_stop(host, &unpolled, (double)(EXTENDED_COST * n * state.rank));
    }
    *rank = state.rank;
    free(work);
    return stopped ? FASTREG_INTERRUPTED : FASTREG_OK;
}

CLONED_FOR_FMA static void solve_one(int64_t n, const double *lower, dd_run rhs) {
    for (int64_t k = 0; k < n; k++) {
        dd_run row = run_of(lower, n * n, k * n);
        dd rest = dd_subtract(dd_get(rhs, k), fastreg_dot(row, rhs, k));
        dd_set(rhs, k, dd_divide(rest, dd_get(row, k)));
    }
    for (int64_t k = n - 1; k >= 0; k--) {
        dd_run row = run_of(lower, n * n, k * n);
        dd_set(rhs, k, dd_divide(dd_get(rhs, k), dd_get(row, k)));
        fastreg_add_multiple(rhs, dd_negate(dd_get(rhs, k)), row, k);
    }
}

fastreg_status fastreg_extended_solve(const fastreg_host *host, int64_t n, const double *lower,
                                      int64_t count, double *rhs) {
    double unpolled = 0;
    for (int64_t k = 0; k < count; k++) {
        solve_one(n, lower, run_of(rhs, count * n, k * n));
        if (fastreg_should_stop(host, &unpolled, (double)(EXTENDED_COST * n * n)))
            return FASTREG_INTERRUPTED;
    }
    return FASTREG_OK;
}
