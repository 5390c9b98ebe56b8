/* The sum of the logarithms of the weights, as the logarithm of their product. */
#include <math.h>
#include <string.h>

#include "blocks.h"

/* Each lane multiplies so few mantissas, which are below 2, that they cannot overflow. */
enum { LANES = 16, CHUNK = 32 * LANES, MANTISSA_BITS = 52, BIAS = 1023 };

/* Multiply the mantissas of some normal numbers, and add their exponents. */
INLINE double multiply(const double *values, int64_t count, int64_t *exponents) {
    double products[LANES], product = 1;
    uint64_t biased = 0;
    for (int lane = 0; lane < LANES; lane++) products[lane] = 1;
    for (int64_t at = 0; at < count; at += LANES) {
#pragma GCC unroll 1 /* Unrolled, GCC no longer sees a vector in it. */
        for (int lane = 0; lane < LANES; lane++) {
            uint64_t bits;
            double mantissa;
            memcpy(&bits, values + at + lane, sizeof bits);
            biased += bits >> MANTISSA_BITS;
            bits = (bits & ((1ull << MANTISSA_BITS) - 1)) | (uint64_t)BIAS << MANTISSA_BITS;
            memcpy(&mantissa, &bits, sizeof bits);
            products[lane] *= mantissa;
        }
    }
    for (int lane = 0; lane < LANES; lane++) product *= products[lane];
    *exponents += (int64_t)biased - BIAS * count;
    return product;
}

CLONED_FOR_FMA double fastreg_log_weight(const fastreg_rows *rows) {
    double product = 1, weights[CHUNK];
    int64_t exponents = 0;
    for (int64_t first = 0; rows->weights.columns > 0 && first < rows->count; first += CHUNK) {
        int64_t count = rows->count - first < CHUNK ? rows->count - first : CHUNK, odd = 0;
        int exponent = 0;
        fastreg_read_weights(&rows->weights, first, count, 1, weights);
        while (count % LANES) weights[count++] = 1;
        for (int64_t at = 0; at < count; at++) odd += !(weights[at] >= 0x1p-1022);
        for (int64_t at = 0; odd > 0 && at < count; at++) { /* Zeros and subnormal numbers. */
            bool is_tiny = weights[at] > 0 && weights[at] < 0x1p-1022;
            weights[at] = is_tiny ? weights[at] * 0x1p100 : weights[at] > 0 ? weights[at] : 1;
            exponents -= 100 * is_tiny;
        }
        product = 2 * frexp(product * multiply(weights, count, &exponents), &exponent);
        exponents += exponent - 1;
    }
    return log(product) + log(2.0) * (double)exponents;
}
