/* The tolerances of docs/accuracy.md, and the rounding errors that the passes are held to.
 *
 * Python and the CUDA kernels take them from here, through fastreg/_base/tolerances.py. For that,
 * every macro with a value must be a double, and every whole number an enum. */
#ifndef FASTREG_TOLERANCES_H
#define FASTREG_TOLERANCES_H

/* ---- Rounding errors. ---- */

/* The unit roundoff of float64 and of double-double. */
#define PLAIN_UNIT 0x1p-53
#define EXTENDED_UNIT (PLAIN_UNIT * PLAIN_UNIT)

/* The relative error of a sum and its factorisation: 16 roundings, with a margin of 4. */
enum { ROUNDINGS = 64 };
#define SUM_ERROR (ROUNDINGS * PLAIN_UNIT)
#define EXTENDED_SUM_ERROR (ROUNDINGS * EXTENDED_UNIT)

/* Squares within this and its reciprocal can be multiplied and divided freely. */
#define SAFE_SQUARE 0x1p400

/* The most that a column's square about its shift may exceed that about its mean, as a factor. */
enum { MAX_CANCELLATION = 1024 };

/* ---- The accuracy promise. ---- */

/* The relative error of the coefficients, each times its column's norm. Their size counts as at
 * least LEAST_COEFFICIENT_NORM times the norm of y. */
#define COEFFICIENT_TOLERANCE 1e-10
#define LEAST_COEFFICIENT_NORM 1e-3

/* The relative error of the rss. */
#define RSS_TOLERANCE 5e-9

/* Residuals below this, relative to y as it was given, are at its rounding level. */
#define ROUNDING_LEVEL (4 * 0x1p-52)

/* The relative error of the inverse, and so of standard errors and of the spread of y. */
#define MAX_INVERSE_ERROR 1e-9

/* ---- Refinement. ---- */

/* Refinement is trusted if each step must shrink the error at least this much. */
#define MAX_CONTRACTION 0.01

/* Up to so many products, a double-double pass costs next to nothing. Such inputs are refined to
 * POLISH_TOLERANCE, so that even an intercept that cancels is rounded right. */
enum { POLISHED_CELLS = 4096 };
#define POLISH_TOLERANCE 1e-22

/* A value this far below y, or a square this far below y's, is 0 if its error allows. */
#define ZERO_THRESHOLD 0x1p-80
#define ZERO_SQUARE_THRESHOLD 0x1p-100

/* In many fits, an rss this far below the squares of its terms is 0, unless they dwarf y. */
#define ZERO_RSS_THRESHOLD 0x1p-102
enum { MAX_TERMS_OVER_Y = 1024 };

/* A fit that leaves more than this share of y's variance is not perfect, whatever y's offset. */
#define LEAST_UNEXPLAINED 1e-12

/* ---- Forgetting. ---- */

/* A column whose square is below the safe range counts as constant if the rows in which it varies
 * have less than this share of the weight, or if its variance is below what any pass leaves. */
#define FADED_SHARE 0x1p-200
#define FADED_VARIANCE 0x1p-700

/* Sums count as double-double once their errors are within this many of its units. */
enum { MAX_FADED_ERROR = 1024 };

/* ---- Rank. ---- */

/* The default rank tolerances: the relative error of a cell of X. */
#define FLOAT64_TOLERANCE (4 * 0x1p-52)
#define FLOAT32_TOLERANCE (2 * 0x1p-23)

/* A Gram matrix cannot tell a smaller pivot, relative to its column's square, from 0. */
#define PLAIN_RESOLUTION 1e-11
#define EXTENDED_RESOLUTION 1e-25

/* A later column is the better pivot only by this factor, so that rounding breaks no ties. */
#define PIVOT_MARGIN (1 + 1e-9)

/* In C, a column is dependent only if its residual is at most this share of the noise, so that
 * other sums, or another basis, would say the same. */
#define CLEAR_SHARE_OF_NOISE 0.5

/* A term of a null vector is noise up to this many times what its residual and error explain. */
enum { NOISE_MARGIN = 16 };

/* True dependence leaves a row a few roundings, and a hidden column leaves it millions. */
enum { ROW_MARGIN = 256 };

/* So many rows are enough to check a dependence on, unless the mean size of all rows is
 * UNEVEN_ROWS times their median size. */
enum { SAMPLE_ROWS = 512, UNEVEN_ROWS = 64 };

/* Up to this, the sums of a long window show that no huge row hides a column. */
#define MAX_NORM_OVER_CELL 1e7

/* A point obeys a dependence if it leaves less than this share of the typical size of its terms,
 * or than ROW_MARGIN times their rounding. */
#define OBEYED_SHARE 1e-6

#endif
