/* The passes in double-double. Each block's products go to totals of three words. */
#include <string.h>

#include "blocks.h"

typedef struct {
    block packed;
    dd_run sums, weighted, residual;
    double *thirds;
    int64_t size;
} pass;

static bool start_pass(const fastreg_rows *rows, double *sums, int64_t size, pass *state) {
    if (!fastreg_new_block(rows, true, 4, size, &state->packed)) return false;
    int64_t height = state->packed.capacity;
    memset(sums, 0, 2 * sizeof(double) * (size_t)size);
    state->size = size;
    state->sums = run_of(sums, size, 0);
    state->weighted = run_of(state->packed.scratch, height, 0);
    state->residual = run_of(state->packed.scratch + 2 * height, height, 0);
    state->thirds = state->packed.scratch + 4 * height;
    return true;
}

static fastreg_status end_pass(pass *state, bool stopped) {
    dd_run sums = state->sums;
    for (int64_t at = 0; at < state->size; at++)
        dd_set(sums, at, two_sum(sums.high[at], sums.low[at] + state->thirds[at]));
    fastreg_free_block(&state->packed);
    return stopped ? FASTREG_INTERRUPTED : FASTREG_OK;
}

/* Add the products of a column with the first `count` columns of [design, itself] to a row. */
CLONED_FOR_FMA static void add_row_of_sums(const fastreg_rows *rows, pass *state, dd_run column,
                                           int64_t count, int64_t row_of_sums) {
    const block *packed = &state->packed;
    int64_t design = design_of(rows);
    dd_run factor = rows->weights.columns > 0 ? state->weighted : column;
    for (int64_t row = 0; rows->weights.columns > 0 && row < packed->rows; row++)
        dd_set(factor, row, loose_product(dd_of(packed->weights[row]), dd_get(column, row)));
    for (int64_t other = 0; other < count; other++) {
        int64_t at = row_of_sums * (design + 1) + other;
        dd term = fastreg_dot(factor, other < design ? exact_column(packed, other) : column,
                              packed->rows);
        dd total = add_to_three_words(dd_get(state->sums, at), state->thirds + at, term);
        dd_set(state->sums, at, total);
    }
}

fastreg_status fastreg_extended_moments(const fastreg_host *host, const fastreg_rows *rows,
                                        const fastreg_frame *scaling, double *gram,
                                        int64_t *counted) {
    int64_t design = design_of(rows), width = width_of(rows);
    pass state;
    if (!start_pass(rows, gram, width * (design + 1), &state)) return FASTREG_NO_MEMORY;
    bool stopped = false;
    double unpolled = 0;
    for (int64_t first = 0; first < rows->count && !stopped; first += state.packed.capacity) {
        fastreg_pack(rows, scaling, first, &state.packed);
        for (int64_t column = 0; column < width && !stopped; column++) {
            int64_t count = (column < design ? column : design) + 1;
            add_row_of_sums(rows, &state, exact_column(&state.packed, column), count, column);
            stopped = fastreg_should_stop(host, &unpolled,
                                          (double)(EXTENDED_COST * count * state.packed.rows));
        }
    }
    *counted = state.packed.counted;
    return end_pass(&state, stopped);
}

static void form_residual(pass *state, int64_t design, int64_t target, dd_run parameters) {
    const block *packed = &state->packed;
    for (int64_t row = 0; row < packed->rows; row++)
        dd_set(state->residual, row,
               target < 0 ? dd_of(0) : dd_get(exact_column(packed, design + target), row));
    for (int64_t column = 0; column < design; column++)
        fastreg_add_multiple(state->residual, dd_negate(dd_get(parameters, column)),
                             exact_column(packed, column), packed->rows);
}

fastreg_status fastreg_compensated_residual(const fastreg_host *host, const fastreg_rows *rows,
                                            const fastreg_frame *scaling, const double *parameters,
                                            const int64_t *targets, int64_t count, double *sums) {
    int64_t design = design_of(rows);
    pass state;
    if (!start_pass(rows, sums, count * (design + 1), &state)) return FASTREG_NO_MEMORY;
    bool stopped = false;
    double unpolled = 0;
    for (int64_t first = 0; first < rows->count && !stopped; first += state.packed.capacity) {
        fastreg_pack(rows, scaling, first, &state.packed);
        for (int64_t k = 0; k < count && !stopped; k++) {
            dd_run own = run_of(parameters, count * design, k * design);
            form_residual(&state, design, targets[k], own);
            add_row_of_sums(rows, &state, state.residual, design + 1, k);
            stopped = fastreg_should_stop(host, &unpolled,
                                          (double)(2 * EXTENDED_COST * design * state.packed.rows));
        }
    }
    return end_pass(&state, stopped);
}
