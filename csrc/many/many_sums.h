/* The Gram matrix of each item or window, for many_solve.h. Rows are only ever added.
 *
 * The including file also defines sum_strip, add_row, lay_out_dependence and the name FIT_RANGE. */
#include <stdlib.h>

typedef struct {
    solver work;
    source from;
    strip staged;
    bool is_last; /* Whether no item follows the current one. */
    double *shift;
    dd *total;                 /* Over strips, so that its error does not grow with the rows. */
    scalar *part;              /* The sums of one strip. */
    scalar *suffixes, *common; /* For windows: see fit_windows. */
} accumulator;

INLINE bool any_pending(const fastreg_many *job, int64_t first, int64_t last) {
    const int64_t *statuses = job->counts + FASTREG_STATUSES * job->count;
    while (first < last && statuses[first] != FASTREG_FIT_PENDING) first++;
    return first < last;
}

INLINE void stage(accumulator *state, int64_t start, int64_t stop) {
    fastreg_stage(&state->from, &state->work.shape, state->shift, start, stop, &state->staged);
}

INLINE void clear_total(accumulator *state) {
    memset(state->total, 0, sizeof(dd) * (size_t)state->work.shape.size);
}

INLINE void read_total(const accumulator *state, scalar *out) {
    for (int64_t at = 0; at < state->work.shape.size; at++) out[at] = scalar_of(state->total[at]);
}

/* Leave the sums of the first strip of some rows in `part`. */
INLINE void sum_part(accumulator *state, int64_t start, int64_t stop) {
    const layout *shape = &state->work.shape;
    stage(state, start, stop);
    /* In a batch, the next item follows the last strip. */
    const fastreg_many *job = state->work.job;
    int64_t next = start + state->staged.rows;
    bool ends_item = !job->starts && !job->window && next == stop;
    if (!IS_EXTENDED && !(ends_item && state->is_last))
        fastreg_plan_prefetch(&state->from, job, ends_item, ends_item ? 0 : next, &state->staged);
    sum_strip(shape, &state->staged, state->part);
    for (int kind = 0; kind < KINDS; kind++)
        state->part[shape->counts + kind] = scalar_of(dd_of(state->staged.tally[kind]));
}

INLINE void add_part_to_total(accumulator *state) {
    for (int64_t at = 0; at < state->work.shape.size; at++)
        state->total[at] = dd_add(state->total[at], widened(state->part[at]));
}

CLONED_FOR_FMA static void add_to_total(accumulator *state, int64_t start, int64_t stop) {
    int64_t products = STRIP_ROWS * state->work.shape.size;
    for (; start < stop && !should_stop(&state->work, products); start += STRIP_ROWS) {
        sum_part(state, start, stop);
        add_part_to_total(state);
    }
}

INLINE void add_counted_row(const accumulator *state, int64_t row, const scalar *before,
                            scalar *out) {
    const layout *shape = &state->work.shape;
    add_row(shape, &state->staged, row, before, out);
    for (int64_t kind = 0, at = shape->counts; kind < KINDS; kind++, at++)
        out[at] = scalar_sum(before[at], scalar_of(dd_of(state->staged.kinds[row] == kind)));
}

CLONED_FOR_FMA static void fit_item(accumulator *state, int64_t item) {
    const fastreg_many *job = state->work.job;
    int64_t start = job->starts ? job->starts[item] : 0;
    int64_t stop = job->starts ? job->stops[item] : job->rows.count;
    if (stop - start > job->most_rows || !any_pending(job, item, item + 1)) return;
    state->work.start = start, state->work.stop = stop;
    if (job->details) {
        load_sums(&state->work, state->part);
        submit(&state->work, item, job->details->sums.shift, state->part, NULL);
        return;
    }
    fastreg_rows *rows = &state->from.rows;
    state->is_last = item + 1 == job->count;
    rows->x.cells = (const char *)job->rows.x.cells + item * job->x_step;
    rows->y.cells = (const char *)job->rows.y.cells + item * job->y_step;
    if (rows->weights.columns)
        rows->weights.cells = (const char *)job->rows.weights.cells + item * job->weights_step;
    fastreg_take_shift(&state->from, start, stop, state->shift);
    if (stop - start <= STRIP_ROWS) {
        sum_part(state, start, stop);
    } else {
        clear_total(state);
        add_to_total(state, start, stop);
        read_total(state, state->part);
    }
    submit(&state->work, item, state->shift, state->part, NULL);
}

/* Where the window that ends at a row starts, if that is before the anchor. Else the anchor. */
INLINE int64_t window_start(const fastreg_many *job, int64_t anchor, int64_t end) {
    return anchor == 0 ? 0 : smaller(end - job->window + 1, anchor);
}

/* Fit the windows that end from `first` to before `last`, all of which hold the row `anchor`.
 *
 * Each is a suffix of the rows before the anchor, and a prefix of those from it on. They are taken
 * a strip at a time. `common` has the part of the suffix that all windows of a strip hold. */
