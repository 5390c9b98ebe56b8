/* The arithmetic of Python's DoubleDouble. NumPy would take dozens of passes for one operation. */
#include "double_double.h"
#include "library.h"

/* The numbers along the last axis of an array. Broadcast words have a step of 0. */
typedef struct {
    const double *high, *low;
    int64_t high_step, low_step;
} line;

/* The line of an array that is broadcast to line `index` of a shape. */
INLINE line line_of(const fastreg_array *array, int64_t axes, const int64_t *shape, int64_t index) {
    static const double ZERO = 0;
    int64_t last = array->axes - 1, size = last > 0 ? array->shape[last] : 1;
    int64_t step = size > 1, start = 0;
    for (int64_t own = last - 1, axis = axes - 2; own > 0; own--, axis--) {
        if (array->shape[own] > 1) start += index % shape[axis] * size;
        index /= shape[axis], size *= array->shape[own];
    }
    const double *high = array->words + start;
    if (array->shape[0] == 1) return (line){high, &ZERO, step, 0};
    return (line){high, high + size, step, step};
}

INLINE dd entry(line of, int64_t at) {
    return (dd){of.high[at * of.high_step], of.low[at * of.low_step]};
}

INLINE dd combined(fastreg_operation operation, dd a, dd b) {
    switch (operation) {
    case FASTREG_ADD: return dd_add(a, b);
    case FASTREG_SUBTRACT: return dd_subtract(a, b);
    case FASTREG_MULTIPLY: return dd_multiply(a, b);
    default: return dd_divide(a, b);
    }
}

INLINE dd dot(line a, line b, int64_t length) {
    dd total = {0, 0};
    double third = 0;
    for (int64_t at = 0; at < length; at++)
        total = add_to_three_words(total, &third, loose_product(entry(a, at), entry(b, at)));
    return two_sum(total.high, total.low + third);
}

CLONED_FOR_FMA static void apply(fastreg_operation operation, const fastreg_array *operands,
                                 int64_t axes, const int64_t *shape, double *out) {
    int64_t lines = 1, length = axes > 0 ? shape[axes - 1] : 1;
    for (int64_t axis = 0; axis < axes - 1; axis++) lines *= shape[axis];
    for (int64_t index = 0; index < lines; index++) {
        line a = line_of(operands, axes, shape, index);
        line b = line_of(operands + 1, axes, shape, index);
        if (operation == FASTREG_DOT) {
            dd_set(run_of(out, lines, 0), index, dot(a, b, length));
            continue;
        }
        dd_run results = run_of(out, lines * length, index * length);
        for (int64_t at = 0; at < length; at++)
            dd_set(results, at, combined(operation, entry(a, at), entry(b, at)));
    }
}

void fastreg_extended_apply(fastreg_operation operation, const fastreg_array *operands,
                            int64_t axes, const int64_t *shape, double *out) {
    apply(operation, operands, axes, shape, out);
}
