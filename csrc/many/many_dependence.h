/* Exact dependences among the columns of one item, as of a full set of dummies. In double-double.
 *
 * For each column that the factor leaves out, its line of the inverse of L is a null vector. The
 * minimum-norm fit is the one that is orthogonal to all of those. */

/* Zero the negligible entries of the vector that ends at i. Return whether it is surely null. */
INLINE bool is_null_vector(solver *work, int64_t i, dd *entries) {
    column *columns = work->columns;
    double squares = 0, size = 0;
    for (int64_t j = 0; j <= i; j++)
        squares += entries[j].high * entries[j].high * columns[j].error_square;
    bool is_sure = fabs(columns[i].pivot) <= MAX_NULL_RESIDUAL * MAX_NULL_RESIDUAL * squares;
    dd mean = dd_of(0);
    for (int64_t j = 0; j <= i; j++) {
        double term = fabs(entries[j].high) * sqrt(columns[j].error_square / squares);
        if (!(term >= MIN_NULL_TERM)) entries[j] = dd_of(0);
        if (entries[j].high == 0) continue;
        double ratio = sqrt(columns[j].norm / columns[i].norm);
        double unevenness =
            sqrt(columns[j].error_square * work->gram[work->shape.magnitudes + j].high);
        is_sure &= term * MAX_RATIO_OF_NORMS > 1 && unevenness < MAX_NORM_OVER_CELL;
        is_sure &= ratio < MAX_RATIO_OF_NORMS && ratio * MAX_RATIO_OF_NORMS > 1;
        columns[j].is_aliased = 1;
        mean = dd_add(mean, dd_multiply(entries[j], columns[j].mean));
        size += fabs(entries[j].high * columns[j].mean.high);
    }
    work->is_intercept_aliased |= fabs(mean.high) > 4 * MAX_NULL_RESIDUAL * size;
    return is_sure;
}

INLINE bool is_dependent(const column *own) { return own->reciprocal.high == 0 && !own->is_null; }

/* Subtract from some values, `step` bytes apart, their projection on `count` entries. */
INLINE void project_out(const dd *entries, int64_t count, dd *values, size_t step) {
    dd product = dd_of(0), square = dd_of(0);
    for (int64_t j = 0; j < count; j++) {
        product = dd_add(product, dd_multiply(entries[j], *(dd *)((char *)values + j * step)));
        square = dd_add(square, dd_multiply(entries[j], entries[j]));
    }
    dd multiple = dd_divide(product, square);
    for (int64_t j = 0; j < count; j++) {
        dd *value = (dd *)((char *)values + j * step);
        *value = dd_subtract(*value, dd_multiply(multiple, entries[j]));
    }
}

INLINE bool find_null_space(solver *work) {
    bool are_sure = true;
    for (int64_t i = 0; i < work->shape.n; i++) {
        if (!is_dependent(work->columns + i)) continue;
        if (should_stop(work, i * i)) return false;
        dd *entries = line_of(work, work->inverse, i);
        are_sure &= is_null_vector(work, i, entries);
        for (int64_t k = 0; k < i; k++)
            if (is_dependent(work->columns + k))
                project_out(line_of(work, work->inverse, k), k + 1, entries, sizeof(dd));
    }
    return are_sure;
}

INLINE void to_min_norm(solver *work) {
    for (int64_t i = 0; i < work->shape.n; i++)
        if (is_dependent(work->columns + i))
            project_out(line_of(work, work->inverse, i), i + 1, &work->columns->coefficient,
                        sizeof(column));
}
