/* All that the Python package calls. Unlike fastreg.h, this may change in any version.
 *
 * With n features and p targets, a pass sees the width = n + 1 + p columns [X, 1, Y]. The first
 * n + 1 are the design. Parameters have n + 1 entries per target, with the constant term last.
 *
 * Passes write "sums", with a row of n + 2 entries per column z of interest: the weighted products
 * of z with the design and then, if z is a target or a residual, with itself. Those of all columns
 * are the Gram matrix, of which only the lower triangle has a meaning. A row of weight 0 is absent
 * whatever it holds. NaN or infinity in another row, or a negative weight, makes a sum non-finite.
 *
 * Arrays of doubles are dense and row-major. An "extended" array holds double-double numbers: all
 * high words, followed by all low words. No function keeps state, so all are thread-safe.
 */
#ifndef FASTREG_LIBRARY_H
#define FASTREG_LIBRARY_H

#include "fastreg.h"

/* A pass sees cell * scale - shift. Both have `width` entries, with 1 and 0 for the constant. */
typedef struct {
    const double *shift, *scale;
    double weight_scale;
} fastreg_frame;

/* ---- Passes. `counted` receives the number of rows of positive weight. ---- */

/* Write `width` shifts: the median of each column over a few evenly spaced rows. */
void fastreg_choose_shift(const fastreg_rows *rows, double *shift);

/* Return the sum of the logarithms of the positive weights, which a likelihood needs. */
double fastreg_log_weight(const fastreg_rows *rows);

/* Write the Gram matrix. */
fastreg_status fastreg_moments(const fastreg_host *host, const fastreg_rows *rows,
                               const fastreg_frame *scaling, double *gram, int64_t *counted);

/* The same as an extended array, with an exact shift. */
fastreg_status fastreg_extended_moments(const fastreg_host *host, const fastreg_rows *rows,
                                        const fastreg_frame *scaling, double *gram,
                                        int64_t *counted);

/* Write the sums of the p columns of Y - design * parameters, and the total weight. Parameters are
 * (n + 1) x p. Without `gradient`, only the squares are filled in. */
fastreg_status fastreg_residual(const fastreg_host *host, const fastreg_rows *rows,
                                const fastreg_frame *scaling, const double *parameters,
                                bool gradient, double *sums, double *weight);

/* Write the extended sums of `count` residuals. Residual k is column targets[k] of Y, or zeros if
 * that is -1, less the fit by row k of the extended count x (n + 1) parameters. */
fastreg_status fastreg_compensated_residual(const fastreg_host *host, const fastreg_rows *rows,
                                            const fastreg_frame *scaling, const double *parameters,
                                            const int64_t *targets, int64_t count, double *sums);

/* Write design * parameters, for (n + 1) x targets parameters, as doubles or else as floats. */
fastreg_status fastreg_predict(const fastreg_host *host, const fastreg_rows *rows,
                               const fastreg_frame *scaling, const double *parameters,
                               int64_t targets, void *out, bool as_float, bool *all_finite);

/* Walk `count` rows in some order. `rule` holds gain, decay and drift, and `state` holds
 * parameters, pending and visited, each p x (n + 1). A row adds its design times its weighted
 * residual to pending. If it ends a batch, parameters += gain * pending - decay * parameters -
 * drift, they are added to visited, and pending is cleared. */
fastreg_status fastreg_descend(const fastreg_rows *rows, const fastreg_frame *scaling,
                               int64_t count, const int64_t *order, const bool *ends_batch,
                               const double *rule, double *state);

/* Extend a Fisher-Yates shuffle of order[:first] by `count` entries. Each takes one of the
 * `fractions`, which are uniform in [0, 1). */
void fastreg_shuffle(int64_t *order, int64_t first, int64_t count, const double *fractions);

/* An extended Gram matrix about a shift. Its rounding errors are `unit` times the `width` squares
 * in `error_scale`, or if that is NULL times its diagonal. */
typedef struct {
    const double *gram, *shift, *error_scale;
    double unit;
} fastreg_chunk;

/* Write two chunks' Gram matrix about their common mean, and its error scale. Return its unit, or 0
 * if memory runs out. In a stream that `forgets`, a column whose spread has faded becomes constant,
 * and the unit becomes that of double-double once the errors of float64 have faded. */
double fastreg_merge(int64_t n, int64_t width, const fastreg_chunk *chunks, bool forgets,
                     double *gram, double *shift, double *error_scale);

