/* Small fits in float64. Each lane of a vector solves one item. */
#include <string.h>

#include "equations.h"
#include "many.h"
#include "vector.h"

#define LANES VECTOR_LANES
#define FIT_RANGE fastreg_fit_plain
_Static_assert(TILE % VECTOR_LANES == 0, "Strips are padded to whole vectors.");

#ifdef __GNUC__
typedef double number __attribute__((vector_size(8 * LANES), aligned(8)));
#define INDICATOR(test) ((number)((test) & (__typeof__(test))((number){0} + 1)))
#else
typedef double number;
#define INDICATOR(test) ((double)(test))
#endif
typedef double scalar;
typedef number plain;

#define ENTRY(values, lane) LANE(values, lane)
#define ROUNDED(value) (value)
#define EXACT(value) (value)
#define ADD(a, b) ((a) + (b))
#define SUBTRACT(a, b) ((a) - (b))
#define MULTIPLY(a, b) ((a) * (b))
#define DIVIDE(a, b) ((a) / (b))
#define LESS_PRODUCT(total, a, b) ((total) - (a) * (b))
#define NORMALISED(value) (value)

static const bool IS_EXTENDED = false;
static const double ROUNDING = SUM_ERROR, MIN_PIVOT = PLAIN_RESOLUTION;

INLINE scalar scalar_sum(scalar a, scalar b) { return a + b; }
INLINE scalar scalar_product(scalar a, scalar b) { return a * b; }
INLINE scalar scalar_of(dd value) { return value.high; }
INLINE dd widened(scalar value) { return dd_of(value); }

INLINE void add_magnitudes(vector *total, const double *values) {
    vector cells = VECTOR_AT(values);
    for (int lane = 0; lane < VECTOR_LANES; lane++) LANE(cells, lane) = fabs(LANE(cells, lane));
    *total += cells;
}

/* Sum the products of some `lines` from column i on with some `vectors` of columns from j on. Rows
 * take turns in adding to `chains` sums, so that 8 to 12 are under way. Memory is idle meanwhile,
 * so this also prefetches the next strip. */
INLINE void sum_block(const layout *shape, strip *staged, int64_t i, int64_t j, int lines,
                      int vectors, scalar *out) {
    int64_t pitch = shape->pitch, length = line_length(shape, i);
    const char **prefetch = staged->prefetch + staged->fetched;
    const char **last = staged->prefetch + staged->prefetch_count;
    const double *left = staged->cells + i, *right = staged->weighted + j;
    int sums = lines * vectors, chains = (sums + 7) / sums;
    vector totals[12] = {0}, cells[3];
    for (int64_t first = 0; first < staged->rows; first += TILE) {
#pragma GCC unroll 4
        for (int row = 0; row < TILE; row++, left += pitch, right += pitch) {
            if (row % 2 == 0 && prefetch < last) PREFETCH(*prefetch++);
            for (int k = 0; k < vectors; k++) load_once(cells + k, right + k * VECTOR_LANES);
#pragma GCC unroll 12
            for (int sum = 0; sum < sums; sum++)
                add_multiple(totals + row % chains * sums + sum, left[sum / vectors],
                             (const double *)(cells + sum % vectors));
        }
    }
    for (int k = chains * sums - 1; k >= sums; k--) totals[k - sums] += totals[k];
    for (int k = 0; k < sums; k++)
        VECTOR_AT(out + k / vectors * length + j + k % vectors * VECTOR_LANES) = totals[k];
    staged->fetched = (int)(prefetch - staged->prefetch);
}

INLINE void sum_lines(const layout *shape, strip *staged, int64_t i, int lines, scalar *out) {
    int64_t length = line_length(shape, i), j = 0;
    for (; j + 3 * VECTOR_LANES <= length; j += 3 * VECTOR_LANES)
        sum_block(shape, staged, i, j, lines, 3, out);
    if (j + 2 * VECTOR_LANES == length) sum_block(shape, staged, i, j, lines, 2, out);
    else if (j < length) sum_block(shape, staged, i, j, lines, 1, out);
}

