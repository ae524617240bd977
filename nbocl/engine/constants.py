"""Numbers that the host and the kernels must agree on."""

CLUSTER = 8  # atoms in a cluster
SHIFT_RANGE = (3, 2, 1)
"""The most box vectors, either way, by which a listed image can be shifted in a reduced box."""
SHIFTS = 7 * 5 * 3
SKIN_CAPACITY = 512  # entries in the part of a row that the pair kernel prunes
COORDINATE_BITS = 21  # coordinates lie within ±2²¹ nm
FULLEST_CELL = 65536  # the most atoms that one cell of the cell grid takes
MOST_ATOMS = 16_000_000  # with its fillers, an atom's slot must fit the 24 bits that a list entry has for it
MOST_SUMS = 64  # slots for the virial and the energies
SUM_COPIES = 16  # of each slot, so that teams seldom wait for one address
EXACT_PER_NM = 2.0**40
FIXED_PER_UNIT = 2.0**24
LARGEST_FORCE = 2.0**31
FAR_AWAY = 1e9
NO_CUTOFF = 1e7  # in nm; beyond every pair of atoms, and short of the fillers

DEFINES = dict(SHIFTS=SHIFTS, SKIN_CAPACITY=SKIN_CAPACITY, COORDINATE_BITS=COORDINATE_BITS)
DEFINES |= dict(FULLEST_CELL=FULLEST_CELL, MOST_SUMS=MOST_SUMS, SUM_COPIES=SUM_COPIES)
