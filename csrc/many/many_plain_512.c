/* many_plain.c for AVX-512, which solves 8 items at once. Each gets the same bits. */
#include "many.h"

#ifdef HAS_WIDE_SOLVER
#pragma GCC target("avx2,fma,avx512f,avx512dq,avx512vl")
#undef CLONED_FOR_FMA
#define CLONED_FOR_FMA
#define LANES 8
#define FIT_RANGE fastreg_fit_plain_512
#include "many_plain.c"
#endif