/* Write a chunk's Gram matrix and error scale with all weights times a factor. */
void fastreg_reweight(int64_t n, int64_t width, const fastreg_chunk *chunk, double factor,
                      double *gram, double *error_scale);

/* ---- Fits. ---- */

/* Solve by Cholesky, from a Gram matrix at a scale of 1, whose rows lie `pitch` apart. It has an
 * `error_scale` as a fastreg_chunk does, at the unit of float64.
 * Unless `rows` is NULL, they serve to refine the solution. The status is FASTREG_HARD, and the
 * table has no meaning, unless X has full rank, the sums are finite and far from the ends of the
 * range, and the estimated errors keep the promise of docs/accuracy.md. */
fastreg_report fastreg_solve(const fastreg_host *host, int64_t n, int64_t p, const double *gram,
                             int64_t pitch, const double *error_scale, const fastreg_rows *rows,
                             const fastreg_options *options, double *shift, double *table);

/* As fastreg_solve, from sums at the unit of double-double, on which it refines to every digit. */
fastreg_report fastreg_solve_extended(const fastreg_host *host, int64_t n, int64_t p,
                                      const fastreg_chunk *sums, const fastreg_options *options,
                                      double *origin, double *table);

/* As fastreg_fit. Unless `kept` is NULL, it receives the Gram matrix and then the shift that it
 * is about: width * (n + 3) cells. The levels are the fitted values where x equals `shift`. */
fastreg_report fastreg_fit_and_keep(const fastreg_host *host, const fastreg_rows *rows,
                                    const fastreg_options *options, double *shift, double *table,
                                    double *kept);

/* ---- Passes over sparse rows. Their cost follows the entries and the non-zero shifts. ---- */

/* Rows whose x, or if that has no columns whose y, is in compressed sparse rows. Row k has the
 * entries from starts[k] to before starts[k + 1], in ascending columns `indices`. Both are int64_t
 * if `is_wide`, or else int32_t. The value of entry e is cell (e, k) of that matrix, so its
 * `column_stride` is 0 if the values lie in one run.
 * A pass ends with FASTREG_HARD at an index that is out of range or out of order. */
typedef struct {
    fastreg_rows rows;
    fastreg_frame scaling;
    const void *starts, *indices;
    bool is_wide;
} fastreg_sparse;

/* Add the rows to some sums, each of which takes `words` adjacent doubles: 2 for plain products, or
 * 3 for extended ones. Add their count to `tally`, and then two words of their weight. With 2
 * words, one more cell for each sum must follow the sums, all zeros at first. Unless `is_dense` is
 * NULL, it marks the constant, Y and some of X, whose products with each other are left out. */
fastreg_status fastreg_sparse_moments(const fastreg_sparse *job, int words, double *part,
                                      double *tally, const bool *is_dense);

/* Likewise for the residuals of fastreg_compensated_residual. With 2 words, they ignore the low
 * words of the parameters. Without `gradient`, only their squares are added. */
fastreg_status fastreg_sparse_residual(const fastreg_sparse *job, int words, double *part,
                                       double *tally, const double *parameters,
                                       const int64_t *targets, int64_t count, bool gradient);

/* Move the `lines` x (n + 2) sums of a part to extended ones. The first `triangle` lines end at
 * the diagonal. */
void fastreg_collect(int64_t lines, int64_t n, int64_t triangle, int words, double *part,
                     double *sums);

/* Write design * parameters, which are (n + 1) x targets. */
fastreg_status fastreg_sparse_predict(const fastreg_sparse *job, const double *parameters,
                                      int64_t targets, double *out);

/* For the design x of each row, write x' * matrix * x and then a bound on the sum of its terms'
 * magnitudes. The matrix is (n + 1) x (n + 1) and positive semidefinite. */
fastreg_status fastreg_sparse_forms(const fastreg_sparse *job, const double *matrix, double *out);

/* As fastreg_descend, with `extra_shift` taken off the features, on top of their shifts. */
fastreg_status fastreg_sparse_descend(const fastreg_sparse *job, const double *extra_shift,
                                      int64_t count, const int64_t *order, const bool *ends_batch,
                                      const double *rule, double *state);

/* ---- Many small fits. ---- */

/* How a fit ended. A pending one needs a solver that rescales, refines or rotates. */
enum {
    FASTREG_FIT_PENDING = -1, FASTREG_FIT_OK, FASTREG_FIT_RANK_DEFICIENT, FASTREG_FIT_INACCURATE,
    FASTREG_FIT_TOO_FEW_ROWS, FASTREG_FIT_NOT_FINITE, FASTREG_FIT_BAD_ARGUMENT
};

