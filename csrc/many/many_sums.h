/* The sums of each item or window, for many_solve.h. Rows are only ever added.
 *
 * The including file also defines sum_strip, add_row, and the name FIT_RANGE. */
#include <stdlib.h>

typedef struct {
    solver work;
    source from;
    strip staged;
    bool is_last; /* Whether no item follows the one in hand. */
    double *shift;
    dd *total;               /* Over strips, so that its error does not grow with the rows. */
    scalar *part;            /* The sums of one strip. */
    scalar *suffixes, *rests; /* For windows: see fit_windows. */
} summer;

INLINE int64_t smaller(int64_t a, int64_t b) { return a < b ? a : b; }

INLINE bool any_pending(const fastreg_many *job, int64_t first, int64_t last) {
    const int64_t *statuses = job->counts + FASTREG_STATUSES * job->count;
    while (first < last && statuses[first] != FASTREG_FIT_PENDING) first++;
    return first < last;
}

INLINE void stage(summer *sums, int64_t start, int64_t stop) {
    fastreg_stage(&sums->from, &sums->work.shape, sums->shift, start, stop, &sums->staged);
}

INLINE void clear_total(summer *sums) {
    memset(sums->total, 0, sizeof(dd) * (size_t)sums->work.shape.size);
}

INLINE void read_total(const summer *sums, scalar *out) {
    for (int64_t at = 0; at < sums->work.shape.size; at++) out[at] = scalar_of(sums->total[at]);
}

/* Leave the sums of the first strip of some rows in `part`. */
INLINE void take_part(summer *sums, int64_t start, int64_t stop) {
    const layout *shape = &sums->work.shape;
    stage(sums, start, stop);
    /* In a batch, the next item follows the last strip. */
    const fastreg_many *job = sums->work.job;
    int64_t next = start + sums->staged.rows;
    bool ends_item = !job->starts && !job->window && next == stop;
    if (!IS_EXTENDED && !(ends_item && sums->is_last))
        fastreg_look_ahead(&sums->from, job, ends_item, ends_item ? 0 : next, &sums->staged);
    sum_strip(shape, &sums->staged, sums->part);
    for (int kind = 0; kind < KINDS; kind++)
        sums->part[shape->counts + kind] = scalar_of(dd_of(sums->staged.tally[kind]));
}

INLINE void add_part_to_total(summer *sums) {
    for (int64_t at = 0; at < sums->work.shape.size; at++)
        sums->total[at] = dd_add(sums->total[at], widened(sums->part[at]));
}

CLONED_FOR_FMA static void add_to_total(summer *sums, int64_t start, int64_t stop) {
    int64_t products = STRIP_ROWS * sums->work.shape.size;
    for (; start < stop && !should_stop(&sums->work, products); start += STRIP_ROWS) {
        take_part(sums, start, stop);
        add_part_to_total(sums);
    }
}

INLINE void add_counted_row(const summer *sums, int64_t row, const scalar *before, scalar *out) {
    const layout *shape = &sums->work.shape;
    add_row(shape, &sums->staged, row, before, out);
    for (int64_t kind = 0, at = shape->counts; kind < KINDS; kind++, at++)
        out[at] = scalar_sum(before[at], scalar_of(dd_of(sums->staged.kinds[row] == kind)));
}

CLONED_FOR_FMA static void fit_item(summer *sums, int64_t item) {
    const fastreg_many *job = sums->work.job;
    int64_t start = job->starts ? job->starts[item] : 0;
    int64_t stop = job->starts ? job->stops[item] : job->rows.count;
    if (stop - start > job->most_rows || !any_pending(job, item, item + 1)) return;
    fastreg_rows *rows = &sums->from.rows;
    sums->is_last = item + 1 == job->count;
    rows->x.cells = (const char *)job->rows.x.cells + item * job->x_step;
    rows->y.cells = (const char *)job->rows.y.cells + item * job->y_step;
    if (rows->weights.columns)
        rows->weights.cells = (const char *)job->rows.weights.cells + item * job->weights_step;
    fastreg_take_shift(&sums->from, start, stop, sums->shift);
    if (stop - start <= STRIP_ROWS) {
        take_part(sums, start, stop);
    } else {
        clear_total(sums);
        add_to_total(sums, start, stop);
        read_total(sums, sums->part);
    }
    submit(&sums->work, item, sums->shift, sums->part, NULL);
}

/* Where the window that ends at a row starts, if that is before the anchor. Else the anchor. */
INLINE int64_t opening(const fastreg_many *job, int64_t anchor, int64_t end) {
    return anchor == 0 ? 0 : smaller(end - job->window + 1, anchor);
}

/* Fit the windows that end from `first` to before `last`, all of which hold the row `anchor`.
 *
 * Each is a suffix of the rows before the anchor, and a prefix of those from it on. They are taken
 * a strip at a time. What all windows of a strip have of the suffix is its rest. */
