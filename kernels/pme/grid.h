/* The PME grids of charge and of potential. Both are [x][y][row]: each row runs on past z points, where it continues
 * at its start, so that splines need not wrap along z. */
#include "box.h"

$GridShape

/* A GPU spreads with atomics, and so in fixed point, to repeat bit for bit. */
#if KERNELS_CPU
typedef float Charge;
#else
typedef int Charge;
#endif

INLINE int wrapped(int point, int points) { return point < points ? point : point - points; }
INLINE int row_at(GridShape grid, int x, int y) { return (x * grid.y + y) * grid.row; }

/* Return a whole number, at most a few grids away, modulo the points. An integer division would be slower. */
INLINE int modulo(float point, int points)
{
    return (int)(point - points * floor((point + 0.5f) * (1.f / points)));
}
