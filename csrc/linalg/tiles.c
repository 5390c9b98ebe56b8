/* The routines on dot_tile.h for vectors of four lanes, and the choice of a width. */
#include "narrow_gram.h"
#include "serial_cholesky.h"

#ifdef HAS_X86_CLONES
#define WIDEST(routine) (__builtin_cpu_supports("avx512f") ? routine##_512 : routine##_256)
#else
#define WIDEST(routine) routine##_256
#endif

CLONED_FOR_FMA void fastreg_add_narrow_gram_256(int64_t n, int64_t rows, view a, view c) {
    add_tiles(n, rows, a, c);
}

CLONED_FOR_FMA bool fastreg_serial_cholesky_256(int64_t n, double *lower) {
    return factor_tiles(n, lower);
}

void fastreg_add_narrow_gram(int64_t n, int64_t rows, view a, view c) {
    WIDEST(fastreg_add_narrow_gram)(n, rows, a, c);
}

bool fastreg_serial_cholesky(int64_t n, double *lower) {
    return WIDEST(fastreg_serial_cholesky)(n, lower);
}
