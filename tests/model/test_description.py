"""A force field's digests are those that released checkpoints hold. Never make these values again."""

import hashlib
import json
from dataclasses import replace

import numpy as np
import openmm
import pytest
from samples import CHAIN, gromacs_top, write_gro

import nbocl
from nbocl.model.digest import atoms_digest, digest_of, force_field_digest
from nbocl.model.parts import parts_of

BONDED = """\
[ atoms ]
6 B 1 MOL M 6 0.1 0
7 B 1 MOL M 7 -0.1 0
[ angles ]
1 2 3 1 110 200
2 3 4 5 110 200 0.25 300
[ dihedrals ]
1 2 3 4 1 0 2 3
2 3 4 5 3 1 2 3 4 0 0
1 3 2 4 2 10 50
[ cmap ]
1 2 3 4 5 1
[ virtual_sites2 ]
6 4 5 1 0.4
[ virtual_sites3 ]
7 1 2 3 4 0.3 0.2 1.5
[ exclusions ]
6 2 3 4 5
"""
CMAP = "[ cmaptypes ]\nA B A B A 1 4 4 " + " ".join(str(n % 5) for n in range(16))


def chain(folder, constraints=None, **topology):
    (folder / "chain.top").write_text(gromacs_top(**topology))
    write_gro(folder / "chain.gro", np.vstack([CHAIN, CHAIN[:2]]) if "molecule" in topology else CHAIN)
    return nbocl.load(folder / "chain.top", folder / "chain.gro", constraints=constraints)


def with_terms(folder):
    pull = nbocl.Term("pull", "k*(distance(p1,p2)-d)^2", [[[0, 1], 4], [2, 3]], {"d": [0.3, 0.2]}, {"k": 50})
    return chain(folder).with_terms(pull, nbocl.Term("wall", "z1^2", [[0]]))


def with_pair_expression(folder):
    system, tables = chain(folder), {"a": [[1e4, 0], [0, 2e4]], "b": 30}
    particles = nbocl.Particles.from_expression(
        system.particles.charges, "a*exp(-b*r)", [0, 1, 0, 1, 0], tables
    )
    return replace(system, particles=particles)


def from_openmm(_):
    """Return four atoms with tabulated functions, weighted centres, two pair potentials and a far bond."""
    system, main = openmm.System(), openmm.NonbondedForce()
    main.setNonbondedMethod(main.CutoffPeriodic)
    main.setCutoffDistance(0.9)
    pairs = openmm.CustomNonbondedForce("scale*table(kind1,kind2)/r^8")
    pairs.setNonbondedMethod(pairs.CutoffPeriodic)
    pairs.setCutoffDistance(0.8)
    pairs.setUseSwitchingFunction(True)
    pairs.setSwitchingDistance(0.7)
    pairs.addPerParticleParameter("kind")
    pairs.addGlobalParameter("scale", 0.5)
    pairs.addTabulatedFunction("table", openmm.Discrete2DFunction(2, 2, [1, 2, 2, 3]))
    for atom in range(4):
        system.addParticle(10 + atom)
        main.addParticle(0.25 * (-1) ** atom, 0.3, 0.5)
        pairs.addParticle([atom % 2])
    centres = openmm.CustomCentroidBondForce(2, "distance(g1,g2)^2")
    centres.addBond([centres.addGroup([0, 1], [1, 3]), centres.addGroup([2, 3])])
    spline = openmm.CustomCompoundBondForce(2, "curve(distance(p1,p2))")
    spline.addTabulatedFunction("curve", openmm.Continuous1DFunction([0, 3, 1, 7, 2], 0, 2))
    spline.addBond([0, 3])
    far = openmm.HarmonicBondForce()
    far.addBond(1, 2, 0.9, 10)
    for force in (main, pairs, centres, spline, far):
        system.addForce(force)
    return nbocl.from_openmm(system)


SYSTEMS = {
    "bonded terms and sites": lambda folder: chain(folder, molecule=BONDED, parameters=CMAP),
    "constraints": lambda folder: chain(folder, "all-bonds", rule=3),
    "a table": lambda folder: chain(folder, parameters="[ nonbond_params ]\nA B 1 0.2 0.9"),
    "pairs that are not excluded": lambda folder: chain(folder, nrexcl=1),
    "terms": with_terms,
    "restraints": lambda folder: chain(folder).with_restraints([0, 3], 500),
    "decoupling": lambda folder: chain(folder).with_decoupling(range(5)),
    "a pair expression": with_pair_expression,
    "OpenMM's custom forces": from_openmm,
}
# The start of each digest as the release that wrote checkpoints of version 3 computes it.
RELEASED = {
    "bonded terms and sites": ("95e60b9e868b3189", "38e83e9acbaa2aba", "89296a93a76b63f2"),
    "constraints": ("078bad3be0fc147c", "60281abcf00163ce", "9543eeb36bfe09f7"),
    "a table": ("078bad3be0fc147c", "f559e17f8a789dcf", "8f93cbde0ff33154"),
    "pairs that are not excluded": ("d04762211c87a61d", "b80008a980399a4a", "af878b522777583a"),
    "terms": ("078bad3be0fc147c", "edc261fd7718dad0", "6d0326a4b32d70b2"),
    "restraints": ("078bad3be0fc147c", "d822e3a6e07d0d4e", "0ff0b9fac9e25804"),
    "decoupling": ("078bad3be0fc147c", "5e67b1d00572c0ef", "69b1f9ea242758a0"),
    "a pair expression": ("f70d8e9050ef77ea", "e31c7a04af1d7f96", "a4aa6c5516ad5018"),
    "OpenMM's custom forces": ("ee41d7a5b0235ce3", "f482a06db4e46624", "1014c74530b948f7"),
}


def digests(system):
    parts = hashlib.sha256(json.dumps(parts_of(system), sort_keys=True).encode()).hexdigest()
    return atoms_digest(system)[:16], force_field_digest(system)[:16], parts[:16]


@pytest.mark.parametrize("name", SYSTEMS)
def test_the_digests_are_the_released_ones(name, tmp_path):
    assert digests(SYSTEMS[name](tmp_path)) == RELEASED[name]


def test_the_digest_of_the_files_is_the_released_one(tmp_path):
    with nbocl.Simulation(chain(tmp_path), dt=0.0005) as simulation:
        simulation.save(tmp_path / "run.chk")
    assert json.loads(str(np.load(tmp_path / "run.chk")["header"]))["files"].startswith("fa4ae2dd81509f88")


def test_only_plain_data_has_a_digest(tmp_path):
    with pytest.raises(TypeError, match="/particles is a Particles"):
        digest_of({"particles": chain(tmp_path).particles})
