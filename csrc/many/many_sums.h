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
    int64_t *cuts;             /* The first window of each strip. */
} accumulator;

INLINE bool any_pending(const fastreg_many *job, int64_t first, int64_t last) {
    while (first < last && *status_of(job, first) != FASTREG_FIT_PENDING) first++;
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
    int64_t start, stop;
    select_item(&state->from, job, item, &start, &stop);
    if (stop - start > job->most_rows) return;
    state->work.start = start, state->work.stop = stop;
    if (job->details) {
        load_sums(&state->work, state->part);
        submit(&state->work, item, job->details->sums.shift, state->part, NULL, 1);
        return;
    }
    state->is_last = item + 1 == job->count;
    fastreg_take_shift(&state->from, start, stop, state->shift);
    if (stop - start <= STRIP_ROWS) {
        sum_part(state, start, stop);
    } else {
        clear_total(state);
        add_to_total(state, start, stop);
        read_total(state, state->part);
    }
    submit(&state->work, item, state->shift, state->part, NULL, 1);
}

/* Let sums decay from one place to a later one, and return the factor. Magnitudes and counts stay
 * as they are. */
INLINE double decay_sums(const accumulator *state, int64_t earlier, int64_t later, scalar *sums) {
    double factor = decay(&state->from, earlier, later);
    for (int64_t at = 0; factor != 1 && at < state->work.shape.magnitudes; at++)
        sums[at] = scalar_product(sums[at], scalar_of(dd_of(factor)));
    return factor;
}

/* Let the total decay up to a place, and stage rows likewise from here on. */
INLINE void advance(accumulator *state, int64_t now) {
    dd factor = dd_of(decay(&state->from, state->from.now, now));
    for (int64_t at = 0; factor.high != 1 && at < state->work.shape.magnitudes; at++)
        state->total[at] = dd_multiply(state->total[at], factor);
    state->from.now = now;
}

/* Cut the windows from an anchor on that hold it into strips, and return how many those are. At
 * most STRIP_ROWS rows enter in a strip, and as many leave. */
INLINE int64_t cut_strips(accumulator *state, int64_t anchor, int64_t last) {
    const int64_t *starts = state->work.job->starts;
    int64_t strips = 0, end = anchor;
    while (end < last && starts[end] <= anchor) {
        int64_t first = state->cuts[strips++] = end, stop = smaller(first + STRIP_ROWS, last);
        int64_t latest = smaller(starts[first] + STRIP_ROWS, anchor);
        while (end < stop && starts[end] <= latest) end++;
    }
    state->cuts[strips] = end;
    return strips;
}

/* Prefetch where the results of a window go, and a row of the next strip. */
INLINE void prefetch_scattered(const accumulator *state, int64_t place) {
    const fastreg_many *job = state->work.job;
    int64_t n = state->work.shape.n, p = state->work.shape.p, item = result_of(job, place);
    for (int64_t last = 0; last < 2; last++) {
        PREFETCH(job->coef + (item + last) * n * p - last);
        PREFETCH(job->errors + (item + last) * n * p - last);
        PREFETCH(job->origins + (item + last) * n - last);
    }
    for (int layer = 0; layer < FASTREG_SCALARS; layer++)
        PREFETCH(job->scalars + (layer * job->count + item) * p);
    for (int layer = 0; layer < FASTREG_COUNTS; layer++)
        PREFETCH(job->counts + layer * job->count + item);
    fastreg_prefetch_row(&state->from, place + STRIP_ROWS);
}

/* Fit the windows of a strip. `common` has the rows before the anchor that all of them hold, and
 * the total those from the anchor on. Leave the sums of the strip's own rows in `part`. */
INLINE void fit_strip(accumulator *state, const scalar *common, int64_t start, int64_t stop) {
    const fastreg_many *job = state->work.job;
    const int64_t *starts = job->starts;
    int64_t size = state->work.shape.size;
    stage(state, starts[start], starts[stop - 1]);
    scalar *shared = state->suffixes + state->staged.rows * size;
    for (int64_t at = 0; at < size; at++)
        shared[at] = scalar_sum(common[at], scalar_of(state->total[at]));
    for (int64_t row = state->staged.rows - 1; row >= 0; row--, shared -= size)
        add_counted_row(state, row, shared, shared - size);

    stage(state, start, stop);
    memset(state->part, 0, sizeof(scalar) * (size_t)size);
    double since_start = 1;
    for (int64_t end = start; end < stop && !state->work.is_stopped; end++) {
        if (end > start) since_start *= decay_sums(state, end - 1, end, state->part);
        add_counted_row(state, end - start, state->part, state->part);
        state->work.start = starts[end], state->work.stop = end + 1;
        if (IS_EXTENDED && !any_pending(job, end, end + 1)) continue;
        if (job->order) prefetch_scattered(state, end);
        const scalar *suffix = state->suffixes + (starts[end] - starts[start]) * size;
        submit(&state->work, end, state->shift, state->part, suffix, since_start);
    }
}

/* Fit the windows before `last` that end at or after the place `anchor`, and hold it. Return the
 * next. Each is a suffix of the rows before the anchor, and a prefix of those from it on. The next
 * starts after the anchor, so that each row is in the prefixes of one and the suffixes of one. */
