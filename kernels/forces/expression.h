/* What all terms that are given by an expression share. A term's rows name points: atoms, or centres of groups.
 * engine/forces/centres.py explains how the work on centres is divided. */
#include "box.h"
#include "functions.h"
#include "sums.h"

$CentreMember
$CentreSpan
$CentrePush

/* What a term works on. Whatever it has no use for is null. */
typedef struct {
    global const Geometry *geometry;
    global const long *exact;
    global const int *slot_of;
    global Accumulator *forces;
    int slots;
    global Sums *sums;
    global const float *named_parameters;
    int row_count;
    global const float *tables;       /* of its tabulated functions */
    global const long4 *first_box;    /* in which its reference points were given */
    global const CentreMember *members;
    global const CentreSpan *centres; /* each one's range of `partials` or, if there are none, of `members` */
    global const long4 *partials;
    global const int2 *uses;          /* a row, and which of its points the centre is */
    global const CentrePush *pushes;
} TermData;

/* Return the weighted sum of some members' offsets from an atom: of every `stride`-th, after `skipped` of them. Added
 * up as integers, a large group keeps its digits. */
INLINE long3 sum_of_members(global const long *exact, global const CentreMember *members, CentreSpan span, int skipped,
    int stride)
{
    long3 origin = load_exact(exact, span.origin), sum = 0;
    _Pragma("unroll 4") for (int n = span.first + skipped; n < span.end; n += stride)
        sum += in_exact(members[n].share * in_nm(load_exact(exact, members[n].atom) - origin));
    return sum;
}

/* Return the exact position of a row's entry, which is an atom, or ~n for the n-th centre. */
INLINE long3 point_at(const TermData *term, int entry, bool may_be_centre)
{
    if (!may_be_centre || entry >= 0)
        return load_exact(term->exact, entry);
    CentreSpan span = term->centres[~entry];
    long3 centre = load_exact(term->exact, span.origin);
    if (!term->partials)
        return centre + sum_of_members(term->exact, term->members, span, 0, 1);
    _Pragma("unroll 4") for (int n = span.first; n < span.end; n++)
        centre += term->partials[n].xyz;
    return centre;
}

/* Return where a reference point lies now, from its place in the first box and its pivot's fractional coordinates. */
INLINE long3 strained_reference(const TermData *term, long3 place, float3 fractions)
{
    if (!term->geometry->periodic)
        return place;
    global const long4 *now = term->geometry->given_box, *first = term->first_box;
    float3 shift = fractions.x * in_nm((now[0] - first[0]).xyz) + fractions.y * in_nm((now[1] - first[1]).xyz);
    return place + in_exact(shift + fractions.z * in_nm((now[2] - first[2]).xyz));
}

INLINE void push_atom(const TermData *term, int atom, float3 force)
{
    add_force(term->forces, term->slots, term->slot_of[atom], force, term->sums);
}
