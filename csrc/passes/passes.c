/* The passes in plain doubles. The BLAS adds blocks to carries, which are folded into totals. */
#include <string.h>

#include "blocks.h"
#include "tiles.h"

static bool fold_is_due(const fastreg_rows *rows, const block *packed, int64_t first) {
    return (first / packed->capacity + 1) % BLOCKS_PER_FOLD == 0 ||
           first + packed->rows == rows->count;
}

/* With the root of its weight in each row, one block serves as both factors. */
CLONED_FOR_FMA static void apply_root_weights(block *packed, int64_t width) {
    const view cells = packed->cells;
    const int64_t rows = packed->rows;
    double *restrict roots = packed->weights;
    for (int64_t row = 0; row < rows; row++) roots[row] = sqrt(roots[row]);
    for (int64_t line = 0; line < (cells.by_rows ? rows : width); line++) {
        double *restrict own = cells.cells + line * cells.pitch;
        for (int64_t at = 0; cells.by_rows && at < width; at++) own[at] *= roots[line];
        for (int64_t at = 0; !cells.by_rows && at < rows; at++) own[at] *= roots[at];
    }
}

static void add_moments(const fastreg_host *host, const fastreg_rows *rows, const block *packed,
                        view carries) {
    int64_t design = design_of(rows), width = width_of(rows), triangle = triangle_of(rows);
    if (triangle <= NARROW_ORDER)
        fastreg_add_narrow_gram(triangle, packed->rows, packed->cells, carries);
    else fastreg_add_gram(host, triangle, packed->rows, 1.0, packed->cells, carries);
    if (triangle == width) return;
    fastreg_multiply(host, width - triangle, design, packed->rows,
                     transposed(view_from(packed->cells, 0, triangle)), packed->cells, true,
                     view_from(carries, triangle, 0));
    for (int64_t column = triangle; column < width; column++) {
        double squares = 0;
        for (int64_t row = 0; row < packed->rows; row++)
            squares += *cell_at(packed->cells, row, column) * *cell_at(packed->cells, row, column);
        *cell_at(carries, column, design) += squares;
    }
}

fastreg_status fastreg_moments(const fastreg_host *host, const fastreg_rows *rows,
                               const fastreg_frame *scaling, double *gram, int64_t *counted) {
    int64_t width = width_of(rows), pitch = design_of(rows) + 1;
    if (!fastreg_fits_host(host, width + 1)) return FASTREG_TOO_LARGE;
    int64_t size = width * pitch;
    block packed;
    if (!fastreg_new_block(rows, false, 0, size, &packed)) return FASTREG_NO_MEMORY;
    memset(gram, 0, sizeof(double) * (size_t)size);

    bool stopped = false;
    double unpolled = 0;
    for (int64_t first = 0; first < rows->count && !stopped; first += packed.capacity) {
        fastreg_pack(rows, scaling, first, &packed);
        if (rows->weights.columns > 0) apply_root_weights(&packed, width);
        add_moments(host, rows, &packed, (view){packed.scratch, pitch, true});
        if (fold_is_due(rows, &packed, first)) fastreg_fold(gram, packed.scratch, size);
        stopped = fastreg_should_stop(host, &unpolled, (double)(size * packed.rows));
    }
    *counted = packed.counted;
    fastreg_free_block(&packed);
    return stopped ? FASTREG_INTERRUPTED : FASTREG_OK;
}

fastreg_status fastreg_residual(const fastreg_host *host, const fastreg_rows *rows,
                                const fastreg_frame *scaling, const double *parameters,
                                bool gradient, double *sums, double *weight) {
    int64_t design = design_of(rows), targets = rows->y.columns;
    if (!fastreg_fits_host(host, width_of(rows) + 1)) return FASTREG_TOO_LARGE;
    int64_t size = targets * (design + 1);
    block packed;
    if (!fastreg_new_block(rows, false, targets, size, &packed)) return FASTREG_NO_MEMORY;
    memset(sums, 0, sizeof(double) * (size_t)size);
    view carries = {packed.scratch, design + 1, true};
    view residuals = {packed.scratch + size, packed.capacity, false};

    bool stopped = false;
    double unpolled = 0;
    dd total_weight = {0, 0};
    for (int64_t first = 0; first < rows->count && !stopped; first += packed.capacity) {
        fastreg_pack(rows, scaling, first, &packed);
        fastreg_multiply(host, packed.rows, targets, design, packed.cells,
                         (view){(double *)parameters, targets, true}, false, residuals);
        for (int64_t target = 0; target < targets; target++) {
            double squares = 0, *fitted = cell_at(residuals, 0, target);
            for (int64_t row = 0; row < packed.rows; row++) {
                double residual = *cell_at(packed.cells, row, design + target) - fitted[row];
                fitted[row] = residual * packed.weights[row];
                squares += residual * fitted[row];
            }
            *cell_at(carries, target, design) += squares;
        }
        if (gradient)
            fastreg_multiply(host, targets, design, packed.rows, transposed(residuals),
                             packed.cells, true, carries);
        for (int64_t row = 0; row < packed.rows; row++)
            total_weight = loose_sum(total_weight, dd_of(packed.weights[row]));
        if (fold_is_due(rows, &packed, first)) fastreg_fold(sums, carries.cells, size);
        stopped = fastreg_should_stop(host, &unpolled, (double)(size * packed.rows));
    }
    *weight = normalised(total_weight).high;
    fastreg_free_block(&packed);
    return stopped ? FASTREG_INTERRUPTED : FASTREG_OK;
}

fastreg_status fastreg_predict(const fastreg_host *host, const fastreg_rows *rows,
                               const fastreg_frame *scaling, const double *parameters,
                               int64_t targets, void *out, bool as_float, bool *all_finite) {
    int64_t design = design_of(rows);
    if (!fastreg_fits_host(host, width_of(rows) + targets)) return FASTREG_TOO_LARGE;
    block packed;
    if (!fastreg_new_block(rows, false, targets, 0, &packed)) return FASTREG_NO_MEMORY;
    double *fitted = packed.scratch;

    bool stopped = false, finite = true;
    double unpolled = 0;
    for (int64_t first = 0; first < rows->count && !stopped; first += packed.capacity) {
        fastreg_pack(rows, scaling, first, &packed);
        fastreg_multiply(host, packed.rows, targets, design, packed.cells,
                         (view){(double *)parameters, targets, true}, false,
                         (view){fitted, targets, true});
        for (int64_t at = 0; at < packed.rows * targets; at++) {
            if (as_float) ((float *)out)[first * targets + at] = (float)fitted[at];
            else ((double *)out)[first * targets + at] = fitted[at];
            finite &= isfinite(fitted[at]) != 0;
        }
        stopped = fastreg_should_stop(host, &unpolled, (double)(design * targets * packed.rows));
    }
    *all_finite = finite;
    fastreg_free_block(&packed);
    return stopped ? FASTREG_INTERRUPTED : FASTREG_OK;
}