/* Write the sums of a strip, but for its counts. A square other than 0 serves as a magnitude. */
CLONED_FOR_FMA static void sum_strip(const layout *shape, strip *staged, scalar *out) {
    int64_t pitch = shape->pitch, end = staged->rows * pitch;
    staged->fetched = 0;
    for (int64_t i = 0; i < pitch; i += TILE) {
        if (shape->width - i > 2) sum_lines(shape, staged, i, TILE, out + line_start(shape, i));
        else sum_lines(shape, staged, i, 2, out + line_start(shape, i));
    }
    for (; staged->fetched < staged->prefetch_count; staged->fetched++)
        PREFETCH(staged->prefetch[staged->fetched]);
    for (int64_t j = shape->design_pitch; j < pitch; j += VECTOR_LANES) {
        vector squares[TILE] = {0};
        for (int64_t first = j; first < end; first += TILE * pitch)
            for (int64_t k = 0, at = first; k < TILE; k++, at += pitch)
                squares[k] += VECTOR_AT(staged->cells + at) * VECTOR_AT(staged->weighted + at);
        VECTOR_AT(out + shape->squares + j) = (squares[0] + squares[1]) + (squares[2] + squares[3]);
    }
    for (int64_t j = 0; j < shape->width; j++) {
        if (j < shape->design_pitch) out[shape->squares + j] = out[line_start(shape, j) + j];
        double magnitude = out[shape->squares + j];
        for (int64_t at = j; magnitude == 0 && at < end; at += pitch)
            magnitude = fabs(staged->cells[at]);
        out[shape->magnitudes + j] = magnitude;
    }
}

/* Write the sums of one more row than `before` has, but for the counts. The two may be one. */
INLINE void add_row(const layout *shape, const strip *staged, int64_t row, const scalar *before,
                    scalar *out) {
    const double *cells = staged->cells + row * shape->pitch;
    const double *weighted = staged->weighted + row * shape->pitch;
    for (int64_t i = 0, start = 0; i < shape->pitch; i += TILE) {
        int64_t length = line_length(shape, i);
        for (int64_t j = 0; j < length; j += VECTOR_LANES)
            for (int64_t k = 0, at = start + j; k < TILE; k++, at += length)
                VECTOR_AT(out + at) =
                    VECTOR_AT(before + at) + cells[i + k] * VECTOR_AT(weighted + j);
        start += TILE * length;
    }
    for (int64_t j = 0; j < shape->pitch; j += VECTOR_LANES) {
        vector squares = VECTOR_AT(cells + j) * VECTOR_AT(weighted + j);
        vector magnitudes = VECTOR_AT(before + shape->magnitudes + j);
        add_magnitudes(&magnitudes, cells + j);
        VECTOR_AT(out + shape->squares + j) = VECTOR_AT(before + shape->squares + j) + squares;
        VECTOR_AT(out + shape->magnitudes + j) = magnitudes;
    }
}

#include "many_solve.h"
#include "many_robust.h"

/* Plain sums cannot tell a dependence from a near one, so such items wait for the extended ones. */
INLINE dependence *lay_out_dependence(const layout *shape, char *memory, int64_t *used) {
    return (void)shape, (void)memory, (void)used, NULL;
}
INLINE void select_basis(solver *work) { (void)work; }
INLINE bool find_null_space(solver *work, bool ridge) { return (void)work, (void)ridge, false; }
INLINE void to_min_norm(solver *work, int64_t k, solution *fit) { (void)work, (void)k, (void)fit; }

/* Nor do they give details. */
INLINE void load_sums(const solver *work, scalar *out) { (void)work, (void)out; }
INLINE void refine(solver *work, int64_t k, double alpha, number *objective) {
    (void)work, (void)k, (void)alpha, (void)objective;
}
INLINE void write_details(solver *work, int64_t k, double alpha, const solution *fit) {
    (void)work, (void)k, (void)alpha, (void)fit;
}

#include "many_sums.h"
