"""Numbers that the host and the kernels must agree on."""

CLUSTER = 8
"""Atoms in a cluster."""

SHIFT_RANGE = (3, 2, 1)
"""The most box vectors, either way, by which a listed image can be shifted in a reduced box."""

SHIFTS = 7 * 5 * 3

SKIN_ROOM = 512
"""Entries in the part of a row that the pair kernel prunes."""

COORDINATE_BITS = 21
"""Coordinates lie within ±2²¹ nm."""

FULLEST_CELL = 65536

MOST_ATOMS = 16_000_000
"""With its fillers, a zone must fit a list entry's 24 bits."""

EXACT_PER_NM = 2.0**40
FIXED_PER_UNIT = 2.0**24
LARGEST_FORCE = 2.0**31
FAR_AWAY = 1e9

NO_CUTOFF = 1e7
"""In nm; beyond every pair of atoms, and short of the fillers."""

DEFINES = {
    "SHIFTS": SHIFTS,
    "SKIN_ROOM": SKIN_ROOM,
    "COORDINATE_BITS": COORDINATE_BITS,
    "FULLEST_CELL": FULLEST_CELL,
}
