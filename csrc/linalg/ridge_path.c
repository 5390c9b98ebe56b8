/* Ridge fits for many alphas, by Cholesky factors that are computed side by side in vector lanes.
 * For a small system that is quicker than any decomposition, and wakes no thread of the BLAS. */
#include <math.h>
#include <stdlib.h>

#include "blocks.h"

enum { LANES = 4 };

typedef struct {
    double of[LANES];
} lanes;

/* Subtract the products of two runs of entries from a value. Two sums hide the latency. */
static inline lanes subtract_dot(lanes value, const lanes *a, const lanes *b, int64_t count) {
    lanes other = {{0}};
    for (int64_t k = 0; k + 1 < count; k += 2)
        for (int lane = 0; lane < LANES; lane++) {
            value.of[lane] -= a[k].of[lane] * b[k].of[lane];
            other.of[lane] -= a[k + 1].of[lane] * b[k + 1].of[lane];
        }
    for (int lane = 0; lane < LANES; lane++) {
        if (count % 2) value.of[lane] -= a[count - 1].of[lane] * b[count - 1].of[lane];
        value.of[lane] += other.of[lane];
    }
    return value;
}

/* Rows are packed one after the other, and the diagonal holds reciprocals. */
static lanes *row_of(lanes *lower, int64_t row) { return lower + row * (row + 1) / 2; }

/* Forward substitution on the first `count` rows of the factor. */
CLONED_FOR_FMA static void forward(lanes *lower, const double *rhs, int64_t count, lanes *out) {
    for (int64_t j = 0; j < count; j++) {
        const lanes *row = row_of(lower, j);
        lanes value;
        for (int lane = 0; lane < LANES; lane++) value.of[lane] = rhs[j];
        value = subtract_dot(value, out, row, j);
        for (int lane = 0; lane < LANES; lane++) out[j].of[lane] = value.of[lane] * row[j].of[lane];
    }
}

CLONED_FOR_FMA static void backward(lanes *lower, int64_t n, lanes *values) {
    for (int64_t j = n - 1; j >= 0; j--) {
        const lanes *row = row_of(lower, j);
        lanes solved;
        for (int lane = 0; lane < LANES; lane++)
            solved.of[lane] = values[j].of[lane] * row[j].of[lane];
        values[j] = solved;
        for (int64_t k = 0; k < j; k++)
            for (int lane = 0; lane < LANES; lane++)
                values[k].of[lane] -= solved.of[lane] * row[k].of[lane];
    }
}

fastreg_status fastreg_ridge_path(int64_t n, int64_t p, const double *xx, const double *xy,
                                  const double *penalties, int64_t count, const double *alphas,
                                  double *out) {
    size_t bytes = sizeof(lanes) * (size_t)(n * (n + 1) / 2 + n + 1);
    char *memory = malloc(bytes);
    if (!memory) return FASTREG_NO_MEMORY;
    lanes *lower = (lanes *)(memory + -(uintptr_t)memory % sizeof(lanes));
    lanes *values = row_of(lower, n);
    for (int64_t first = 0; first < count; first += LANES) {
        for (int64_t i = 0; i < n; i++) {
            lanes *row = row_of(lower, i), pivot;
            forward(lower, xx + i * n, i, row);
            for (int lane = 0; lane < LANES; lane++)
                pivot.of[lane] = xx[i * n + i] + alphas[(first + lane) % count] * penalties[i];
            pivot = subtract_dot(pivot, row, row, i);
            for (int lane = 0; lane < LANES; lane++) row[i].of[lane] = 1 / sqrt(pivot.of[lane]);
        }
        for (int64_t target = 0; target < p; target++) {
            forward(lower, xy + target * n, n, values);
            backward(lower, n, values);
            for (int lane = 0; lane < LANES && first + lane < count; lane++)
                for (int64_t j = 0; j < n; j++)
                    out[(j * count + first + lane) * p + target] = values[j].of[lane];
        }
    }
    free(memory);
    return FASTREG_OK;
}
