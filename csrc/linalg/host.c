/* A row-major lower triangle is Fortran's upper one, hence "U" throughout. */
#include "host.h"

#include <stddef.h>

#include "dot.h"
#include "tiles.h"

enum { OPERATIONS_PER_POLL = 50 * 1000 * 1000 };

typedef union {
    int32_t narrow;
    int64_t wide;
} integer;

static integer *set_integer(integer *slot, const fastreg_host *host, int64_t value) {
    if (host->integer_bytes == 8) slot->wide = value;
    else slot->narrow = (int32_t)value;
    return slot;
}

#define INTEGER(value) set_integer(&(integer){.wide = 0}, host, value)

/* Fortran takes everything by address, followed by the length of each string. */
typedef const void *in;
typedef void gemm(in, in, in, in, in, in, in, in, in, in, in, void *, in, size_t, size_t);
typedef void syrk(in, in, in, in, in, in, in, in, void *, in, size_t, size_t);
typedef void trsm(in, in, in, in, in, in, in, in, in, void *, in, size_t, size_t, size_t, size_t);
typedef void potrf(in, in, void *, in, void *, size_t);

static const double ONE = 1.0;

bool fastreg_fits_host(const fastreg_host *host, int64_t size) {
    return host->integer_bytes == 8 || size <= INT32_MAX;
}

bool fastreg_should_stop(const fastreg_host *host, double *unpolled, double operations) {
    *unpolled += operations;
    if (*unpolled < OPERATIONS_PER_POLL || !host->interrupted) return false;
    *unpolled = 0;
    return host->interrupted() != 0;
}

/* As fastreg_multiply, a column of c at a time, which suits a c of very few columns. */
CLONED_FOR_FMA static void multiply_by_columns(int64_t m, int64_t n, int64_t k, view a, view b,
                                               bool adds, view c) {
    bool c_is_contiguous = !c.by_rows || c.pitch == 1, b_is_contiguous = !b.by_rows || b.pitch == 1;
    for (int64_t j = 0; j < n; j++) {
        for (int64_t i = 0; !adds && i < m; i++) *cell_at(c, i, j) = 0;
        if (a.by_rows && b_is_contiguous) {
            for (int64_t i = 0; i < m; i++)
                *cell_at(c, i, j) += dot(k, cell_at(a, i, 0), cell_at(b, 0, j));
        } else if (!a.by_rows && c_is_contiguous) {
            for (int64_t at = 0; at < k; at++)
                axpy(m, *cell_at(b, at, j), cell_at(a, 0, at), cell_at(c, 0, j));
        } else {
            for (int64_t at = 0; at < k; at++)
                for (int64_t i = 0; i < m; i++) {
                    double *sum = cell_at(c, i, j);
                    *sum = fma(*cell_at(a, i, at), *cell_at(b, at, j), *sum);
                }
        }
    }
}

void fastreg_multiply(const fastreg_host *host, int64_t m, int64_t n, int64_t k, view a, view b,
                      bool adds, view c) {
    if (m == 0 || n == 0) return;
    if (host->dgemm ? c.by_rows : n > m) {
        fastreg_multiply(host, n, m, k, transposed(b), transposed(a), adds, transposed(c));
        return;
    }
    if (!host->dgemm) {
        multiply_by_columns(m, n, k, a, b, adds, c);
        return;
    }
    double beta = adds;
    ((gemm *)host->dgemm)(a.by_rows ? "T" : "N", b.by_rows ? "T" : "N", INTEGER(m), INTEGER(n),
                          INTEGER(k), &ONE, a.cells, INTEGER(a.pitch), b.cells, INTEGER(b.pitch),
                          &beta, c.cells, INTEGER(c.pitch), 1, 1);
}

void fastreg_add_gram(const fastreg_host *host, int64_t n, int64_t k, double alpha, view a,
                      view c) {
    ((syrk *)host->dsyrk)("U", a.by_rows ? "N" : "T", INTEGER(n), INTEGER(k), &alpha, a.cells,
                          INTEGER(a.pitch), &ONE, c.cells, INTEGER(c.pitch), 1, 1);
}

void fastreg_solve_triangle(const fastreg_host *host, bool is_transposed, int64_t n, view lower,
                            int64_t count, view rhs) {
    ((trsm *)host->dtrsm)("L", "U", is_transposed ? "N" : "T", "N", INTEGER(n), INTEGER(count),
                          &ONE, lower.cells, INTEGER(lower.pitch), rhs.cells, INTEGER(rhs.pitch), 1,
                          1, 1, 1);
}

fastreg_status fastreg_cholesky(const fastreg_host *host, int64_t n, double *lower) {
    if (n <= SERIAL_ORDER || !host->dpotrf)
        return fastreg_serial_cholesky(n, lower) ? FASTREG_OK : FASTREG_HARD;
    view matrix = {lower, n, true};
    double unpolled = 0;
    /* Panel by panel, because one call to LAPACK could not be interrupted. */
    for (int64_t first = 0; first < n; first += PANEL_COLUMNS) {
        int64_t columns = n - first < PANEL_COLUMNS ? n - first : PANEL_COLUMNS;
        int64_t next = first + columns, rest = n - next;
        view corner = view_from(matrix, first, first);
        integer failed = {.wide = 0};
        ((potrf *)host->dpotrf)("U", INTEGER(columns), corner.cells, INTEGER(n), &failed, 1);
        if (failed.wide != 0) return FASTREG_HARD;
        if (rest == 0) break;
        view panel = view_from(matrix, next, first);
        fastreg_solve_triangle(host, false, columns, corner, rest, panel);
        fastreg_add_gram(host, rest, columns, -1.0, transposed(panel),
                         view_from(matrix, next, next));
        if (fastreg_should_stop(host, &unpolled, (double)(rest * rest * columns)))
            return FASTREG_INTERRUPTED;
    }
    return FASTREG_OK;
}
