/* The origin about which moments are summed. Any point amid the data keeps them from cancelling. */
#include "blocks.h"
#include "cells.h"

enum { MAX_SAMPLES = 63, MIN_SAMPLES = 5, ROWS_PER_SAMPLE = 512 };

/* Counting ranks has no branch to mispredict, which beats selection at this size. */
CLONED_FOR_FMA static double median(const double *values, int count) {
    for (int candidate = 0; candidate < count; candidate++) {
        int64_t less = 0, same = 0;
        for (int other = 0; other < count; other++) {
            less += values[other] < values[candidate];
            same += values[other] == values[candidate];
        }
        if (less <= count / 2 && count / 2 < less + same) return values[candidate];
    }
    return 0.0;
}

/* Take a row of positive weight from each of some equal stretches, and return their number. */
static int pick_rows(const fastreg_rows *rows, int64_t *picked) {
    int64_t stretches = (rows->count / ROWS_PER_SAMPLE) | 1;
    if (stretches > MAX_SAMPLES) stretches = MAX_SAMPLES;
    if (stretches < MIN_SAMPLES) stretches = rows->count < MIN_SAMPLES ? rows->count : MIN_SAMPLES;
    int count = 0;
    for (int64_t stretch = 0; stretch < stretches; stretch++) {
        int64_t length = rows->count / stretches, row = stretch * length;
        int64_t stop = stretch + 1 < stretches ? row + length : rows->count;
        while (row < stop && rows->weights.columns > 0 && fastreg_read(&rows->weights, row, 0) == 0)
            row++;
        if (row < stop) picked[count++] = row;
    }
    return count;
}

static void medians(const fastreg_matrix *matrix, const int64_t *picked, int count, double *out) {
    for (int64_t column = 0; column < matrix->columns; column++) {
        double values[MAX_SAMPLES];
        for (int sample = 0; sample < count; sample++)
            values[sample] = fastreg_read(matrix, picked[sample], column);
        out[column] = median(values, count);
    }
}

static void prefetch_ends(const fastreg_matrix *matrix, int64_t row) {
    if (!matrix->columns) return;
    PREFETCH(address_of(matrix, row, 0));
    PREFETCH(address_of(matrix, row, matrix->columns - 1));
}

void fastreg_choose_shift(const fastreg_rows *rows, double *shift) {
    int64_t picked[MAX_SAMPLES];
    int count = pick_rows(rows, picked);
    /* The rows lie far apart, so their cache misses had best overlap. */
    for (int sample = 0; sample < count; sample++)
        prefetch_ends(&rows->x, picked[sample]), prefetch_ends(&rows->y, picked[sample]);
    medians(&rows->x, picked, count, shift);
    shift[rows->x.columns] = 0.0;
    medians(&rows->y, picked, count, shift + design_of(rows));
}
