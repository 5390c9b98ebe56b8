#include "many.h"

static layout layout_of(const fastreg_rows *rows) {
    layout shape = {.n = rows->x.columns, .p = rows->y.columns};
    shape.width = shape.n + 1 + shape.p;
    shape.pitch = whole_tiles(shape.width);
    shape.design_pitch = whole_tiles(shape.n + 1);
    shape.squares = line_start(&shape, shape.pitch);
    shape.magnitudes = shape.squares + shape.pitch;
    shape.counts = shape.magnitudes + shape.pitch;
    shape.size = shape.counts + whole_tiles(KINDS);
    return shape;
}

fastreg_status fastreg_fit_many(const fastreg_many *job, int64_t first, int64_t last) {
    layout shape = layout_of(&job->rows);
    for (int64_t item = first; item < last; item++) *status_of(job, item) = FASTREG_FIT_PENDING;
    fastreg_status status = job->details ? FASTREG_OK : fastreg_fit_plain(job, &shape, first, last);
    if (status != FASTREG_OK) return status;
    while (first < last && *status_of(job, first) != FASTREG_FIT_PENDING) first++;
    while (first < last && *status_of(job, last - 1) != FASTREG_FIT_PENDING) last--;
    return first < last ? fastreg_fit_extended(job, &shape, first, last) : FASTREG_OK;
}
