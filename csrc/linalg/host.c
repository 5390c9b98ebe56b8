/* A row-major lower triangle is Fortran's upper one, hence "U" throughout. */
#include "host.h"

#include <math.h>
#include <stddef.h>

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
typedef void trsv(in, in, in, in, in, in, void *, in, size_t, size_t, size_t);
typedef void potrf(in, in, void *, in, void *, size_t);
typedef void pocon(in, in, in, in, in, void *, void *, void *, void *, size_t);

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

void fastreg_multiply(const fastreg_host *host, int64_t m, int64_t n, int64_t k, double alpha,
                      view a, view b, double beta, view c) {
    if (m == 0 || n == 0) return;
    if (c.by_rows) {
        fastreg_multiply(host, n, m, k, alpha, transposed(b), transposed(a), beta, transposed(c));
        return;
    }
    ((gemm *)host->dgemm)(a.by_rows ? "T" : "N", b.by_rows ? "T" : "N", INTEGER(m), INTEGER(n),
                          INTEGER(k), &alpha, a.cells, INTEGER(a.pitch), b.cells, INTEGER(b.pitch),
                          &beta, c.cells, INTEGER(c.pitch), 1, 1);
}

void fastreg_add_gram(const fastreg_host *host, int64_t n, int64_t k, double alpha, view a,
                      view c) {
    ((syrk *)host->dsyrk)("U", a.by_rows ? "N" : "T", INTEGER(n), INTEGER(k), &alpha, a.cells,
                          INTEGER(a.pitch), &ONE, c.cells, INTEGER(c.pitch), 1, 1);
}

/* Replace `count` rows b by the x that solves lower * x = b ("T") or lower' * x = b ("N"). */
static void solve_triangle(const fastreg_host *host, const char *form, int64_t n, view lower,
                           int64_t count, view rhs) {
    if (count > 1 && (double)n * (double)n * (double)count > UNBLOCKED_SOLVE_WORK) {
        ((trsm *)host->dtrsm)("L", "U", form, "N", INTEGER(n), INTEGER(count), &ONE, lower.cells,
                              INTEGER(lower.pitch), rhs.cells, INTEGER(rhs.pitch), 1, 1, 1, 1);
        return;
    }
    for (int64_t k = 0; k < count; k++)
        ((trsv *)host->dtrsv)("U", form, "N", INTEGER(n), lower.cells, INTEGER(lower.pitch),
                              cell_at(rhs, k, 0), INTEGER(1), 1, 1, 1);
}

fastreg_status fastreg_cholesky(const fastreg_host *host, int64_t n, double *lower) {
#ifdef __GNUC__ /* Other compilers get no vectors. */
    if (n <= SERIAL_ORDER) return fastreg_serial_cholesky(n, lower) ? FASTREG_OK : FASTREG_HARD;
#endif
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
        solve_triangle(host, "T", columns, corner, rest, panel);
        fastreg_add_gram(host, rest, columns, -1.0, transposed(panel),
                         view_from(matrix, next, next));
        if (fastreg_should_stop(host, &unpolled, (double)(rest * rest * columns)))
            return FASTREG_INTERRUPTED;
    }
    return FASTREG_OK;
}

void fastreg_cholesky_solve(const fastreg_host *host, int64_t n, double *lower, int64_t count,
                            double *rhs) {
    if (n == 0) return;
    solve_triangle(host, "T", n, (view){lower, n, true}, count, (view){rhs, n, true});
    solve_triangle(host, "N", n, (view){lower, n, true}, count, (view){rhs, n, true});
}

double fastreg_inverse_norm(const fastreg_host *host, int64_t n, double *lower, double *work) {
    if (n == 0) return 1;
    double reciprocal = 0;
    ((pocon *)host->dpocon)("U", INTEGER(n), lower, INTEGER(n), &ONE, &reciprocal, work,
                            work + 3 * n, INTEGER(0), 1);
    return reciprocal > 0 ? 1 / reciprocal : INFINITY;
}
