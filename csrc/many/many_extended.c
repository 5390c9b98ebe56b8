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
#define INDICATOR(test) ((double)(test))
#define EXACT(value) dd_of(value)
#define ADD dd_add
#define SUBTRACT dd_subtract
#define MULTIPLY dd_multiply
#define DIVIDE dd_divide
#define LESS_PRODUCT(total, a, b) loose_sum(total, dd_negate(loose_product(a, b)))
#define NORMALISED normalised
#define FIT_RANGE fastreg_fit_extended

static const bool IS_EXTENDED = true;
static const double ROUNDING = EXTENDED_SUM_ERROR, MIN_PIVOT = EXTENDED_RESOLUTION;

INLINE scalar scalar_sum(scalar a, scalar b) { return dd_add(a, b); }
INLINE scalar scalar_product(scalar a, scalar b) { return dd_multiply(a, b); }
INLINE scalar scalar_of(dd value) { return value; }
INLINE dd widened(scalar value) { return value; }

/* What a shifted cell adds to the magnitude of its column. Small cells look large beside a huge
 * shift, so they also count as they were given. */
INLINE double magnitude_of(const strip *staged, int64_t row, int64_t column, dd cell) {
    double given = fabs(cell.high + staged->shift[column] + cell.low), size = fabs(cell.high);
    size = given != 0 && given < size ? given : size;
    return size > 0 ? 1 / (staged->weights[row] * size * size) + DBL_MIN : 0;
}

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
        out[shape->magnitudes + i] =
            dd_of(before[shape->magnitudes + i].high + magnitude_of(staged, row, i, cell));
    }
}

/* Write the products of some factors with a tile of columns. */
INLINE void sum_tile(const dd *factors, dd_run tile, int64_t rows, int64_t pitch, dd *out) {
    double highs[TILE] = {0}, lows[TILE] = {0};
    for (int64_t first = 0; first < rows; first += LOOSE_TERMS) {
        double high[TILE] = {0}, low[TILE] = {0};
        for (int64_t row = first; row < smaller(first + LOOSE_TERMS, rows); row++) {
#pragma GCC unroll 1 /* Unrolled, GCC no longer sees a vector in it. */
            for (int lane = 0; lane < TILE; lane++) {
                dd product = loose_product(factors[row], dd_get(tile, row * pitch + lane));
                dd_set((dd_run){high, low}, lane, loose_sum((dd){high[lane], low[lane]}, product));
            }
        }
#pragma GCC unroll 1
        for (int lane = 0; lane < TILE; lane++)
            dd_set((dd_run){highs, lows}, lane,
                   dd_add((dd){highs[lane], lows[lane]}, (dd){high[lane], low[lane]}));
    }
    for (int lane = 0; lane < TILE; lane++) out[lane] = (dd){highs[lane], lows[lane]};
}

/* Write the sums of a strip, but for its counts. */
CLONED_FOR_FMA static void sum_strip(const layout *shape, const strip *staged, scalar *out) {
    dd_run cells = {staged->cells, staged->lows};
    int64_t rows = staged->rows, pitch = shape->pitch;
    memset(out, 0, sizeof(scalar) * (size_t)shape->size);
    for (int64_t i = 0; i < shape->width; i++) {
        dd weighted[STRIP_ROWS], own[TILE], *line = out + line_start(shape, i);
        double magnitude = 0;
        for (int64_t row = 0; row < rows; row++) {
            dd cell = dd_get(cells, row * pitch + i);
            weighted[row] = dd_multiply(cell, dd_of(staged->weights[row]));
            magnitude += magnitude_of(staged, row, i, cell);
        }
        int64_t length = line_length(shape, i);
        for (int64_t j = 0; j < length; j += TILE)
            sum_tile(weighted, run_from(cells, j), rows, pitch, line + j);
        if (i >= length) sum_tile(weighted, run_from(cells, i - i % TILE), rows, pitch, own);
        out[shape->squares + i] = i < length ? line[i] : own[i % TILE];
        out[shape->magnitudes + i] = dd_of(magnitude);
    }
}

#include "many_solve.h"
#include "many_robust.h"
#include "many_dependence.h"
#include "many_details.h"
#include "many_sums.h"
