/* What the CPU and the operating system let a build of the Numba kernels use. */
#include "library.h"

#if defined(__x86_64__) && defined(__GNUC__)
#define HAS(feature) __builtin_cpu_supports(feature)
#define IS(maker) __builtin_cpu_is(maker)
#else
#define HAS(feature) false
#define IS(maker) false
#endif

bool fastreg_has_avx2(void) {
    return HAS("avx2") && HAS("fma") && HAS("bmi") && HAS("bmi2") && HAS("popcnt");
}

bool fastreg_has_avx512(void) {
    return fastreg_has_avx2() && HAS("avx512f") && HAS("avx512bw") && HAS("avx512cd") &&
           HAS("avx512dq") && HAS("avx512vl");
}

bool fastreg_is_amd(void) { return IS("amd"); }
