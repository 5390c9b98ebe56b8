/* Finding the rows that share a key, in linear time. A sort would take longer than their fits. */
#include <stdlib.h>
#include <string.h>

#include "double_double.h"
#include "library.h"

enum { FIRST_BITS = 10, PREFETCH_ROWS = 16 };

/* An open-addressed table. A slot with the code 0 is free, so codes are stored plus 1. */
typedef struct {
    uint64_t hash;
    int64_t code;
} slot;

/* Each step can be undone, so keys of up to 8 bytes that differ have hashes that differ. */
INLINE uint64_t hash_of(const char *key, int64_t size) {
    uint64_t hash = 0;
    for (int64_t at = 0; at < size; at += 8) {
        uint64_t word = 0;
        if (size - at >= 8) memcpy(&word, key + at, 8);
        else memcpy(&word, key + at, (size_t)(size - at));
        hash = (hash ^ word) * 0x9E3779B97F4A7C15u;
        hash = (hash ^ hash >> 32) * 0x9E3779B97F4A7C15u;
    }
    return hash;
}

static slot *grow_table(slot *table, int bits) {
    uint64_t size = (uint64_t)1 << bits;
    slot *larger = calloc(2 * size, sizeof(slot));
    for (uint64_t old = 0; larger && old < size; old++) {
        if (!table[old].code) continue;
        uint64_t at = table[old].hash >> (63 - bits);
        while (larger[at].code) at = (at + 1) & (2 * size - 1);
        larger[at] = table[old];
    }
    free(table);
    return larger;
}

INLINE int64_t number_keys(const char *keys, int64_t size, int64_t count, int64_t *codes,
                           int64_t *firsts) {
    int bits = FIRST_BITS;
    slot *table = calloc((size_t)1 << bits, sizeof(slot));
    int64_t distinct = 0;
    for (int64_t row = 0; row < count && table; row++) {
        const char *key = keys + row * size;
        if (row > 0 && memcmp(key, key - size, (size_t)size) == 0) {
            codes[row] = codes[row - 1];
            continue;
        }
        if (row + PREFETCH_ROWS < count)
            PREFETCH(table + (hash_of(key + PREFETCH_ROWS * size, size) >> (64 - bits)));
        uint64_t hash = hash_of(key, size), at = hash >> (64 - bits);
        for (; table[at].code; at = (at + 1) & (((uint64_t)1 << bits) - 1)) {
            if (table[at].hash != hash) continue;
            const char *seen = keys + firsts[table[at].code - 1] * size;
            if (size <= 8 || memcmp(key, seen, (size_t)size) == 0) break;
        }
        if (!table[at].code) {
            firsts[distinct] = row;
            table[at] = (slot){hash, ++distinct};
        }
        codes[row] = table[at].code - 1;
        if (distinct >> (bits - 1)) table = grow_table(table, bits++);
    }
    distinct = table ? distinct : -1;
    free(table);
    return distinct;
}

int64_t fastreg_number_keys(const void *keys, int64_t size, int64_t count, int64_t *codes,
                            int64_t *firsts) {
    if (size == 8) return number_keys(keys, 8, count, codes, firsts);
    if (size == 4) return number_keys(keys, 4, count, codes, firsts);
    return number_keys(keys, size, count, codes, firsts);
}

void fastreg_list_rows(const int64_t *codes, int64_t count, int64_t *places, int64_t *order) {
    for (int64_t row = 0; row < count; row++) {
        if (row + PREFETCH_ROWS < count) PREFETCH(order + places[codes[row + PREFETCH_ROWS]]);
        order[places[codes[row]]++] = row;
    }
}
