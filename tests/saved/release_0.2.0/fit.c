/* Fit a line from C, on the system's BLAS and LAPACK, with no Python.
 *
 *   sources=$(python -c "import fastreg; print(fastreg.get_include())")
 *   cc -std=c11 -O2 -ffp-contract=off -I"$sources" examples/fit.c "$sources"/[a-z]*.c \
 *       -llapack -lblas -lm -o fit
 */
#include <float.h>
#include <stdio.h>

#include "fastreg.h"

/* Only their addresses are needed. */
void dgemm_(void), dsyrk_(void), dtrsm_(void), dpotrf_(void);

enum { ROWS = 4, FEATURES = 1, TARGETS = 1 };

int main(void) {
    fastreg_host host = {.dgemm = dgemm_, .dsyrk = dsyrk_, .dtrsm = dtrsm_, .dpotrf = dpotrf_,
                         .integer_bytes = sizeof(int)};
    double x[ROWS][FEATURES] = {{0}, {1}, {2}, {3}}, y[ROWS][TARGETS] = {{0}, {1}, {1}, {3}};
    fastreg_rows rows = {.count = ROWS,
                         .x = {x, FASTREG_FLOAT64, FEATURES, sizeof x[0], sizeof(double)},
                         .y = {y, FASTREG_FLOAT64, TARGETS, sizeof y[0], sizeof(double)}};
    double alpha = 0;
    fastreg_options options = {.alpha = &alpha, .fit_intercept = true, .may_refine = true,
                               .rank_tolerance = 4 * DBL_EPSILON};

    double origin[FEATURES + 1 + TARGETS], table[FEATURES + FASTREG_EXTRA_ROWS][TARGETS];
    fastreg_report report = fastreg_fit(&host, &rows, &options, origin, table[0]);
    if (report.status != FASTREG_OK) {
        fprintf(stderr, "There is no fit: status %d.\n", report.status);
        return 1;
    }
    printf("slope %g, intercept %g, rss %g\n", table[0][0], table[FEATURES + FASTREG_INTERCEPT][0],
           table[FEATURES + FASTREG_RSS][0]);
    return 0;
}
