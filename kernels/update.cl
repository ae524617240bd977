/* New parameters for some atoms, with the sort and the list left as they are. */
#include "list.h"
#include "term.h"

typedef float real;
#include "physics.h"

/* An atom's parameters are (charge, two for LJ, flags); the flags say which have ever been changed. */
enum { CHARGE_CHANGED = 1, LJ_CHANGED = 2 };

typedef struct {
    float4 parameters;
    int atom, unused[3];
} Change;

/* The charges reach the slots with the next positions. */
TEAM_KERNEL void update_atoms(global const Change *changes, int count, global const int *slot_of,
    global float4 *parameters, global float2 *lj, global Row *rows)
{
    FOR_ITEMS(n, count) {
        Change change = changes[n];
        int slot = slot_of[change.atom];
        if (lj[slot].y == 0 && change.parameters.z != 0) /* its row had put it among those without LJ */
            atomic_or(&rows[slot / 8].order, 8 << 24);
        parameters[change.atom] = change.parameters;
        lj[slot] = change.parameters.yz;
    }
}

/* Make each scaled exception follow its atoms, if one of them has been changed. */
TEAM_KERNEL void update_exceptions(global const float4 *parameters, global const Table *table, int term_count,
    global Term *terms)
{
    FOR_ITEMS(n, term_count) {
        Term pair = terms[n];
        if (pair.atoms.x >> SLOT_BITS != EXCLUDED_PAIR)
            continue;
        float4 i = parameters[pair.atoms.x], j = parameters[pair.atoms.y], own = pair.parameters;
        int changed = (int)i.w | (int)j.w;
#if LJ_TABLE
        float2 mixed = table[TYPE_IN(as_int(i.y)) * LJ_TYPES + TYPE_IN(as_int(j.y))].xy;
#else
        Coefficients by_rule = mix_by_rule(i.yz, j.y, j.z);
        float2 mixed = (float2)(by_rule.c6, by_rule.c12);
#endif
        if (changed & CHARGE_CHANGED && !isnan(coulomb_scale(pair)))
            own.x = coulomb_scale(pair) * i.x * j.x;
        if (changed & LJ_CHANGED && !isnan(lj_scale(pair)))
            own.yz = lj_scale(pair) * mixed;
        if (changed)
            terms[n].parameters = own;
    }
}