/* The layers of `scalars` and of `counts`. The level is the fitted value at the origin. */
enum {
    FASTREG_LEVELS, FASTREG_INTERCEPTS, FASTREG_INTERCEPT_ERRORS, FASTREG_RSS_VALUES,
    FASTREG_R2_VALUES, FASTREG_SCALARS
};
enum { FASTREG_STATUSES, FASTREG_RANKS, FASTREG_USED_ROWS, FASTREG_DROPPED_ROWS, FASTREG_COUNTS };

/* What a batch of one is solved from, and gives beyond its results. Its job may have no rows. */
typedef struct {
    fastreg_chunk sums; /* At the unit of double-double, */
    int64_t counted;    /* and of so many rows. */
    bool may_refine;    /* Whether to go for every digit, by a pass over the rows. */
    double max_inverse; /* The largest trace of the scaled inverse at which to report a rank. */
    double *remainders; /* The low words of the p levels. */
    bool *is_aliased;   /* Whether each feature is constant, or part of a dependence. */
    double condition;
    bool refined;
} fastreg_details;

/* With lags, HC0 is the estimate of Newey and West. */
typedef enum { FASTREG_CLASSICAL, FASTREG_HC0, FASTREG_HC1 } fastreg_covariance;

/* Which rows each of `count` items has, and where its results go.
 *
 * With `starts`, item k has the places from starts[k] to before stops[k] in `order`, or in the rows
 * if that is NULL. Without, it has all rows, of matrices that lie k times their step further on, in
 * bytes. With a `window`, which is the most places that one has, item k ends at place k, its
 * results go to that place's row, and `starts` never descend. */
typedef struct {
    fastreg_rows rows;
    int (*interrupted)(void); /* As that of a fastreg_host. */
    volatile bool is_over;    /* Set this to end all calls that are still running. */
    int64_t count, window, x_step, y_step, weights_step;
    const int64_t *starts, *stops, *order;
    const double *clock; /* Extended, or NULL. A window's weights halve with each unit of it. */
    fastreg_covariance covariance; /* Windows have only the classical one. */
    int64_t lags;                  /* Or -1, to choose them by each item's rows. */
    fastreg_options options;
    bool drops_missing;
    int64_t least_rows; /* An item with fewer usable ones has no fit. At least 1. */
    int64_t most_rows;  /* An item with more, unless it is a window, is left pending. */
    double *coef, *errors; /* count x n x p */
    double *origins;       /* count x n */
    double *scalars;       /* FASTREG_SCALARS x count x p */
    int64_t *counts;       /* FASTREG_COUNTS x count */
    bool *is_untestable;   /* count x (1 + n) x p, or NULL. Set for the zeros of a perfect fit. */
    fastreg_details *details; /* Or NULL. With them, float64 is not tried. */
} fastreg_many;

/* Fit the items from `first` to before `last`, in float64 and then, where that cannot keep the
 * promise, in double-double. Calls on different items may run at once. */
fastreg_status fastreg_fit_many(const fastreg_many *job, int64_t first, int64_t last);

/* As fastreg_fit_and_keep, but in double-double and of any rank, as a batch of one. `kept` receives
 * the extended Gram matrix and then the shift: width * (2 n + 5) cells. */
fastreg_report fastreg_fit_any_rank(const fastreg_host *host, const fastreg_rows *rows,
                                    double *kept, const fastreg_options *options, double *origin,
                                    double *table, bool *is_aliased, int64_t *rank);

/* Write only its `kept`. FASTREG_HARD if those sums need another shift or scales. */
fastreg_report fastreg_sum_few_rows(const fastreg_host *host, const fastreg_rows *rows,
                                    double *kept);

/* As fastreg_fit_any_rank, from the sums of `counted` rows, at a scale of 1 and the unit of
 * double-double. */
fastreg_report fastreg_solve_any_rank(const fastreg_host *host, int64_t n, int64_t p,
                                      const fastreg_chunk *sums, int64_t counted,
                                      const fastreg_options *options, double *origin,
                                      double *table, bool *is_aliased, int64_t *rank);

/* Fit a batch of one, for fastreg.jit, and return how that ended. `words` has the number of rows;
 * the address, type, columns and two strides of each of x, y and the weights; and the addresses of
 * p alphas and of the (n + 2) x p coefficients, intercepts and rss. Users' cached machine code
 * calls this by name, so it must never change. */
int64_t fastreg_fit_words(const int64_t *words, int64_t fit_intercept);

