/* A listed term. engine/listed.py and engine/bonded.py pack them. */

/* The first atom has the kind in its top 8 bits and is in the i zone; the others are in the j zone.
 * An excluded pair's parameters are (k q, 6 C6, 12 C12), all zero unless it is an exception. In place of a third
 * and a fourth atom it has the bits of the factors by which those follow from its atoms', or of NaN. */
typedef struct {
    int4 atoms;
    float4 parameters;
} Term;

enum { EXCLUDED_PAIR, BOND, UREY_BRADLEY, ANGLE, TORSION, IMPROPER, CMAP };

INLINE float coulomb_scale(Term pair) { return as_float(pair.atoms.z); }
INLINE float lj_scale(Term pair) { return as_float(pair.atoms.w); }
