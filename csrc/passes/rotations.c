/* Least squares by Gentleman's square-root-free Givens rotations, in double-double. */
#include <stdlib.h>

#include "blocks.h"

/* The factor is diag(sqrt(diagonal)) times a unit upper triangle, with the targets to its right. */
typedef struct {
    int64_t count, width;
    dd *diagonal, *upper, *minima;
} triangle;

CLONED_FOR_FMA static void include_row(triangle *factor, dd weight, dd *row) {
    for (int64_t i = 0; i < factor->count && weight.high != 0; i++) {
        dd weighted = dd_multiply(weight, row[i]), *upper = factor->upper + i * factor->width;
        dd updated = dd_add(factor->diagonal[i], dd_multiply(weighted, row[i]));
        if (row[i].high == 0 || updated.high == 0) continue;
        dd c_bar = dd_divide(factor->diagonal[i], updated), s_bar = dd_divide(weighted, updated);
        factor->diagonal[i] = updated;
        weight = dd_multiply(weight, c_bar);
        for (int64_t k = i + 1; k < factor->width; k++) {
            dd cell = row[k];
            row[k] = dd_subtract(cell, dd_multiply(row[i], upper[k]));
            upper[k] = dd_add(dd_multiply(c_bar, upper[k]), dd_multiply(s_bar, cell));
        }
    }
    for (int64_t k = factor->count; k < factor->width; k++) {
        dd *minimum = factor->minima + k - factor->count;
        *minimum = dd_add(*minimum, dd_multiply(dd_multiply(weight, row[k]), row[k]));
    }
}

static void back_substitute(const triangle *factor, int64_t target, dd_run parameters) {
    for (int64_t i = factor->count - 1; i >= 0; i--) {
        const dd *upper = factor->upper + i * factor->width;
        dd value = upper[factor->count + target];
        for (int64_t k = i + 1; k < factor->count; k++)
            value = dd_subtract(value, dd_multiply(upper[k], dd_get(parameters, k)));
        dd_set(parameters, i, value);
    }
}

fastreg_status fastreg_rotate(const fastreg_host *host, const fastreg_rows *rows,
                              const fastreg_frame *scaling, const int64_t *columns, int64_t count,
                              const double *penalties, double *parameters, double *minima) {
    int64_t targets = rows->y.columns, width = count + targets;
    block packed;
    dd *work = calloc((size_t)((count + 2) * width + 1), sizeof(dd));
    if (!work || !fastreg_new_block(rows, true, 0, 0, &packed)) {
        free(work);
        return FASTREG_NO_MEMORY;
    }
    dd *row = work + width;
    triangle factor = {count, width, work, work + 2 * width, work + count};
    for (int64_t i = 0; i < count; i++) factor.diagonal[i] = dd_of(penalties[i]);

    bool stopped = false;
    double unpolled = 0;
    for (int64_t first = 0; first < rows->count && !stopped; first += packed.capacity) {
        fastreg_pack(rows, scaling, first, &packed);
        for (int64_t at = 0; at < packed.rows && !stopped; at++) {
            for (int64_t k = 0; k < width; k++) {
                int64_t column = k < count ? columns[k] : design_of(rows) + k - count;
                row[k] = dd_get(exact_column(&packed, column), at);
            }
            include_row(&factor, dd_of(packed.weights[at]), row);
            stopped = fastreg_should_stop(host, &unpolled,
                                          (double)(4 * EXTENDED_COST * count * width));
        }
    }
    for (int64_t target = 0; target < targets; target++) {
        back_substitute(&factor, target, run_of(parameters, targets * count, target * count));
        dd_set(run_of(minima, targets, 0), target, factor.minima[target]);
    }
    fastreg_free_block(&packed);
    free(work);
    return stopped ? FASTREG_INTERRUPTED : FASTREG_OK;
}
