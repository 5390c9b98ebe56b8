/* Dense algebra in double-double. */
#include <stdlib.h>

#include "double_double.h"
#include "host.h"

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
    dd_run remainders; /* The squared norms that the pivots so far leave. Decided columns have 0. */
    double *combination;
} factoring;

static dd_run row_of(const factoring *state, int64_t column) {
    return run_of(state->lower, state->n * state->n, column * state->n);
}

/* The column whose remainder stands highest above its own noise, or -1 if none does. */
static int64_t best_candidate(const factoring *state) {
    int64_t best = -1;
    double highest = 1.0;
    for (int64_t column = 0; column < state->n; column++) {
        double noise = state->noise[column], remainder = state->remainders.high[column];
        if (remainder > 0 && remainder / (noise * noise) > highest) {
            highest = remainder / (noise * noise);
            best = column;
        }
    }
    return best;
}

/* The squared noise of the combination of pivots and `column` that leaves its remainder. */
static double combined_noise(const factoring *state, int64_t column) {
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

CLONED_FOR_FMA static void eliminate(factoring *state, dd_run products, int64_t pivot, dd root) {
    dd_set(row_of(state, pivot), state->rank, root);
    for (int64_t column = 0; column < state->n; column++) {
        if (!(state->remainders.high[column] > 0)) continue;
        dd explained = fastreg_dot(row_of(state, column), row_of(state, pivot), state->rank);
        dd entry = dd_divide(dd_subtract(dd_get(products, column), explained), root);
        dd_set(row_of(state, column), state->rank, entry);
        dd_set(state->remainders, column,
               dd_subtract(dd_get(state->remainders, column), dd_multiply(entry, entry)));
    }
    state->order[state->rank++] = pivot;
}

fastreg_status fastreg_extended_cholesky(const fastreg_host *host, int64_t n, const double *matrix,
                                         const double *noise, const double *constant_noise,
                                         double *lower, int64_t *order, int64_t *rank) {
    double *work = malloc(sizeof(double) * (size_t)(3 * n + 1));
    if (!work) return FASTREG_NO_MEMORY;
    factoring state = {n, 0, order, lower, noise, constant_noise, run_of(work, n, 0), work + 2 * n};
    for (int64_t column = 0; column < n; column++)
        dd_set(state.remainders, column, dd_get(run_of(matrix, n * n, column * n), column));

    bool stopped = false;
    double unpolled = 0;
    for (int64_t column; !stopped && (column = best_candidate(&state)) >= 0;) {
        dd remainder = dd_get(state.remainders, column);
        dd_set(state.remainders, column, dd_of(0));
        if (remainder.high > combined_noise(&state, column))
            eliminate(&state, run_of(matrix, n * n, column * n), column, dd_sqrt(remainder));
        stopped = fastreg_should_stop(host, &unpolled, (double)(EXTENDED_COST * n * state.rank));
    }
    *rank = state.rank;
    free(work);
    return stopped ? FASTREG_INTERRUPTED : FASTREG_OK;
}

CLONED_FOR_FMA static void solve_one(int64_t n, const double *lower, dd_run side) {
    for (int64_t k = 0; k < n; k++) {
        dd_run row = run_of(lower, n * n, k * n);
        dd rest = dd_subtract(dd_get(side, k), fastreg_dot(row, side, k));
        dd_set(side, k, dd_divide(rest, dd_get(row, k)));
    }
    for (int64_t k = n - 1; k >= 0; k--) {
        dd_run row = run_of(lower, n * n, k * n);
        dd_set(side, k, dd_divide(dd_get(side, k), dd_get(row, k)));
        fastreg_add_multiple(side, dd_negate(dd_get(side, k)), row, k);
    }
}

fastreg_status fastreg_extended_solve(const fastreg_host *host, int64_t n, const double *lower,
                                      int64_t count, double *sides) {
    double unpolled = 0;
    for (int64_t side = 0; side < count; side++) {
        solve_one(n, lower, run_of(sides, count * n, side * n));
        if (fastreg_should_stop(host, &unpolled, (double)(EXTENDED_COST * n * n)))
            return FASTREG_INTERRUPTED;
    }
    return FASTREG_OK;
}
