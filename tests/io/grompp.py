"""What GROMACS makes of a topology at step 0, and what nbocl makes of it without a device."""

import os
import re
import subprocess
from typing import NamedTuple

import numpy as np
from scipy.interpolate import CubicSpline

import nbocl
from nbocl.model.term_values import row_values

MDP = {
    "nsteps": 0,
    "dt": 1e-5,
    "coulombtype": "reaction-field",
    "epsilon-rf": 0,
    "verlet-buffer-tolerance": -1,
    "nstlist": 1,
    "nstfout": 1,
    "continuation": "yes",
    "comm-mode": "None",
    "tcoupl": "v-rescale",
    "tc-grps": "System",
    "tau-t": 1,
    "ref-t": 300,
}
TERM_NAMES = {
    **dict.fromkeys(["Bond", "G96Bond", "Harmonic Pot.", "Connect Bonds"], "bond"),
    **dict.fromkeys(["Angle", "G96Angle", "U-B"], "angle"),
    **dict.fromkeys(["Proper Dih.", "Per. Imp. Dih.", "Ryckaert-Bell.", "Fourier Dih."], "torsion"),
    **dict.fromkeys(["Angle Rest.", "Angle Rest. Z"], "angle_restraint"),
    "Morse": "morse_bond",
    "Cubic Bonds": "cubic_bond",
    "FENE Bonds": "fene_bond",
    "Restraint Pot.": "distance_restraint",
    "Bond-Cross": "bond_bond_cross",
    "BA-Cross": "bond_angle_cross",
    "Quartic Angles": "quartic_angle",
    "Lin. Angle": "linear_angle",
    "Restr. Angles": "restricted_angle",
    "Restr. Dih.": "restricted_torsion",
    "CBT Dih.": "bending_torsion",
    "Improper Dih.": "improper",
    "CMAP Dih.": "cmap",
    "Position Rest.": "restraint",
    "Flat-b. P-R.": "flat_bottomed_restraint",
    "Dih. Rest.": "dihedral_restraint",
    "LJ-14": "lj_14",
    "Coulomb-14": "coulomb_14",
    "LJ (SR)": "lj",
    "Coulomb (SR)": "coulomb_short",
}
# The energies that the docstring of Bonded gives for its tables.
TABLES = {
    "bonds": ("bond", "r0 k", "k/2*(r - r0)^2"),
    "urey_bradley": ("urey_bradley", "r0 k", "k/2*(r - r0)^2"),
    "angles": ("angle", "theta0 k", "k/2*(theta - theta0)^2"),
    "periodic_torsions": ("torsion", "n phase k", "k*(1 + cos(n*theta - phase))"),
    "rb_torsions": ("torsion", "a b c d e f", "a + s*(b + s*(c + s*(d + s*(e + s*f)))); s = -cos(theta)"),
    "impropers": ("improper", "phi0 k", "k*atan2(sin(theta - phi0), cos(theta - phi0))^2"),
}


class Refusal(Exception):
    """GROMACS would not run the files."""


class Outcome(NamedTuple):
    terms: dict
    forces: np.ndarray
    degrees_of_freedom: int


def settings_at(cutoff):
    """Return the settings that MDP stands for."""
    return nbocl.Settings(
        cutoff=cutoff,
        coulomb="reaction-field",
        dielectric=np.inf,
        lj_modifier="potential-shift",
        tail_correction=False,
        convention="gromacs",
    )


def gmx(folder, *arguments, answer=""):
    """Return all that the program printed."""
    done = subprocess.run(
        ["gmx", "-quiet", "-nobackup", *map(str, arguments)],
        cwd=folder,
        input=answer,
        capture_output=True,
        encoding="latin-1",
        env=os.environ | {"GMX_MAXCONSTRWARN": "-1"},
    )
    if done.returncode:
        raise Refusal(done.stderr)
    return done.stdout + done.stderr


