/* The pair list: for each cluster of 8 i-atoms, a row of single j-atoms.
 *
 * An entry is shift code << 24 | slot of j. A row has three sections:
 *
 *     | skin ->        |        <- masked | core ->        |
 *     0           SKIN_ROOM          + masked room    + core room
 *
 * core:    within the cutoff of some i-atom at the search. Always evaluated.
 * masked:  may be excluded from some i-atom, or lies in the cluster itself. It ends where the core begins,
 *          and the n-th from the core has its bits in masks[n]: bit a is set if it meets the a-th i-atom.
 * skin:    in the buffer beyond the cutoff. The pair kernel prunes these afresh at every evaluation, which
 *          costs no more than an inner list that is kept valid would. When it is full, the core takes the rest.
 *
 * The i-atoms are taken in an order of the row's own, those with Lennard-Jones parameters first. */
#include "geometry.h"
#include "sums.h"

#define SLOT_BITS 24
#define PADDING (SHIFTS << SLOT_BITS) /* an entry that is far from everything */

typedef struct {
    int masked, core, skin; /* entries in each section */
    int order;              /* 3 bits for each i-atom's place in the cluster, then how many have LJ */
} Row;

INLINE int slot_in(uint entry) { return entry & ((1 << SLOT_BITS) - 1); }
INLINE int i_slot(int cluster, Row row, int a) { return 8 * cluster + (row.order >> 3 * a & 7); }
INLINE int atoms_with_lj(Row row) { return min(row.order >> 24, 8); }

/* `room` is (masked room, core room). */
INLINE size_t row_start(int cluster, int2 room) { return (size_t)cluster * (SKIN_ROOM + room.x + room.y); }
INLINE int core_start(int2 room) { return SKIN_ROOM + room.x; }

/* Return the mask of the k-th of a row's masked and core entries, counted from the left. */
INLINE int mask_at(global const uchar *masks, int cluster, int2 room, Row row, int k)
{
    return k < row.masked ? masks[(size_t)cluster * room.x + row.masked - 1 - k] : 255;
}