CLONED_FOR_FMA static void fit_windows(summer *sums, int64_t anchor, int64_t first, int64_t last) {
    const fastreg_many *job = sums->work.job;
    int64_t size = sums->work.shape.size, strips = (last - first + STRIP_ROWS - 1) / STRIP_ROWS;
    if (!fastreg_take_shift(&sums->from, anchor, last, sums->shift))
        fastreg_take_shift(&sums->from, anchor - 1, opening(job, anchor, first) - 1, sums->shift);
    clear_total(sums);
    for (int64_t index = strips - 1, added = anchor; index >= 0; index--) {
        int64_t start = opening(job, anchor, smaller(first + (index + 1) * STRIP_ROWS, last));
        add_to_total(sums, start, added);
        read_total(sums, sums->rests + index * size);
        added = start;
    }

    clear_total(sums);
    add_to_total(sums, anchor, first);
    for (int64_t start = first; start < last; start += STRIP_ROWS) {
        int64_t stop = smaller(start + STRIP_ROWS, last);
        if (should_stop(&sums->work, STRIP_ROWS * sums->work.shape.width * size)) return;
        if (!any_pending(job, start, stop)) {
            add_to_total(sums, start, stop);
            continue;
        }
        stage(sums, opening(job, anchor, start), opening(job, anchor, stop));
        int64_t leaving = sums->staged.rows;
        scalar *shared = sums->suffixes + leaving * size;
        const scalar *rest = sums->rests + (start - first) / STRIP_ROWS * size;
        for (int64_t at = 0; at < size; at++)
            shared[at] = scalar_sum(rest[at], scalar_of(sums->total[at]));
        for (int64_t row = leaving - 1; row >= 0; row--, shared -= size)
            add_counted_row(sums, row, shared, shared - size);

        stage(sums, start, stop);
        memset(sums->part, 0, sizeof(scalar) * (size_t)size);
        for (int64_t row = 0; row < stop - start && !sums->work.is_stopped; row++) {
            add_counted_row(sums, row, sums->part, sums->part);
            const scalar *suffix = sums->suffixes + smaller(row, leaving) * size;
            if (any_pending(job, start + row, start + row + 1))
                submit(&sums->work, start + row, sums->shift, suffix, sums->part);
        }
        add_part_to_total(sums);
    }
}

/* Hand out the next `count` entries of some memory. With no memory, only add up their bytes. */
static void *carve(char *memory, int64_t *used, int64_t count, size_t size) {
    int64_t start = *used;
    *used += (count * (int64_t)size + 63) / 64 * 64;
    return memory ? memory + start : NULL;
}

static int64_t lay_out(summer *sums, char *memory, int64_t windows) {
    solver *work = &sums->work;
    strip *staged = &sums->staged;
    int64_t used = 0, size = work->shape.size, cells = STRIP_ROWS * work->shape.pitch;
    work->sums = carve(memory, &used, size, sizeof(number));
    work->lower = carve(memory, &used, size, sizeof(number));
    work->inverse = carve(memory, &used, size, sizeof(number));
    work->columns = carve(memory, &used, work->shape.width, sizeof(column));
    staged->weighted = staged->cells = carve(memory, &used, cells, sizeof(double));
    if (IS_EXTENDED) staged->lows = carve(memory, &used, cells, sizeof(double));
    else if (work->job->rows.weights.columns)
        staged->weighted = carve(memory, &used, cells, sizeof(double));
    sums->shift = carve(memory, &used, work->shape.width, sizeof(double));
    sums->total = carve(memory, &used, size, sizeof(dd));
    sums->part = carve(memory, &used, size, sizeof(scalar));
    int64_t suffixes = smaller(windows, STRIP_ROWS) + 1;
    sums->suffixes = carve(memory, &used, suffixes * size, sizeof(scalar));
    sums->rests = carve(memory, &used, (windows / STRIP_ROWS + 1) * size, sizeof(scalar));
    return used;
}

fastreg_status FIT_RANGE(const fastreg_many *job, const layout *shape, int64_t first,
                         int64_t last) {
    summer sums = {.work = {.job = job, .shape = *shape},
                   .from = {job->rows, job->order, job->drops_missing}};
    int64_t window = job->window, windows = smaller(window, last - first);
    char *memory = calloc((size_t)lay_out(&sums, NULL, windows) + 64, 1);
    if (!memory) return FASTREG_NO_MEMORY;
    lay_out(&sums, memory + -(uintptr_t)memory % 64, windows);
    for (int64_t item = first, next; item < last && !sums.work.is_stopped; item = next) {
        next = window ? smaller(item - item % window + window, last) : item + 1;
        if (!window) fit_item(&sums, item);
        else if (any_pending(job, item, next)) fit_windows(&sums, item - item % window, item, next);
    }
    if (sums.work.waiting) solve_waiting(&sums.work);
    free(memory);
    return sums.work.is_stopped ? FASTREG_INTERRUPTED : FASTREG_OK;
}
