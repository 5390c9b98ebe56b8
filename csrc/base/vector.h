/* Short vectors of doubles. A compiler without them gets vectors of one lane. */
#ifndef FASTREG_VECTOR_H
#define FASTREG_VECTOR_H

#include "double_double.h"

#ifdef __GNUC__
#pragma GCC diagnostic ignored "-Wpsabi" /* No vector crosses a call: all such are inlined. */
#ifndef VECTOR_LANES
#define VECTOR_LANES 4
#endif
typedef double vector __attribute__((vector_size(8 * VECTOR_LANES), aligned(8)));
#define LANE(values, lane) (values)[lane]
#else
#undef VECTOR_LANES
#define VECTOR_LANES 1
typedef double vector;
#define LANE(values, lane) (values)
#endif

#define VECTOR_AT(address) (*(vector *)(address))

/* total += factor * *values. Lane by lane, which the compiler makes one instruction. */
INLINE void add_multiple(vector *total, double factor, const double *values) {
    vector sum = *total, cells = VECTOR_AT(values);
    for (int lane = 0; lane < VECTOR_LANES; lane++)
        LANE(sum, lane) = fma(factor, LANE(cells, lane), LANE(sum, lane));
    *total = sum;
}

/* Without the volatile, GCC reads the cells again for each use. */
INLINE void load_once(vector *cells, const double *address) {
    *cells = *(const volatile vector *)address;
}

/* total += *left * *right. */
INLINE void add_products(vector *total, const vector *left, const vector *right) {
    vector sum = *total, a = *left, b = *right;
    for (int lane = 0; lane < VECTOR_LANES; lane++)
        LANE(sum, lane) = fma(LANE(a, lane), LANE(b, lane), LANE(sum, lane));
    *total = sum;
}

#endif
