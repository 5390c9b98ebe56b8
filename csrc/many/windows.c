/* Where windows over times start. Python has checked that times ascend within each group. */
#include "library.h"

void fastreg_limit_to_ticks(const int64_t *times, int64_t count, uint64_t span, int64_t *starts) {
    for (int64_t place = 0, start = 0; place < count; starts[place++] = start) {
        start = start < starts[place] ? starts[place] : start;
        while (start < place && (uint64_t)times[place] - (uint64_t)times[start] >= span) start++;
    }
}

void fastreg_limit_to_span(const double *times, int64_t count, double span, int64_t *starts) {
    for (int64_t place = 0, start = 0; place < count; starts[place++] = start) {
        start = start < starts[place] ? starts[place] : start;
        while (times[start] < times[place] && times[start] <= times[place] - span) start++;
    }
}
