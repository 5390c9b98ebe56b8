#include "narrow_gram.h"

CLONED_FOR_FMA void fastreg_add_narrow_gram_256(int64_t n, int64_t rows, view a, view c) {
    add_tiles(n, rows, a, c);
}

void fastreg_add_narrow_gram(int64_t n, int64_t rows, view a, view c) {
#ifdef HAS_X86_CLONES
    if (__builtin_cpu_supports("avx512f")) {
        fastreg_add_narrow_gram_512(n, rows, a, c);
        return;
    }
#endif
    fastreg_add_narrow_gram_256(n, rows, a, c);
}
