/* The few BLAS and LAPACK cases that the library uses, as plain loops. Unlike a real BLAS they are
 * built with the sanitizers, which so see a wrong size or pitch. */
#include "plain_blas.h"

#include <assert.h>
#include <math.h>
#include <stddef.h>

typedef const BLAS_INT *size;
typedef const char *flag;

#define AT(matrix, pitch, row, column) (matrix)[(row) + (column) * *(pitch)]
#define OP(form, matrix, pitch, row, column) \
    (*(form) == 'N' ? AT(matrix, pitch, row, column) : AT(matrix, pitch, column, row))

static void gemm(flag a_form, flag b_form, size m, size n, size k, const double *alpha,
                 const double *a, size lda, const double *b, size ldb, const double *beta,
                 double *c, size ldc, size_t a_length, size_t b_length) {
    assert(a_length == 1 && b_length == 1);
    assert(*lda >= (*a_form == 'N' ? *m : *k) && *ldb >= (*b_form == 'N' ? *k : *n) && *ldc >= *m);
    for (BLAS_INT i = 0; i < *m; i++)
        for (BLAS_INT j = 0; j < *n; j++) {
            double sum = 0;
            for (BLAS_INT l = 0; l < *k; l++)
                sum += OP(a_form, a, lda, i, l) * OP(b_form, b, ldb, l, j);
            AT(c, ldc, i, j) = *alpha * sum + (*beta == 0 ? 0 : *beta * AT(c, ldc, i, j));
        }
}

static void syrk(flag half, flag form, size n, size k, const double *alpha, const double *a,
                 size lda, const double *beta, double *c, size ldc, size_t half_length,
                 size_t form_length) {
    assert(*half == 'U' && half_length == 1 && form_length == 1);
    assert(*lda >= (*form == 'N' ? *n : *k) && *ldc >= *n);
    for (BLAS_INT j = 0; j < *n; j++)
        for (BLAS_INT i = 0; i <= j; i++) {
            double sum = 0;
            for (BLAS_INT l = 0; l < *k; l++)
                sum += OP(form, a, lda, i, l) * OP(form, a, lda, j, l);
            AT(c, ldc, i, j) = *alpha * sum + *beta * AT(c, ldc, i, j);
        }
}

static void substitute(flag form, BLAS_INT n, const double *upper, size pitch, double *x) {
    for (BLAS_INT step = 0; step < n; step++) {
        BLAS_INT i = *form == 'N' ? n - 1 - step : step;
        for (BLAS_INT earlier = 0; earlier < step; earlier++) {
            BLAS_INT j = *form == 'N' ? n - 1 - earlier : earlier;
            x[i] -= OP(form, upper, pitch, i, j) * x[j];
        }
        x[i] /= AT(upper, pitch, i, i);
    }
}

static void trsm(flag side, flag half, flag form, flag unit, size m, size n, const double *alpha,
                 const double *a, size lda, double *b, size ldb, size_t side_length,
                 size_t half_length, size_t form_length, size_t unit_length) {
    assert(*side == 'L' && *half == 'U' && *unit == 'N' && *alpha == 1);
    assert(side_length == 1 && half_length == 1 && form_length == 1 && unit_length == 1);
    for (BLAS_INT j = 0; j < *n; j++) substitute(form, *m, a, lda, &AT(b, ldb, 0, j));
}

static void potrf(flag half, size n, double *a, size lda, BLAS_INT *failed, size_t half_length) {
    assert(*half == 'U' && half_length == 1);
    *failed = 0;
    for (BLAS_INT j = 0; j < *n && !*failed; j++) {
        double *column = &AT(a, lda, 0, j);
        substitute("T", j, a, lda, column);
        for (BLAS_INT i = 0; i < j; i++) column[j] -= column[i] * column[i];
        if (column[j] > 0) column[j] = sqrt(column[j]);
        else *failed = j + 1;
    }
}

fastreg_host plain_host(void) {
    return (fastreg_host){
        .dgemm = (fastreg_routine)gemm,
        .dsyrk = (fastreg_routine)syrk,
        .dtrsm = (fastreg_routine)trsm,
        .dpotrf = (fastreg_routine)potrf,
        .integer_bytes = sizeof(BLAS_INT),
    };
}
