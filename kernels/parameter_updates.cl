/* New parameters for some atoms, with the sort and the list left as they are. */
#include "forces/exclusions.h"

$ParameterChange

/* The charges reach xq with the next positions. */
TEAM_KERNEL void update_atoms(global const ParameterChange *changes, int count, global const int *slot_of,
    global AtomParameters *parameters, global float2 *lj, global Row *rows)
{
    FOR_ITEMS(n, count) {
        ParameterChange change = changes[n];
        int slot = slot_of[change.atom];
        if (lj[slot].y == 0 && change.parameters.lj.y != 0) /* its row had put it among those without LJ */
            atomic_max(&rows[slot / 8].with_lj, 8);
        parameters[change.atom] = change.parameters;
        lj[slot] = change.parameters.lj;
    }
}

/* Make each scaled exception follow its atoms, if one of them has been changed. */
TEAM_KERNEL void update_exceptions(global const AtomParameters *parameters, global const Table *table, int size,
    global ExcludedPair *excluded)
{
    FOR_ITEMS(n, size)
        excluded[n] = following_atoms(excluded[n], parameters[excluded[n].i], parameters[excluded[n].j], table);
}
