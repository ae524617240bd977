"""Compare what nbocl and GROMACS make of a random topology. `python` on this file compares many."""

import re
import sys
import tempfile
import warnings
from collections import Counter
from pathlib import Path

import numpy as np
from grompp import Refusal, by_gromacs, on_host
from random_topologies import Topology, words

import nbocl

CUTOFF = 1.1
LACKS = re.compile(r"nbocl (cannot|has no|computes|reads no|needs)")


def compare(seed, folder):
    """Return "same", or in a few words why there is nothing to compare. A difference fails an assertion."""
    topology = Topology(seed)
    topology.write(folder)
    define, constraints = topology.define, topology.constraints
    try:
        macros = words(*(f"-D{macro}" for macro in define))
        theirs = by_gromacs(folder, CUTOFF, "reference.gro", define=macros, constraints=constraints)
    except Refusal as refusal:
        theirs = refusal
    try:
        with warnings.catch_warnings(action="ignore"):
            files = folder / "topol.top", folder / "conf.gro"
            reference = folder / "reference.gro" if "[ position_restraints ]" in topology.lines else None
            system = nbocl.load(*files, define=define, constraints=constraints, reference=reference)
        ours = on_host(system, CUTOFF)
    except nbocl.Error as error:
        assert isinstance(theirs, Refusal) or LACKS.search(str(error)), f"only nbocl refuses: {error}"
        return "both refuse" if isinstance(theirs, Refusal) else "nbocl lacks"
    if isinstance(theirs, Refusal) and (
        clash := re.search(r"energy is (\S+), which is extremely", str(theirs))
    ):
        assert abs(sum(ours.terms.values()) / float(clash[1]) - 1) < 0.01, "the energies of a clash differ"
        return "same"
    if isinstance(theirs, Refusal) and "Assertion failed" in str(theirs):
        return "GROMACS crashes"
    if isinstance(theirs, Refusal) and "virtual sites involved in constraints" in str(theirs):
        assert system.masses[system.constraints.pairs].all(), "nbocl constrains a site too"
        return "GROMACS constrains a site"
    assert not isinstance(theirs, Refusal), f"only GROMACS refuses: {theirs}"

    assert ours.degrees_of_freedom == theirs.degrees_of_freedom, "the degrees of freedom differ"
    if any(line == "[ pairs_nb ]" for line in topology.lines):  # GROMACS counts those with the other pairs
        for terms in (ours.terms, theirs.terms):
            terms["lj"] += terms.pop("lj_14", 0)
            terms["coulomb_short"] += terms.pop("coulomb_14", 0)
    # GROMACS works in single precision, and prints six digits.
    for name in ours.terms | theirs.terms:
        one, other = ours.terms.get(name, 0), theirs.terms.get(name, 0)
        assert abs(one - other) <= 2e-3 + 2e-4 * abs(other), f"{name} is {one}, and GROMACS's {other}"
    worst = np.abs(ours.forces - theirs.forces)[system.masses > 0].max()
    assert worst <= 0.02 + 1e-3 * np.abs(theirs.forces).max(), f"a force differs by {worst}"
    return "same"


if __name__ == "__main__":
    outcomes = Counter()
    for seed in range(*map(int, sys.argv[1:])):
        with tempfile.TemporaryDirectory() as scratch:
            try:
                outcomes[compare(seed, Path(scratch))] += 1
            except AssertionError as failure:
                outcomes["DIFFERENT"] += 1
                print(f"seed {seed}: {failure}", flush=True)
    print(dict(outcomes))
    sys.exit("DIFFERENT" in outcomes)
