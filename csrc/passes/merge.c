/* Adding the Gram matrices of chunks of rows, each of which is about its own shift. */
#include <stdlib.h>
#include <string.h>

#include "double_double.h"
#include "library.h"
#include "tolerances.h"

/* Of one column of a chunk: the change of its shift, and its total before and after that. */
typedef struct {
    dd delta, total, new_total;
} column;

INLINE int64_t total_at(int64_t n, int64_t i) { return i < n ? n * (n + 2) + i : i * (n + 2) + n; }
INLINE int64_t square_at(int64_t n, int64_t i) { return i * (n + 2) + (i <= n ? i : n + 1); }

CLONED_FOR_FMA static void add_recentered(int64_t n, int64_t width, const fastreg_chunk *chunk,
                                          const double *shift, column *columns, dd_run out) {
    dd_run gram = run_of(chunk->gram, width * (n + 2), 0);
    dd weight = dd_get(gram, total_at(n, n));
    for (int64_t i = 0; i < width; i++) {
        column *own = columns + i;
        own->delta = two_sum(chunk->shift[i], -shift[i]);
        own->total = dd_get(gram, total_at(n, i));
        own->new_total = dd_add(own->total, dd_multiply(own->delta, weight));
        for (int64_t at = i * (n + 2), j = 0; at <= square_at(n, i); at++, j++) {
            const column *other = j <= n ? columns + j : own;
            dd change = dd_add(dd_multiply(own->delta, other->new_total),
                               dd_multiply(other->delta, own->total));
            dd_set(out, at, dd_add(dd_get(out, at), dd_add(dd_get(gram, at), change)));
        }
    }
}

fastreg_status fastreg_merge(int64_t n, int64_t width, const fastreg_chunk *chunks, double *gram,
                             double *shift, double *error_scale) {
    column *columns = malloc(sizeof(column) * (size_t)width);
    if (!columns) return FASTREG_NO_MEMORY;
    int64_t size = width * (n + 2);
    dd_run a = run_of(chunks[0].gram, size, 0), b = run_of(chunks[1].gram, size, 0);
    dd b_weight = dd_get(b, total_at(n, n)), weight = dd_add(dd_get(a, total_at(n, n)), b_weight);
    for (int64_t i = 0; i < width; i++) {
        dd delta = two_sum(chunks[1].shift[i], -chunks[0].shift[i]);
        dd total = dd_add(dd_get(a, total_at(n, i)), dd_get(b, total_at(n, i)));
        dd offset = dd_divide(dd_add(total, dd_multiply(delta, b_weight)), weight);
        shift[i] = i == n ? 0.0 : dd_add(offset, dd_of(chunks[0].shift[i])).high;
    }

    double unit = fmax(chunks[0].unit, chunks[1].unit);
    memset(gram, 0, 2 * sizeof(double) * (size_t)size);
    memset(error_scale, 0, sizeof(double) * (size_t)width);
    for (const fastreg_chunk *chunk = chunks; chunk < chunks + 2; chunk++) {
        add_recentered(n, width, chunk, shift, columns, run_of(gram, size, 0));
        for (int64_t i = 0; i < width; i++) {
            double own = chunk->error_scale ? chunk->error_scale[i] : chunk->gram[square_at(n, i)];
            error_scale[i] += chunk->unit / unit * own;
        }
    }
    /* The errors of many merges add like a random walk. */
    for (int64_t i = 0; i < width; i++)
        error_scale[i] = hypot(error_scale[i], EXTENDED_UNIT / unit * gram[square_at(n, i)]);
    free(columns);
    return FASTREG_OK;
}
