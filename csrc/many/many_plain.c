/* Small fits in float64. Each lane of a vector solves one item. */
#include <string.h>

#include "equations.h"
#include "many.h"
#include "vector.h"

enum { LANES = VECTOR_LANES };
_Static_assert(TILE % LANES == 0, "Strips are padded to whole vectors.");
typedef vector number;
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
#define FIT_RANGE fastreg_fit_plain

static const bool IS_EXTENDED = false;
static const double ROUNDING = SUM_ERROR, MIN_PIVOT = PLAIN_RESOLUTION;

INLINE scalar scalar_sum(scalar a, scalar b) { return a + b; }
INLINE scalar scalar_product(scalar a, scalar b) { return a * b; }
INLINE scalar scalar_of(dd value) { return value.high; }
INLINE dd widened(scalar value) { return dd_of(value); }

INLINE void add_magnitudes(number *total, const double *values) {
    number cells = VECTOR_AT(values);
    for (int lane = 0; lane < LANES; lane++) LANE(cells, lane) = fabs(LANE(cells, lane));
    *total += cells;
}

/* Sum the products of some `lines` from column i on. Rows take turns in adding to `chains` sums,
 * so that 8 are under way. Memory is idle meanwhile, so this also prefetches the next strip. */
INLINE void sum_lines(const layout *shape, strip *staged, int64_t i, int lines, scalar *out) {
    int64_t pitch = shape->pitch, end = staged->rows * pitch, length = line_length(shape, i);
    const char **prefetch = staged->prefetch + staged->fetched;
    int chains = 8 / lines;
    for (int64_t j = 0; j < length; j += LANES) {
        const double *left = staged->cells + i, *right = staged->weighted + j;
        number totals[8] = {0};
        for (int64_t first = 0; first < end; first += chains * pitch) {
            if (prefetch < staged->prefetch + staged->prefetch_count) PREFETCH(*prefetch++);
#pragma GCC unroll 8
            for (int sum = 0; sum < 8; sum++) {
                int64_t at = first + sum / lines * pitch;
                add_multiple(&totals[sum], left[at + sum % lines], right + at);
            }
        }
        for (int k = 7; k >= lines; k--) totals[k - lines] += totals[k];
        for (int k = 0; k < lines; k++) VECTOR_AT(out + k * length + j) = totals[k];
    }
    staged->fetched = (int)(prefetch - staged->prefetch);
}

/* Write the sums of a strip, but for its counts. */
CLONED_FOR_FMA static void sum_strip(const layout *shape, strip *staged, scalar *out) {
    int64_t pitch = shape->pitch, end = staged->rows * pitch;
    staged->fetched = 0;
    for (int64_t i = 0; i < pitch; i += TILE) {
        if (shape->width - i > 2) sum_lines(shape, staged, i, TILE, out + line_start(shape, i));
        else sum_lines(shape, staged, i, 2, out + line_start(shape, i));
    }
    for (; staged->fetched < staged->prefetch_count; staged->fetched++)
        PREFETCH(staged->prefetch[staged->fetched]);
    for (int64_t j = 0; j < pitch; j += LANES) {
        number squares[TILE] = {0}, sizes[TILE] = {0};
        for (int64_t first = j; first < end; first += TILE * pitch)
            for (int64_t k = 0, at = first; k < TILE; k++, at += pitch) {
                squares[k] += VECTOR_AT(staged->cells + at) * VECTOR_AT(staged->weighted + at);
                add_magnitudes(&sizes[k], staged->cells + at);
            }
        VECTOR_AT(out + shape->squares + j) = (squares[0] + squares[1]) + (squares[2] + squares[3]);
        VECTOR_AT(out + shape->magnitudes + j) = (sizes[0] + sizes[1]) + (sizes[2] + sizes[3]);
    }
}

/* Write the sums of one more row than `before` has, but for the counts. The two may be one. */
INLINE void add_row(const layout *shape, const strip *staged, int64_t row, const scalar *before,
                    scalar *out) {
    const double *cells = staged->cells + row * shape->pitch;
    const double *weighted = staged->weighted + row * shape->pitch;
    for (int64_t i = 0, start = 0; i < shape->pitch; i += TILE) {
        int64_t length = line_length(shape, i);
        for (int64_t j = 0; j < length; j += LANES)
            for (int64_t k = 0, at = start + j; k < TILE; k++, at += length)
                VECTOR_AT(out + at) =
                    VECTOR_AT(before + at) + cells[i + k] * VECTOR_AT(weighted + j);
        start += TILE * length;
    }
    for (int64_t j = 0; j < shape->pitch; j += LANES) {
        number squares = VECTOR_AT(cells + j) * VECTOR_AT(weighted + j);
        number magnitudes = VECTOR_AT(before + shape->magnitudes + j);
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