CLONED_FOR_FMA static void fit_windows(accumulator *state, int64_t anchor, int64_t first,
                                       int64_t last) {
    const fastreg_many *job = state->work.job;
    int64_t size = state->work.shape.size, strips = (last - first + STRIP_ROWS - 1) / STRIP_ROWS;
    if (!fastreg_take_shift(&state->from, anchor, last, state->shift))
        fastreg_take_shift(&state->from, anchor - 1, window_start(job, anchor, first) - 1,
                           state->shift);
    clear_total(state);
    for (int64_t index = strips - 1, added = anchor; index >= 0; index--) {
        int64_t start = window_start(job, anchor, smaller(first + (index + 1) * STRIP_ROWS, last));
        add_to_total(state, start, added);
        read_total(state, state->common + index * size);
        added = start;
    }

    clear_total(state);
    add_to_total(state, anchor, first);
    for (int64_t start = first; start < last; start += STRIP_ROWS) {
        int64_t stop = smaller(start + STRIP_ROWS, last);
        if (should_stop(&state->work, STRIP_ROWS * state->work.shape.width * size)) return;
        if (!any_pending(job, start, stop)) {
            add_to_total(state, start, stop);
            continue;
        }
        stage(state, window_start(job, anchor, start), window_start(job, anchor, stop));
        int64_t leaving = state->staged.rows;
        scalar *shared = state->suffixes + leaving * size;
        const scalar *common = state->common + (start - first) / STRIP_ROWS * size;
        for (int64_t at = 0; at < size; at++)
            shared[at] = scalar_sum(common[at], scalar_of(state->total[at]));
        for (int64_t row = leaving - 1; row >= 0; row--, shared -= size)
            add_counted_row(state, row, shared, shared - size);

        stage(state, start, stop);
        memset(state->part, 0, sizeof(scalar) * (size_t)size);
        for (int64_t row = 0; row < stop - start && !state->work.is_stopped; row++) {
            add_counted_row(state, row, state->part, state->part);
            const scalar *suffix = state->suffixes + smaller(row, leaving) * size;
            state->work.stop = start + row + 1;
            state->work.start = state->work.stop - smaller(job->window, state->work.stop);
            if (any_pending(job, start + row, start + row + 1))
                submit(&state->work, start + row, state->shift, suffix, state->part);
        }
        add_part_to_total(state);
    }
}

static int64_t lay_out(accumulator *state, char *memory, int64_t windows) {
    solver *work = &state->work;
    strip *staged = &state->staged;
    int64_t used = 0, size = work->shape.size, cells = STRIP_ROWS * work->shape.pitch;
    work->gram = take_memory(memory, &used, size, sizeof(number));
    work->lower = take_memory(memory, &used, size, sizeof(number));
    work->inverse = take_memory(memory, &used, size, sizeof(number));
    work->columns = take_memory(memory, &used, work->shape.width, sizeof(column));
    work->dependence = lay_out_dependence(&work->shape, memory, &used);
    staged->weighted = staged->cells = take_memory(memory, &used, cells, sizeof(double));
    if (IS_EXTENDED) staged->lows = take_memory(memory, &used, cells, sizeof(double));
    else if (work->job->rows.weights.columns)
        staged->weighted = take_memory(memory, &used, cells, sizeof(double));
    state->shift = take_memory(memory, &used, work->shape.width, sizeof(double));
    state->total = take_memory(memory, &used, size, sizeof(dd));
    state->part = take_memory(memory, &used, size, sizeof(scalar));
    int64_t suffixes = smaller(windows, STRIP_ROWS) + 1;
    state->suffixes = take_memory(memory, &used, suffixes * size, sizeof(scalar));
    state->common = take_memory(memory, &used, (windows / STRIP_ROWS + 1) * size, sizeof(scalar));
    return used;
}

fastreg_status FIT_RANGE(const fastreg_many *job, const layout *shape, int64_t first,
                         int64_t last) {
    accumulator state = {.work = {.job = job, .shape = *shape},
                         .from = {job->rows, job->order, job->drops_missing}};
    state.work.from = &state.from;
    int64_t window = job->window, windows = smaller(window, last - first);
    char *memory = calloc((size_t)lay_out(&state, NULL, windows) + 64, 1);
    if (!memory) return FASTREG_NO_MEMORY;
    lay_out(&state, memory + -(uintptr_t)memory % 64, windows);
    for (int64_t item = first, next; item < last && !state.work.is_stopped; item = next) {
        next = window ? smaller(item - item % window + window, last) : item + 1;
        if (!window) fit_item(&state, item);
        else if (any_pending(job, item, next))
            fit_windows(&state, item - item % window, item, next);
    }
    if (state.work.waiting) solve_waiting(&state.work);
    free(memory);
    return state.work.is_stopped ? FASTREG_INTERRUPTED : FASTREG_OK;
}