/* Number `count` adjacent keys of `size` bytes in the order in which they first appear. Write the
 * first row of each to `firsts`, and return how many differ, or -1 if memory runs out. */
int64_t fastreg_number_keys(const void *keys, int64_t size, int64_t count, int64_t *codes,
                            int64_t *firsts);

/* List each row at the next place of its code, which starts at places[code] and moves on. */
void fastreg_list_rows(const int64_t *codes, int64_t count, int64_t *places, int64_t *order);

/* Move the start of the window that ends at each place past all times a span or more before it. */
void fastreg_limit_to_ticks(const int64_t *times, int64_t count, uint64_t span, int64_t *starts);
void fastreg_limit_to_span(const double *times, int64_t count, double span, int64_t *starts);

/* ---- Cholesky factors, as the lower triangles of n x n arrays. ---- */

/* Factor a matrix in place. FASTREG_HARD if it is not positive definite. */
fastreg_status fastreg_cholesky(const fastreg_host *host, int64_t n, double *lower);

/* Replace each of the `count` rows b of `rhs` by the x that solves lower * lower' * x = b. */
void fastreg_cholesky_solve(const fastreg_host *host, int64_t n, double *lower, int64_t count,
                            double *rhs);

/* Estimate the 1-norm of the inverse of lower * lower'. `work` has n cells. */
double fastreg_inverse_norm(int64_t n, const double *lower, double *work);

/* Factor a lower triangle by pivoted Cholesky while a pivot exceeds 1, and return the rank. Pivots
 * are compared times their positive `priorities`. order[:rank] lists them, row j of the zeroed
 * n x n `lower` belongs to column j, and `work` has n cells. */
int64_t fastreg_pivoted_cholesky(int64_t n, const double *matrix, const double *priorities,
                                 double *lower, double *work, int64_t *order);

/* Solve (xx + alpha * diag(penalties)) w = b for `count` alphas and the p rows b of xy. xx must be
 * positive definite. `out` is n x count x p. */
fastreg_status fastreg_ridge_path(int64_t n, int64_t p, const double *xx, const double *xy,
                                  const double *penalties, int64_t count, const double *alphas,
                                  double *out);

/* ---- Algebra on extended arrays, for hard problems. ---- */

/* An array whose first axis has 1 word or, if it is extended, 2. `axes` counts that one too. */
typedef struct {
    const double *words;
    int64_t axes, shape[6];
} fastreg_array;

typedef enum {
    FASTREG_ADD, FASTREG_SUBTRACT, FASTREG_MULTIPLY, FASTREG_DIVIDE, FASTREG_DOT
} fastreg_operation;

/* Combine two arrays, whose numbers broadcast to `shape` as NumPy's do, into an extended one.
 * FASTREG_DOT sums their products along the last axis, which `out` then lacks. */
void fastreg_extended_apply(fastreg_operation operation, const fastreg_array *operands,
                            int64_t axes, const int64_t *shape, double *out);

/* Write a * b', for a of m x k and b of n x k. */
fastreg_status fastreg_extended_products(const fastreg_host *host, int64_t m, int64_t n, int64_t k,
                                         const double *a, const double *b, double *out);

/* Factor an n x n Gram matrix by pivoted Cholesky, and leave out dependent columns: those whose
 * residual, a combination z of the columns, is at most hypot(|z * noise|, z . constant_noise).
 * order[:rank] lists the pivots, and row j of the zeroed n x n `lower` belongs to column j. */
fastreg_status fastreg_extended_cholesky(const fastreg_host *host, int64_t n, const double *matrix,
                                         const double *noise, const double *constant_noise,
                                         double *lower, int64_t *order, int64_t *rank);

/* As fastreg_cholesky_solve. */
fastreg_status fastreg_extended_solve(const fastreg_host *host, int64_t n, const double *lower,
                                      int64_t count, double *rhs);

/* Fit all targets on `count` of the design's columns, each with a penalty, by Givens rotations.
 * These never add a small row to a huge one. Write p x count parameters and the p minima. */
fastreg_status fastreg_rotate(const fastreg_host *host, const fastreg_rows *rows,
                              const fastreg_frame *scaling, const int64_t *columns, int64_t count,
                              const double *penalties, double *parameters, double *minima);

/* Whether this CPU runs those builds of the Numba kernels, and whose tuning suits it. */
bool fastreg_has_avx2(void);
bool fastreg_has_avx512(void);
bool fastreg_is_amd(void);

#endif
