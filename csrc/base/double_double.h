/* Arithmetic on pairs of doubles, which hold about 106 bits. It needs -ffp-contract=off. */
#ifndef FASTREG_DOUBLE_DOUBLE_H
#define FASTREG_DOUBLE_DOUBLE_H

#include <math.h>
#include <stdint.h>

/* A double-double product and its addition take about this many plain operations. */
enum { EXTENDED_COST = 12 };

/* Baseline x86-64 has short vectors and makes fma() a library call, so hot loops get a clone.
 * The clones of clang 14 do not link, and those of 19 do. */
#if defined(__x86_64__) && defined(__GLIBC__) && defined(__GNUC__) && \
    (!defined(__clang__) || __clang_major__ >= 19)
#define HAS_X86_CLONES
#define CLONED_FOR_FMA __attribute__((target_clones("fma", "default")))
#else
#define CLONED_FOR_FMA
#endif

#ifdef __GNUC__
#define INLINE static inline __attribute__((always_inline))
#define PREFETCH(address) __builtin_prefetch(address)
#else
#define INLINE static inline
#define PREFETCH(address) (void)(address)
#endif

typedef struct {
    double high, low;
} dd;

/* A run of numbers, as separate runs of high and low words so that loops vectorise. */
typedef struct {
    double *high, *low;
} dd_run;

/* The run from entry `at` of an extended array of `size` numbers. */
INLINE dd_run run_of(const double *words, int64_t size, int64_t at) {
    return (dd_run){(double *)words + at, (double *)words + size + at};
}

INLINE dd_run run_from(dd_run run, int64_t at) { return (dd_run){run.high + at, run.low + at}; }
INLINE dd dd_get(dd_run run, int64_t at) { return (dd){run.high[at], run.low[at]}; }
INLINE dd dd_of(double value) { return (dd){value, 0.0}; }
INLINE dd dd_negate(dd a) { return (dd){-a.high, -a.low}; }

INLINE void dd_set(dd_run run, int64_t at, dd value) {
    run.high[at] = value.high;
    run.low[at] = value.low;
}

/* The rounded sum and its exact error (Knuth). */
INLINE dd two_sum(double a, double b) {
    double rounded = a + b, b_part = rounded - a;
    return (dd){rounded, (a - (rounded - b_part)) + (b - b_part)};
}

INLINE dd dd_add(dd a, dd b) {
    dd highs = two_sum(a.high, b.high), lows = two_sum(a.low, b.low);
    highs = two_sum(highs.high, highs.low + lows.high);
    return two_sum(highs.high, highs.low + lows.low);
}

INLINE dd dd_subtract(dd a, dd b) { return dd_add(a, dd_negate(b)); }

/* The product, not normalised. */
INLINE dd loose_product(dd a, dd b) {
    double product = a.high * b.high;
    return (dd){product, fma(a.high, b.low, fma(a.low, b.high, fma(a.high, b.high, -product)))};
}

/* The sum, not normalised. */
INLINE dd loose_sum(dd a, dd b) {
    dd highs = two_sum(a.high, b.high);
    return (dd){highs.high, a.low + (highs.low + b.low)};
}

INLINE dd normalised(dd a) { return two_sum(a.high, a.low); }
INLINE dd dd_multiply(dd a, dd b) { return normalised(loose_product(a, b)); }

INLINE dd dd_divide(dd a, dd b) {
    double first = a.high / b.high;
    return two_sum(first, dd_subtract(a, dd_multiply(b, dd_of(first))).high / b.high);
}

INLINE dd dd_sqrt(dd a) {
    dd root = dd_of(sqrt(a.high));
    return two_sum(root.high, dd_subtract(a, dd_multiply(root, root)).high / (2 * root.high));
}

/* Add to a total that has a third word, which keeps its error from growing with the terms. */
INLINE dd add_to_three_words(dd total, double *third, dd term) {
    dd first = two_sum(total.high, term.high), second = two_sum(total.low, first.low);
    dd with_low = two_sum(second.high, term.low);
    *third += second.low + with_low.low;
    return two_sum(first.high, with_low.high);
}

dd fastreg_dot(dd_run a, dd_run b, int64_t count);

/* total += factor * run. The two must not overlap. */
void fastreg_add_multiple(dd_run total, dd factor, dd_run run, int64_t count);

#endif
