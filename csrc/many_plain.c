/* Small fits in float64. Each lane of a vector solves one item. */
#include <string.h>

#include "equations.h"
#include "many.h"

#ifdef __GNUC__
#pragma GCC diagnostic ignored "-Wpsabi" /* No vector crosses a call: all such are inlined. */
enum { LANES = TILE };
typedef double number __attribute__((vector_size(8 * TILE), aligned(8), may_alias));
#define LANE(values, lane) (values)[lane]
#else
enum { LANES = 1 };
typedef double number;
#define LANE(values, lane) (values)
#endif

typedef double scalar;
typedef number rough;

#define ENTRY(values, lane) LANE(values, lane)
#define ROUGH(value) (value)
#define EXACT(value) (value)
#define ADD(a, b) ((a) + (b))
#define SUBTRACT(a, b) ((a) - (b))
#define MULTIPLY(a, b) ((a) * (b))
#define DIVIDE(a, b) ((a) / (b))
#define FIT_RANGE fastreg_fit_plain

static const bool IS_EXTENDED = false;
static const double ROUNDING = SUM_ERROR, LEAST_PIVOT = 1e-11;

INLINE scalar scalar_sum(scalar a, scalar b) { return a + b; }
INLINE scalar scalar_of(dd value) { return value.high; }
INLINE dd widened(scalar value) { return dd_of(value); }

#define VECTOR_AT(address) (*(number *)(address))

/* total += factor * *values. Lane by lane, which the compiler makes one instruction. */
INLINE void add_multiple(number *total, double factor, const double *values) {
    number sum = *total, cells = VECTOR_AT(values);
    for (int lane = 0; lane < LANES; lane++)
        LANE(sum, lane) = fma(factor, LANE(cells, lane), LANE(sum, lane));
    *total = sum;
}

INLINE void add_magnitudes(number *total, const double *values) {
    number cells = VECTOR_AT(values);
    for (int lane = 0; lane < LANES; lane++) LANE(cells, lane) = fabs(LANE(cells, lane));
    *total += cells;
}

/* Write the sums of a strip, but for its counts. Even and odd rows add in chains of their own. */
CLONED_FOR_FMA static void sum_strip(const layout *sums, const strip *staged, scalar *out) {
    int64_t pitch = sums->pitch, end = staged->rows * pitch;
    for (int64_t i = 0; i < pitch; i += TILE) {
        int64_t length = line_length(sums, i), start = line_start(sums, i);
        for (int64_t j = 0; j < length; j += LANES) {
            const double *left = staged->cells + i, *right = staged->weighted + j;
            number even[TILE] = {0}, odd[TILE] = {0};
            int64_t at = 0;
            for (; at + pitch < end; at += 2 * pitch)
                for (int k = 0; k < TILE; k++) {
                    add_multiple(&even[k], left[at + k], right + at);
                    add_multiple(&odd[k], left[at + pitch + k], right + at + pitch);
                }
            for (int k = 0; k < TILE; k++) {
                if (at < end) add_multiple(&even[k], left[at + k], right + at);
                VECTOR_AT(out + start + k * length + j) = even[k] + odd[k];
            }
        }
    }
    for (int64_t j = 0; j < pitch; j += LANES) {
        number squares = {0}, magnitudes = {0};
        for (int64_t at = j; at < end; at += pitch) {
            squares += VECTOR_AT(staged->cells + at) * VECTOR_AT(staged->weighted + at);
            add_magnitudes(&magnitudes, staged->cells + at);
        }
        VECTOR_AT(out + sums->squares + j) = squares;
        VECTOR_AT(out + sums->magnitudes + j) = magnitudes;
    }
}

/* Write the sums of one more row than `before` has, but for the counts. The two may be one. */
INLINE void add_row(const layout *sums, const strip *staged, int64_t row, const scalar *before,
                    scalar *out) {
    const double *cells = staged->cells + row * sums->pitch;
    const double *weighted = staged->weighted + row * sums->pitch;
    for (int64_t i = 0, start = 0; i < sums->pitch; i += TILE) {
        int64_t length = line_length(sums, i);
        for (int64_t j = 0; j < length; j += LANES)
            for (int64_t k = 0, at = start + j; k < TILE; k++, at += length)
                VECTOR_AT(out + at) = VECTOR_AT(before + at) + cells[i + k] * VECTOR_AT(weighted + j);
        start += TILE * length;
    }
    for (int64_t j = 0; j < sums->pitch; j += LANES) {
        number squares = VECTOR_AT(cells + j) * VECTOR_AT(weighted + j);
        number magnitudes = VECTOR_AT(before + sums->magnitudes + j);
        add_magnitudes(&magnitudes, cells + j);
        VECTOR_AT(out + sums->squares + j) = VECTOR_AT(before + sums->squares + j) + squares;
        VECTOR_AT(out + sums->magnitudes + j) = magnitudes;
    }
}

#include "many_solve.h"
#include "many_sums.h"
