"""The units of Amber's and CHARMM's files, in nbocl's."""

ANGSTROM = 0.1  # nm
KCAL = 4.184  # kJ
AMBER_TIMES_PER_PS = 20.455

# These turn the k of k (x − x₀)², in kcal/mol and Å or radians, into that of k/2 (x − x₀)².
BOND_STIFFNESS = 2 * KCAL / ANGSTROM**2
ANGLE_STIFFNESS = 2 * KCAL
