/* Small fits in double-double, one at a time, for those that miss the tolerance in float64. */
#include <float.h>
#include <string.h>

#include "equations.h"
#include "many.h"

enum { LANES = 1 };
typedef dd number, scalar;
typedef double plain;

#define LANE(values, lane) (values)
#define ENTRY(values, lane) (values)
#define ROUNDED(value) (value).high
#define EXACT(value) dd_of(value)
#define ADD dd_add
#define SUBTRACT dd_subtract
#define MULTIPLY dd_multiply
#define DIVIDE dd_divide
#define FIT_RANGE fastreg_fit_extended

static const bool IS_EXTENDED = true;
static const double ROUNDING = EXTENDED_SUM_ERROR, MIN_PIVOT = EXTENDED_RESOLUTION;

INLINE scalar scalar_sum(scalar a, scalar b) { return dd_add(a, b); }
INLINE scalar scalar_of(dd value) { return value; }
INLINE dd widened(scalar value) { return value; }

/* Write the sums of one more row than `before` has, but for the counts. The two may be one. */
INLINE void add_row(const layout *shape, const strip *staged, int64_t row, const scalar *before,
                    scalar *out) {
    dd_run cells = run_from((dd_run){staged->cells, staged->lows}, row * shape->pitch);
    for (int64_t i = 0; i < shape->width; i++) {
        dd cell = dd_get(cells, i), weighted = dd_multiply(cell, dd_of(staged->weights[row]));
        int64_t start = line_start(shape, i), last = i < shape->n ? i : shape->n;
        for (int64_t j = 0; j <= last; j++)
            out[start + j] = dd_add(before[start + j], loose_product(weighted, dd_get(cells, j)));
        out[shape->squares + i] = dd_add(before[shape->squares + i], loose_product(weighted, cell));
        /* Small cells look large beside a huge shift, so they also count as they were given. */
        double given = dd_add(cell, dd_of(staged->shift[i])).high, size = fabs(cell.high);
        size = given != 0 && fabs(given) < size ? fabs(given) : size;
        double reciprocal = size > 0 ? 1 / (staged->weights[row] * size * size) + DBL_MIN : 0;
        out[shape->magnitudes + i] = dd_of(before[shape->magnitudes + i].high + reciprocal);
    }
}

/* Write the sums of a strip, but for its counts. */
CLONED_FOR_FMA static void sum_strip(const layout *shape, const strip *staged, scalar *out) {
    memset(out, 0, sizeof(scalar) * (size_t)shape->size);
    for (int64_t row = 0; row < staged->rows; row++) add_row(shape, staged, row, out, out);
}

#include "many_solve.h"
#include "many_dependence.h"
#include "many_sums.h"
