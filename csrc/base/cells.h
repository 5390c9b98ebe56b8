/* Reading one cell of any type. */
#ifndef FASTREG_CELLS_H
#define FASTREG_CELLS_H

#include <string.h>

#include "double_double.h"
#include "library.h"

/* A 64-bit integer without these bits fits the 53 of a double. */
enum { LOW_BITS = 2047 };

#define LOAD(type) type value; memcpy(&value, address, sizeof value)

/* A cell's exact value. */
INLINE dd read_cell(fastreg_type type, const char *address) {
    switch (type) {
    case FASTREG_FLOAT64: { LOAD(double); return dd_of(value); }
    case FASTREG_FLOAT32: { LOAD(float); return dd_of(value); }
    case FASTREG_INT8: { LOAD(int8_t); return dd_of(value); }
    case FASTREG_INT16: { LOAD(int16_t); return dd_of(value); }
    case FASTREG_INT32: { LOAD(int32_t); return dd_of(value); }
    case FASTREG_UINT8: { LOAD(uint8_t); return dd_of(value); }
    case FASTREG_UINT16: { LOAD(uint16_t); return dd_of(value); }
    case FASTREG_UINT32: { LOAD(uint32_t); return dd_of(value); }
    case FASTREG_INT64: {
        LOAD(int64_t);
        return two_sum((double)(value - (value & LOW_BITS)), (double)(value & LOW_BITS));
    }
    case FASTREG_UINT64: {
        LOAD(uint64_t);
        return two_sum((double)(value - (value & LOW_BITS)), (double)(value & LOW_BITS));
    }
    default: return dd_of(*address != 0);
    }
}

INLINE const char *address_of(const fastreg_matrix *matrix, int64_t row, int64_t column) {
    int64_t offset = row * matrix->row_stride + column * matrix->column_stride;
    return (const char *)matrix->cells + offset;
}

INLINE dd shift_scale(fastreg_type type, const char *address, double scale, double shift) {
    dd cell = read_cell(type, address), shifted = two_sum(cell.high * scale, -shift);
    if (type != FASTREG_INT64 && type != FASTREG_UINT64) return shifted;
    return normalised(loose_sum(shifted, dd_of(cell.low * scale)));
}

#endif
