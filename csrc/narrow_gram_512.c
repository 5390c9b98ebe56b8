/* The tiles of narrow_gram.h for AVX-512. */
#define VECTOR_LANES 8
#include "narrow_gram.h"

#ifdef HAS_X86_CLONES
__attribute__((target("avx512f"))) void fastreg_add_narrow_gram_512(int64_t n, int64_t rows, view a,
                                                                    view c) {
    add_tiles(n, rows, a, c);
}
#endif