def by_gromacs(folder, cutoff, reference="conf.gro", **options):
    """Run topol.top and conf.gro for no steps. That places the virtual sites, which -rerun would not."""
    options = MDP | dict.fromkeys(["rlist", "rvdw", "rcoulomb"], cutoff) | options
    (folder / "grompp.mdp").write_text("".join(f"{key} = {value}\n" for key, value in options.items()))
    printed = gmx(folder, "grompp", "-r", reference, "-maxwarn", 999)
    if "Too few parameters on line" in printed:  # it would skip the line, but only thanks to -maxwarn
        raise Refusal(printed)
    gmx(folder, "mdrun", "-nt", 1, "-nb", "cpu", "-noconfout", "-pin", "off")
    log = (folder / "md.log").read_text("latin-1")
    rows = log.split("Energies (kJ/mol)\n")[1].split("\n\n")[0].split("\n")
    heads = [row[start : start + 15].strip() for row in rows[::2] for start in range(0, len(row), 15)]
    energies = dict(zip(heads, map(float, " ".join(rows[1::2]).split()), strict=True))
    atoms = int((folder / "conf.gro").read_text().split("\n")[1])
    # The one frame of the trajectory ends in its forces.
    forces = np.frombuffer((folder / "traj.trr").read_bytes()[-12 * atoms :], ">f4").reshape(-1, 3)
    freedom = float(re.search(r"degrees of freedom in T-Coupling group System is (\S+)", printed)[1])
    return Outcome(
        renamed({head: energies[head] for head in heads[: heads.index("Potential")]}), forces, freedom
    )


def renamed(terms):
    """Return GROMACS's or nbocl's terms under names that both can fill."""
    sums = {}
    for name, energy in terms.items():
        name = "angle" if name == "urey_bradley" else TERM_NAMES.get(name, name)
        sums[name] = sums.get(name, 0) + energy
    return sums


def degrees_of_freedom(system):
    return 3 * np.count_nonzero(system.masses) - len(system.constraints.pairs)


def on_host(system, cutoff):
    """Evaluate the whole force field with the reference and with numpy."""
    positions, box = system.positions, system.box
    result = nbocl.reference.compute(system.particles, settings_at(cutoff), positions, box)
    energies, forces = dict(result.terms), np.array(result.forces)
    system._bonded.require_complete()
    tables = [
        nbocl.Term(name, expression, atoms, dict(zip(columns.split(), parameters.T, strict=True)))
        for table, (name, columns, expression) in TABLES.items()
        for atoms, parameters in [getattr(system._bonded, table)]
        if len(atoms)
    ]
    for term in [*tables, *system._terms]:
        rows = row_values(term, system.masses, positions, box, term.parameters)
        energies[term.name] = energies.get(term.name, 0) + rows.energies.sum()
        np.add.at(forces, term.atoms, rows.forces)
    for atoms, (index,) in zip(*system._bonded.cmap, strict=True):
        energies["cmap"] = energies.get("cmap", 0) + _add_cmap(system, atoms, int(index), forces)
    return Outcome(
        renamed(energies), system.pass_site_forces(forces, positions, box), degrees_of_freedom(system)
    )


def _add_cmap(system, atoms, index, forces):
    dihedrals = nbocl.Term("dihedrals", "theta", atoms.reshape(2, 4))
    (phi, psi), pulls, _ = row_values(dihedrals, system.masses, system.positions, system.box, {})
    grid = np.pad(system._bonded.cmap_maps[index], (0, 1), "wrap")
    knots = np.linspace(0, 2 * np.pi, len(grid))

    def spline(by_phi, by_psi):
        along_phi = CubicSpline(knots, grid, bc_type="periodic")(psi, by_psi)
        return CubicSpline(knots, along_phi, bc_type="periodic")(phi, by_phi)

    np.add.at(forces, dihedrals.atoms, pulls * np.reshape([spline(1, 0), spline(0, 1)], (2, 1, 1)))
    return spline(0, 0)
