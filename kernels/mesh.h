/* The PME grids. Both are [POINTS_X][POINTS_Y][ROW]: each row runs on past POINTS_Z, where it continues at
 * its start, so that splines need not wrap along z. */
#include "geometry.h"

/* A GPU spreads with atomics, and so in fixed point, to repeat bit for bit. */
#if KERNELS_CPU
typedef float Charge;
#else
typedef int Charge;
#endif

INLINE int wrapped(int point, int points) { return point < points ? point : point - points; }
INLINE int row_at(int x, int y) { return (x * POINTS_Y + y) * ROW; }
