/* The normal equations of a Gram matrix, scaled to a unit diagonal and factored. */
#ifndef FASTREG_EQUATIONS_H
#define FASTREG_EQUATIONS_H

#include "host.h"
#include "tolerances.h"

/* Within this, no product of a few sums can overflow or lose digits to underflow. */
static inline bool in_range(double square) {
    return square >= 1 / SAFE_SQUARE && square <= SAFE_SQUARE;
}

/* Columns are counted as in [X, 1, Y]. Products are centred if there is an intercept. */
typedef struct {
    int64_t n, p, pitch;
    const double *gram, *error_scale; /* As fastreg_solve takes them. */
    bool fit_intercept;
    double weight;
    double *offsets;     /* Of each column: its mean less its shift, */
    double *means;       /* its mean, */
    double *norms;       /* its norm, */
    double *error_norms; /* and the norm that the rounding errors of its sums are relative to. */

    double alpha;
    double *scales; /* The roots of the diagonal, with alpha on it. */
    double *lower, *work;
    double inverse_norm, condition;
    double amplification; /* The largest ratio of `error_norms` to `scales`. */
} equations;

/* The doubles of memory that fastreg_set_up needs. */
int64_t fastreg_equations_size(int64_t n, int64_t p);

/* Fill in what follows from `n` to `fit_intercept`. Return false if a sum is out of range. */
bool fastreg_set_up(equations *system, const double *shift, double *memory);

/* The product of a feature with a later column, or of any column with itself. */
double fastreg_product(const equations *system, int64_t column, int64_t feature);

/* The sum of squares of a column about its mean. */
double fastreg_centred_square(const equations *system, int64_t column);

/* Factor for an alpha. FASTREG_HARD if the factor is too poor even to refine on. */
fastreg_status fastreg_factor(const fastreg_host *host, equations *system, double alpha);

/* A bound on the ratio of the errors after and before a step of refinement. */
double fastreg_contraction(const equations *system);

/* From the factor for an alpha of 0: whether every combination of X's columns is well above the
 * rounding level of their cells. */
bool fastreg_is_surely_full_rank(const equations *system, double tolerance);

#endif
