/* The routines on dot_tile.h for AVX-512. */
#define VECTOR_LANES 8
#include "narrow_gram.h"
#include "serial_cholesky.h"

#ifdef HAS_X86_CLONES
#define FOR_AVX512 __attribute__((target("avx512f")))

FOR_AVX512 void fastreg_add_narrow_gram_512(int64_t n, int64_t rows, view a, view c) {
    add_tiles(n, rows, a, c);
}

FOR_AVX512 bool fastreg_serial_cholesky_512(int64_t n, double *lower) {
    return factor_tiles(n, lower);
}
#endif
