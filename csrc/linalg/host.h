/* Calls to the host: its BLAS and LAPACK, with integers of its width, and its interrupts. */
#ifndef FASTREG_HOST_H
#define FASTREG_HOST_H

#include "library.h"

/* A dense matrix, whose rows (if by_rows) or columns lie `pitch` cells apart. */
typedef struct {
    double *cells;
    int64_t pitch;
    bool by_rows;
} view;

static inline double *cell_at(view matrix, int64_t row, int64_t column) {
    return matrix.cells +
           (matrix.by_rows ? row * matrix.pitch + column : column * matrix.pitch + row);
}

static inline view view_from(view matrix, int64_t row, int64_t column) {
    return (view){cell_at(matrix, row, column), matrix.pitch, matrix.by_rows};
}

static inline view transposed(view matrix) {
    return (view){matrix.cells, matrix.pitch, !matrix.by_rows};
}

/* Whether a dimension or a pitch can be handed to the host. */
bool fastreg_fits_host(const fastreg_host *host, int64_t size);

/* Add `operations` to a running count, and ask the host once that is worth the call. */
bool fastreg_should_stop(const fastreg_host *host, double *unpolled, double operations);

/* Set c to a * b, or add that to it, for c of m x n and an inner dimension of k. */
void fastreg_multiply(const fastreg_host *host, int64_t m, int64_t n, int64_t k, view a, view b,
                      bool adds, view c);

/* Replace `count` rows b by the x that solves lower * x = b, or lower' * x = b. */
void fastreg_solve_triangle(const fastreg_host *host, bool is_transposed, int64_t n, view lower,
                            int64_t count, view rhs);

/* Add alpha * a' * a, for a of k x n, to the lower triangle of the row-major c. */
void fastreg_add_gram(const fastreg_host *host, int64_t n, int64_t k, double alpha, view a, view c);

#endif
