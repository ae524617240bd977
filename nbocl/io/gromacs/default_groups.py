"""The index groups that GROMACS makes when it is given no index file, as ``gmx make_ndx`` lists them."""

from pathlib import Path
from string import digits

import numpy as np

from ..atom_table import AtomTable, Mask
from ..files import open_text
from .preprocessor import library_folders

# The residues that GROMACS 2026 classifies. It calls any other residue "Other", even in another case.
_AT_EITHER_END = (
    "ALA ARG ASN ASP ASPH CYS CYS2 DAB GLN GLU GLUH GLY HID HIE HIP HISD HISE HISH HYP ILE LEU LYS LYSN MET "
    "ORN PHE PRO SER THR TRP TYR VAL"
)
_OTHER_AMINO_ACIDS = (
    "ABU ACE AIB ARGN ASH ASN1 ASP1 ASPP CT3 CYM CYN CYS1 CYSH CYX DALA GLH GLUP HIS HIS1 HISA HISB HISP HSD "
    "HSE HSP LSN LYN LYP LYSH MELEU MEVAL NAC NH2 NHE NME PGLU PHEH PHEU PHL TRPH TRPU TYRH TYRU"
)
RESIDUE_TYPES = {
    **{end + name: "Protein" for name in _AT_EITHER_END.split() for end in ("", "N", "C")},
    **dict.fromkeys(_OTHER_AMINO_ACIDS.split(), "Protein"),
    **{f"D{base}{end}": "DNA" for base in "ACGT" for end in ("", "3", "5", "N")},
    **{f"R{base}{end}": "RNA" for base in "ACGTU" for end in "35N"},
    **{prefix + base: "RNA" for base in "ACGU" for prefix in ("", "R")},
    **dict.fromkeys(("SOL", "WAT", "HOH", "OHH", "TIP", "T3P", "T4P", "T5P", "T3H"), "Water"),
    **dict.fromkeys(("LI", "NA", "NA+", "K", "RB", "CS", "MG", "CA", "Cal", "ZN", "CU", "CU1"), "Ion"),
    **dict.fromkeys(("F", "CL", "CL-", "BR", "I", "OH", "IB+"), "Ion"),
}
UNSPLIT_TYPES = ("Protein", "DNA", "RNA", "Water")  # the residues of any other type get a group by name

MAIN_CHAIN = {"N", "CA", "C", "O", "O1", "O2", "OC1", "OC2", "OT", "OXT"}
MAIN_CHAIN_HYDROGENS = {"H", "HN", "H1", "H2", "H3"}
DUMMY_MASSES = {f"M{atom}{number}" for atom in ("N", "NZ", "CB", "CG", "CD", "CE") for number in "12"}


def default_groups(table: AtomTable) -> dict[str, Mask]:
    """Return the groups by name. They follow from the names in the topology's file."""
    residues, types = table.texts("resname in file"), _residue_types()
    type_of = {name: types.get(name, "Other") for name in residues.spellings()}
    groups = {"System": np.ones(table.count, bool)}
    for kind in dict.fromkeys(type_of.values()):
        members = residues.where({name for name in type_of if type_of[name] == kind}.__contains__)
        groups[kind] = members
        if kind == "Protein":
            groups |= _parts_of_protein(table, members)
        elif kind == "Water":
            groups["SOL"] = members
        else:
            split = [name for name in type_of if type_of[name] not in UNSPLIT_TYPES and name not in groups]
            groups |= {name: residues.where(name.__eq__) for name in split}
        if kind in ("Protein", "Water") and not members.all():
            groups[f"non-{kind}"] = ~members
    if "Water" in groups and "Ion" in groups:
        groups["Water_and_ions"] = groups["Water"] | groups["Ion"]
    return groups


def _parts_of_protein(table: AtomTable, protein: Mask) -> dict[str, Mask]:
    """GROMACS compares the atoms' names without their case and without leading digits, as in 1HB."""
    column = table.texts("name in file")

    def named(names: set[str]) -> Mask:
        return protein & column.where(lambda name: name.lstrip(digits).upper() in names)

    heavy = protein & ~column.where(lambda name: name.lstrip(digits).upper().startswith("H"))
    main_chain = named(MAIN_CHAIN | MAIN_CHAIN_HYDROGENS)
    return {
        "Protein-H": heavy,
        "C-alpha": named({"CA"}),
        "Backbone": named({"N", "CA", "C"}),
        "MainChain": named(MAIN_CHAIN),
        "MainChain+Cb": named(MAIN_CHAIN | {"CB"}),
        "MainChain+H": main_chain,
        "SideChain": protein & ~main_chain,
        "SideChain-H": heavy & ~main_chain,
        "Prot-Masses": protein & ~named(DUMMY_MASSES),
    }


def _residue_types() -> dict[str, str]:
    """Return each residue's type. Users add their own to a residuetypes.dat, so that file goes first."""
    for folder in (Path(), *library_folders()):
        if (path := folder / "residuetypes.dat").is_file():
            with open_text(path) as file:
                rows = [words for line in file if len(words := line.partition(";")[0].split()) >= 2]
            return {name: kind for name, kind, *_ in reversed(rows)}  # GROMACS keeps the first of two lines
    return RESIDUE_TYPES