CLONED_FOR_FMA static int64_t fit_windows(accumulator *state, int64_t anchor, int64_t last) {
    const fastreg_many *job = state->work.job;
    const int64_t *starts = job->starts, *cuts = state->cuts;
    int64_t size = state->work.shape.size, strips = cut_strips(state, anchor, last);
    if (!fastreg_take_shift(&state->from, anchor, starts[anchor] - 1, state->shift))
        fastreg_take_shift(&state->from, anchor, cuts[strips], state->shift);
    state->from.now = anchor;
    clear_total(state);
    for (int64_t index = strips - 1, added = anchor; index >= 0; index--) {
        add_to_total(state, starts[cuts[index + 1] - 1], added);
        read_total(state, state->common + index * size);
        added = starts[cuts[index + 1] - 1];
    }

    clear_total(state);
    for (int64_t index = 0; index < strips; index++) {
        int64_t start = cuts[index], stop = cuts[index + 1];
        if (should_stop(&state->work, STRIP_ROWS * state->work.shape.width * size)) break;
        bool is_pending = any_pending(job, start, stop);
        if (is_pending) {
            advance(state, start);
            decay_sums(state, anchor, start, state->common + index * size);
            fit_strip(state, state->common + index * size, start, stop);
        }
        advance(state, stop - 1);
        if (!is_pending) sum_part(state, start, stop);
        add_part_to_total(state);
    }
    return cuts[strips];
}

/* The most strips that the windows of one anchor take. */
static int64_t most_strips(const fastreg_many *job, int64_t first, int64_t last) {
    if (!job->window) return 0;
    int64_t windows = smaller(job->window, last - first);
    int64_t leaving = smaller(job->window, job->starts[last - 1] - job->starts[first]);
    return smaller(windows, (windows + leaving) / STRIP_ROWS + 2);
}

static void lay_out_robust(solver *work, char *memory, int64_t *used) {
    const fastreg_many *job = work->job;
    int64_t pitch = work->shape.design_pitch, rows = job->rows.count;
    int64_t lags = smaller(lags_for(job, rows), smaller(rows, job->most_rows));
    work->bread = take_memory(memory, used, (work->shape.n + 2) * pitch, sizeof(scalar));
    work->robust_shift = take_memory(memory, used, work->shape.width, sizeof(double));
    work->influences = take_memory(memory, used, (lags + 1) * pitch, sizeof(double));
    work->variances = take_memory(memory, used, pitch, sizeof(double));
}

static int64_t lay_out(accumulator *state, char *memory, int64_t strips) {
    solver *work = &state->work;
    strip *staged = &state->staged;
    int64_t used = 0, size = work->shape.size, cells = STRIP_ROWS * work->shape.pitch;
    work->gram = take_memory(memory, &used, size, sizeof(number));
    work->line_starts = take_memory(memory, &used, work->shape.width, sizeof(int64_t));
    work->queued = take_memory(memory, &used, LANES * size, sizeof(scalar));
    work->lower = take_memory(memory, &used, size, sizeof(number));
    work->inverse = take_memory(memory, &used, size, sizeof(number));
    work->columns = take_memory(memory, &used, work->shape.width, sizeof(column));
    work->dependence = lay_out_dependence(&work->shape, memory, &used);
    staged->weighted = staged->cells = take_memory(memory, &used, cells, sizeof(double));
    if (IS_EXTENDED) staged->lows = take_memory(memory, &used, cells, sizeof(double));
    else if (work->job->rows.weights.columns || work->job->clock)
        staged->weighted = take_memory(memory, &used, cells, sizeof(double));
    state->shift = take_memory(memory, &used, work->shape.width, sizeof(double));
    state->total = take_memory(memory, &used, size, sizeof(dd));
    state->part = take_memory(memory, &used, size, sizeof(scalar));
    int64_t suffixes = smaller(work->job->window, STRIP_ROWS) + 1;
    state->suffixes = take_memory(memory, &used, suffixes * size, sizeof(scalar));
    state->common = take_memory(memory, &used, strips * size, sizeof(scalar));
    state->cuts = take_memory(memory, &used, strips + 1, sizeof(int64_t));
    if (work->job->covariance) lay_out_robust(work, memory, &used);
    return used;
}

fastreg_status FIT_RANGE(const fastreg_many *job, const layout *shape, int64_t first,
                         int64_t last) {
    if (first == last) return FASTREG_OK;
    accumulator state = {.work = {.job = job, .shape = *shape},
                         .from = {.rows = job->rows, .order = job->order}};
    state.from.drops_missing = job->drops_missing;
    if (job->clock) state.from.clock = run_of(job->clock, job->count, 0);
    state.work.from = &state.from, state.work.staged = &state.staged;
    int64_t strips = most_strips(job, first, last);
    char *memory = calloc((size_t)lay_out(&state, NULL, strips) + 64, 1);
    if (!memory) return FASTREG_NO_MEMORY;
    lay_out(&state, memory + -(uintptr_t)memory % 64, strips);
    for (int64_t i = 0; i < shape->width; i++) state.work.line_starts[i] = line_start(shape, i);
    for (int64_t item = first; item < last && !state.work.is_stopped;) {
        if (!any_pending(job, item, item + 1)) item++;
        else if (job->window) item = fit_windows(&state, item, last);
        else fit_item(&state, item++);
    }
    if (state.work.waiting) solve_waiting(&state.work);
    free(memory);
    return state.work.is_stopped ? FASTREG_INTERRUPTED : FASTREG_OK;
}
