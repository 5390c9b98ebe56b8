#ifndef FASTREG_PLAIN_BLAS_H
#define FASTREG_PLAIN_BLAS_H

#include "library.h"

/* A host whose integers are of the type BLAS_INT, which the build defines. */
fastreg_host plain_host(void);

#endif
