/* `real` holds a number for each of the j-atoms that a work-item takes at once: 16 on a CPU, and 1 on a GPU. */
#include "vendor.h"

#if KERNELS_CPU
#include "vectors.h"
#define REAL_WIDTH 16
typedef float16 real;
typedef int16 integer;
#define AS_REAL(bits) __builtin_astype(bits, real)
#define AS_INTEGER(value) __builtin_astype(value, integer)
#define inverse_root_of inverse_root16
#define ELEMENT(values, n) (values)[n]
#define ADD_UP(values) sum16(values)
#define ANY(comparison) (bits_of((comparison).lo | (comparison).hi) != 0)
#define ROUNDED(x) ((x) + 0x1.8p23f - 0x1.8p23f) /* a float of that size has no fraction */
#else
#define REAL_WIDTH 1
typedef float real;
typedef int integer;
#define AS_REAL as_float
#define AS_INTEGER as_int
#define inverse_root_of inverse_root
#define ELEMENT(values, n) (values)
#define ADD_UP(values) (values)
#define ANY(comparison) (comparison)
#define ROUNDED(x) rint(x)
#endif
#define FIRST(values) ELEMENT(values, 0)
