/* Dense algebra on the calling thread, with a variant for each width of vector. */
#ifndef FASTREG_TILES_H
#define FASTREG_TILES_H

#include "host.h"
#include "tuning.h"

/* As fastreg_add_gram with an alpha of 1, for a block that lies by columns. */
void fastreg_add_narrow_gram(int64_t n, int64_t rows, view a, view c);
void fastreg_add_narrow_gram_256(int64_t n, int64_t rows, view a, view c);
void fastreg_add_narrow_gram_512(int64_t n, int64_t rows, view a, view c);

/* As fastreg_cholesky, with no call to the host. Return whether there is a factor. */
bool fastreg_serial_cholesky(int64_t n, double *lower);
bool fastreg_serial_cholesky_256(int64_t n, double *lower);
bool fastreg_serial_cholesky_512(int64_t n, double *lower);

#endif
