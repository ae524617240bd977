/* `real` holds a number for each of the j-atoms that a work-item takes at once: 16 on a CPU, and 1 on a GPU. */
#include "vendor.h"

#if KERNELS_CPU
#include "vectors.h"
typedef float16 real;
typedef int16 integer;
#define inverse_root_of inverse_root16
#define FIRST(value) (value).s0
#else
typedef float real;
typedef int integer;
#define inverse_root_of inverse_root
#define FIRST(value) (value)
#endif
