/* What the other kernels see of a decoupled solute's atoms. Both kernels have one lane for each of those. */
#include "vendor.h"

$AtomParameters
$SoluteAtom

/* Scale the charges, for the mesh and the exclusions, and mark the atoms for the pair loop to pass over.
 *
 * Writes:  `parameters`, from which each sort takes them, and the charges in xq, which serve until then. */
TEAM_KERNEL void scale_solute(global const SoluteAtom *solute, int solute_atoms, global const float *named_parameters,
    int coulomb_off, global const int *slot_of, global AtomParameters *parameters, global float4 *xq)
{
    FOR_ITEMS(n, solute_atoms) {
        int atom = solute[n].atom;
        float charge = (1 - named_parameters[coulomb_off]) * solute[n].charge;
        parameters[atom].charge = charge, parameters[atom].lj = (float2)(0, -1); /* see IS_SOLUTE */
        ((global float *)(xq + slot_of[atom]))[3] = charge;
    }
}

/* Copy the atoms with their whole charges, for a mesh that holds nothing else. */
TEAM_KERNEL void copy_solute(global const SoluteAtom *solute, int solute_atoms, global const int *slot_of,
    global const float4 *xq, global float4 *solute_xq)
{
    FOR_ITEMS(n, solute_atoms)
        solute_xq[n] = (float4)(xq[slot_of[solute[n].atom]].xyz, solute[n].charge);
}
