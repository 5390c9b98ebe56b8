#include "many.h"

static layout layout_of(const fastreg_rows *rows) {
    layout sums = {.n = rows->x.columns, .p = rows->y.columns};
    sums.width = sums.n + 1 + sums.p;
    sums.pitch = whole_tiles(sums.width);
    sums.design_pitch = whole_tiles(sums.n + 1);
    sums.squares = line_start(&sums, sums.pitch);
    sums.magnitudes = sums.squares + sums.pitch;
    sums.counts = sums.magnitudes + sums.pitch;
    sums.size = sums.counts + whole_tiles(KINDS);
    return sums;
}

fastreg_status fastreg_fit_many(const fastreg_many *job, int64_t first, int64_t last) {
    layout sums = layout_of(&job->rows);
    int64_t *statuses = job->counts + FASTREG_STATUSES * job->count;
    for (int64_t item = first; item < last; item++) statuses[item] = FASTREG_FIT_PENDING;
    fastreg_status status = fastreg_fit_plain(job, &sums, first, last);
    if (status != FASTREG_OK) return status;
    while (first < last && statuses[first] != FASTREG_FIT_PENDING) first++;
    while (first < last && statuses[last - 1] != FASTREG_FIT_PENDING) last--;
    return first < last ? fastreg_fit_extended(job, &sums, first, last) : FASTREG_OK;
}
