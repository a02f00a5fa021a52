/* The types `real` and `vec` of contract.pxd. Only a build for one instruction set and float type sees into them. */
#ifndef HBFAST_NUMBERS_H
#define HBFAST_NUMBERS_H

#ifdef HB_REAL
#include "hbfast/kernels/cython/vector.h"
#else
typedef void real;
typedef void vec;
#endif

#endif
