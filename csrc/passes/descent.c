/* Minibatch descent, a row at a time. */
#include "blocks.h"

void fastreg_take_step(int64_t size, const double *rule, double *state) {
    const double *gain = rule, *decay = rule + size, *drift = rule + 2 * size;
    double *parameters = state, *pending = state + size, *visited = state + 2 * size;
    for (int64_t at = 0; at < size; at++) {
        parameters[at] += gain[at] * pending[at] - (decay[at] * parameters[at] + drift[at]);
        visited[at] += parameters[at];
        pending[at] = 0;
    }
}

fastreg_status fastreg_descend(const fastreg_rows *rows, const fastreg_frame *scaling,
                               int64_t count, const int64_t *order, const bool *ends_batch,
                               const double *rule, double *state) {
    int64_t design = design_of(rows), targets = rows->y.columns;
    fastreg_rows one_row = *rows;
    one_row.count = 1;
    block packed;
    if (!fastreg_new_block(&one_row, false, 0, 0, &packed)) return FASTREG_NO_MEMORY;
    const double *cells = packed.cells.cells;

    for (int64_t at = 0; at < count; at++) {
        fastreg_pack(rows, scaling, order[at], &packed);
        for (int64_t target = 0; target < targets; target++) {
            double *parameters = state + target * design, *pending = parameters + targets * design;
            double residual = cells[design + target];
            for (int64_t j = 0; j < design; j++) residual -= cells[j] * parameters[j];
            residual *= packed.weights[0];
            for (int64_t j = 0; j < design; j++) pending[j] += residual * cells[j];
        }
        if (ends_batch[at]) fastreg_take_step(targets * design, rule, state);
    }
    fastreg_free_block(&packed);
    return FASTREG_OK;
}

void fastreg_shuffle(int64_t *order, int64_t first, int64_t count, const double *fractions) {
    for (int64_t at = first; at < first + count; at++) {
        int64_t other = (int64_t)(fractions[at - first] * (double)(at + 1)), row = order[at];
        order[at] = order[other];
        order[other] = row;
    }
}
