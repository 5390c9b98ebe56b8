/* Least squares by the normal equations, on a BLAS and LAPACK that the caller supplies.
 *
 * A fit minimises sum w |y - W'x - b|^2 + alpha |W|^2, for n features and p targets. It keeps no
 * state, so it is thread-safe. Compile all .c files in the folder of fastreg.get_include() as C11,
 * with -ffp-contract=off and without -ffast-math.
 *
 * Source that uses only this header keeps working with later versions. They may append fields to a
 * struct and values to an enum, but never move or remove one. A function never reads a field that
 * is newer than itself, nor returns a newer value, so you need not set fields that you do not know.
 * Structs may grow, so compile your code and the library with the same header. */
#ifndef FASTREG_H
#define FASTREG_H

/* That of the Python package. Version 0.1.0 defines none of these. */
#define FASTREG_VERSION_MAJOR 0
#define FASTREG_VERSION_MINOR 2
#define FASTREG_VERSION_PATCH 0
#define FASTREG_VERSION 200 /* 10000 * major + 100 * minor + patch */

#include <stdbool.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

typedef enum {
    FASTREG_OK,
    FASTREG_HARD,      /* No answer within the tolerance: see fastreg_fit. */
    FASTREG_NO_MEMORY,
    FASTREG_TOO_LARGE, /* A size does not fit the integers of the BLAS. */
    FASTREG_INTERRUPTED
} fastreg_status;

typedef void (*fastreg_routine)(void);

/* What the calling program provides. The routines follow the Fortran convention.
 * dtrsv and dpocon are never called, and may be NULL. */
typedef struct {
    fastreg_routine dgemm, dsyrk, dtrsm, dtrsv, dpotrf, dpocon;
    int integer_bytes;        /* Of the routines' integers: 4 or 8. */
    int (*interrupted)(void); /* Polled during long work, which ends if it is non-zero. Or NULL. */
} fastreg_host;

typedef enum {
    FASTREG_FLOAT64, FASTREG_FLOAT32,
    FASTREG_INT8, FASTREG_INT16, FASTREG_INT32, FASTREG_INT64,
    FASTREG_UINT8, FASTREG_UINT16, FASTREG_UINT32, FASTREG_UINT64,
    FASTREG_BOOL
} fastreg_type;

/* Cells in the caller's memory. Strides are in bytes, of any sign, and need no alignment. */
typedef struct {
    const void *cells;
    fastreg_type type;
    int64_t columns, row_stride, column_stride;
} fastreg_matrix;

/* The weights have one column, or none if all are 1. */
typedef struct {
    int64_t count;
    fastreg_matrix x, y, weights;
} fastreg_rows;

typedef struct {
    const double *alpha; /* Of target k: alpha[k * alpha_step]. */
    int64_t alpha_step;
    bool fit_intercept;
    bool may_refine;       /* Whether to pass over the rows again, if the digits need that. */
    double rank_tolerance; /* The relative error of X's cells: 4 * DBL_EPSILON for doubles. */
} fastreg_options;

typedef struct {
    fastreg_status status;
    int64_t counted; /* The rows of positive weight. */
    double condition;
    bool refined;
} fastreg_report;

/* A solution is a table with a column per target: n rows of coefficients, and then these. The
 * level is the fitted value at the origin, a point from which predictions do not cancel. */
enum { FASTREG_LEVEL, FASTREG_INTERCEPT, FASTREG_RSS, FASTREG_R2, FASTREG_EXTRA_ROWS };

/* Write a row-major table of (n + FASTREG_EXTRA_ROWS) x p doubles. `origin` needs room for
 * n + 1 + p, and receives the origin in the first n. The status is FASTREG_HARD, and the table has
 * no meaning, unless the cells are finite and far from the ends of the range, the weights are not
 * negative, X has full rank, y is not constant, and the coefficients have 10 correct digits. */
fastreg_report fastreg_fit(const fastreg_host *host, const fastreg_rows *rows,
                           const fastreg_options *options, double *origin, double *table);

#ifdef __cplusplus
} /* extern "C" */
#endif

#endif
