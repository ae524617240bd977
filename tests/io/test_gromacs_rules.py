"""grompp's rules for spelling, macros, types, rigidity and names, and the messages for a broken one."""

import cases
import numpy as np
import pytest
from compare_topologies import compare
from gromacs import needs_gromacs
from grompp import by_gromacs, degrees_of_freedom, on_host, renamed, settings_at
from samples import CHAIN, gromacs_top, write_gro

import nbocl
from nbocl.io.gromacs.topology import read_gromacs
from nbocl.io.topologies import Rigidity
from nbocl.model.digest import force_field_digest

WATER = """[ moleculetype ]
W 2
[ atoms ]
1 A 1 {0} OW 1 -0.8 16
2 B 1 {0} HW1 1 0.4 1
3 B 1 {0} HW2 1 0.4 1
#ifdef FLEXIBLE
[ bonds ]
1 2 1 0.1 5e5
1 3 1 0.1 5e5
[ angles ]
2 1 3 1 109 600
#else
[ settles ]
1 1 0.1 0.163
[ exclusions ]
1 2 3
2 3
#endif
"""


def load(folder, text, positions=None, **keywords):
    (folder / "topol.top").write_text(text, "utf-8", newline="")
    coordinates = [] if positions is None else [write_gro(folder / "conf.gro", positions)]
    return nbocl.load(folder / "topol.top", *coordinates, **keywords)


def with_water(name="SOL"):
    return gromacs_top().replace("[ system ]", WATER.format(name) + "[ system ]") + "W 2\n"


@needs_gromacs
@pytest.mark.parametrize("seed", [*range(36), 1141, 1836])  # in the last two, sites make rare terms constant
def test_a_random_topology_is_read_as_gromacs_reads_it(tmp_path, seed):
    assert compare(seed, tmp_path) in ("same", "both refuse", "nbocl lacks")


SAME_MEANING = {
    "upper case": lambda text: text.replace("[ exclusions ]", "[EXCLUSIONS]").replace("MOL 1\n", "mol 1\n"),
    "Windows": lambda text: "\ufeff; Ångström\r\n" + text.replace("\n", "\r\n").rstrip(),
    "tabs": lambda text: text.replace(" ", "\t"),
    "a banner": lambda text: "*** a force field ***\n" + text,
    "continued": lambda text: text.replace("1 2 1 0.15", "1 2 1\\\n0.15"),
    "a macro": lambda text: "  #  define K L\n#define L 1000 ; stiff\n" + text.replace("0.15 1000", "0.15 K"),
    "branches": lambda text: f"#ifdef A\n#ifndef A\nx\n#else\n#y\n#endif\n#else\n{text}#endif\n",
    "a B state": lambda text: text.replace("0.15 1000", "0.15 1000 0.2 5"),
    "by type": lambda text: text.replace(" 1 0.15 1000", "").replace(
        "[ moleculetype ]", "[ bondtypes ]\nB A 1 0.15 1000\n[ moleculetype ]"
    ),
}


@pytest.mark.parametrize("rewrite", SAME_MEANING.values(), ids=SAME_MEANING)
def test_other_ways_to_write_a_topology_give_the_same_force_field(tmp_path, rewrite):
    text = gromacs_top(molecule="[ exclusions ]\n1 5")
    clean = load(tmp_path, text)
    assert len(clean.particles.exclusions) == 10
    assert force_field_digest(load(tmp_path, rewrite(text))) == force_field_digest(clean)


@pytest.mark.parametrize(
    ("types", "function", "constants"),
    [
        ("A B A X 9 0 5 1\nX B A X 9 0 1 3", 9, [5]),  # the fewest wildcards
        ("X X A B 4 180 4 2\nA X X B 4 180 40 2", 4, [4]),  # then the first
        ("B A B A 9 0 5 1\nB A B A 9 0 6 2\nB A 9 0 1 3", 1, [5, 6]),  # backwards, and 1 is 9
        ("A A 2 0 300\nA B 2 0 100", 2, [50]),  # two names are the outer atoms, and k is halved
    ],
)
def test_a_dihedral_takes_the_best_type(tmp_path, types, function, constants):
    text = gromacs_top(
        parameters=f"[ dihedraltypes ]\n{types}", molecule=f"[ dihedrals ]\n1 2 3 4 {function}"
    )
    bonded = load(tmp_path, text)._bonded
    assert (bonded.impropers if function == 2 else bonded.periodic_torsions).parameters[
        :, -1
    ].tolist() == constants


def test_a_type_that_is_defined_again_replaces_the_first_with_a_warning(tmp_path):
    types = "[ constrainttypes ]\nA A 1 0.2\nA A 1 0.25"
    with pytest.warns(UserWarning, match="line 8: these parameters for A A replace earlier ones"):
        system = load(tmp_path, gromacs_top(parameters=types, molecule="[ constraints ]\n1 3 1"))
    assert system.constraints.lengths.tolist() == [0.25]


@pytest.mark.parametrize("name", ["SOL", "SPCE", "T3P"])
def test_what_is_rigid_follows_the_topology_and_not_the_names(tmp_path, name):
    text = with_water(name).replace("MOL C", "SOL C")
    assert degrees_of_freedom(load(tmp_path, text, constraints="none")) == 15 + 2 * 6
    assert degrees_of_freedom(load(tmp_path, text, define=["FLEXIBLE"], constraints="none")) == 15 + 2 * 9
    assert degrees_of_freedom(load(tmp_path, text, define=["FLEXIBLE"])) == 15 + 2 * 7
    assert degrees_of_freedom(load(tmp_path, text, constraints="all-bonds")) == 11 + 2 * 6


def test_flexible_water_takes_the_topologys_own_branch_or_is_refused(tmp_path):
    options = dict(constraints="none", rigid_water=False)
    assert degrees_of_freedom(load(tmp_path, with_water(), **options)) == 15 + 2 * 9
    assert degrees_of_freedom(load(tmp_path, gromacs_top(), **options)) == 15
    with pytest.raises(nbocl.Error, match=r"line \d+: FLEXIBLE leaves this water rigid"):
        load(tmp_path, with_water().replace("FLEXIBLE", "BENDS"), **options)


def test_a_switch_that_nothing_uses_is_refused_and_a_value_gets_a_warning(tmp_path):
    with pytest.raises(nbocl.Error, match="FLEXIBEL is defined, but the topology never uses it"):
        load(tmp_path, with_water(), define=["FLEXIBEL"])
    with pytest.warns(UserWarning, match="POSRES_FC_LIPID is defined, but the topology never uses it"):
        load(tmp_path, with_water(), define=["POSRES_FC_LIPID=1000"])


@pytest.mark.parametrize("line", ['#include "all.itp', "# include <all.itp", '#include "all.itp> ; all'])
def test_an_include_needs_no_closing_quote(tmp_path, line):
    (tmp_path / "all.itp").write_text(gromacs_top())
    assert force_field_digest(load(tmp_path, f"{line} \n")) == force_field_digest(
        load(tmp_path, gromacs_top())
    )


@pytest.mark.parametrize("constraints", ["h-bonds", "all-bonds"])
def test_a_bond_to_a_virtual_site_is_never_constrained(tmp_path, constraints):
    site = "[ virtual_sites2 ]\n6 1 2 1 2.1\n[ bonds ]\n5 6 1 0.19 70"
    text = gromacs_top(molecule=site).replace("[ bonds ]", "6 A 1 MOL HSH 6 0 0\n[ bonds ]", 1)
    system = load(tmp_path, text, constraints=constraints)
    assert system._bonded.bonds.parameters[system._bonded.bonds.atoms[:, 1] == 5].tolist() == [[0.19, 70]]
    assert len(system.constraints.pairs) == (4 if constraints == "all-bonds" else 0)


def test_the_tyk2_ligand_has_a_constraint_for_each_real_hydrogen(tmp_path):
    case = cases.folder("tyk2")
    files = ["amber99sb-star-ildn-mut.ff/forcefield.itp", "ffMOL.itp", "merged.itp"]
    text = "".join(f'#include "{name}"\n' for name in files) + "[ system ]\nx\n[ molecules ]\nMOL 1\n"
    system = load(tmp_path, text, include_dir=case, constraints="h-bonds")
    assert sorted(system.constraints.pairs.max(axis=1) + 1) == list(range(22, 33))


@pytest.mark.parametrize(
    ("changes", "culprit"),
    [
        ({"molecule": "[ bonds ]\n1 5 10 .1 .2 .3 0 .1 .2 .3 4184"}, "4184"),
        ({"molecule": "[ position_restraints ]\n1 1 0 0 0 9 9 4184"}, "4184"),
        ({"molecule": "[ atoms ]\n6 A 1 MOL C 6 0 12 B"}, "12 B"),
        ({"molecule": "[ atoms ]\n6 A 1 MOL C 6 0.5 12 A"}, "12 A"),  # whose B charge is its type's 0
        ({"molecule": "[ atoms ]\n6 A 1 MOL C 6 0 12 A 0 13"}, "A 0 13"),
        ({"parameters": "[ pairtypes ]\nB A 1 .3 .1 .3 .7"}, ".3 .7"),
        ({"parameters": "[ angletypes ]\nA B A 1 90 5 99 5", "molecule": "[ angles ]\n1 2 3 1"}, "99 5"),
        ({"parameters": "[ angletypes ]\nA B A 1 90 5 99 5\n[ pairtypes ]\nA A 1 .3 .1 .3 .7"}, None),
        ({"molecule": "[ atoms ]\n6 A 1 MOL C 6 0.5 12 A 0.5 12\n[ bonds ]\n5 6 1 .1 9 .1 9"}, None),
        ({"molecule": "[ moleculetype ]\nABSENT 1\n[ atoms ]\n1 A 1 X X 1 0 12 B"}, None),
    ],
)
def test_the_first_b_state_that_differs_is_noted(tmp_path, changes, culprit):
    text, path = gromacs_top(**changes), tmp_path / "topol.top"
    path.write_text(text)
    line = culprit and text[: text.index(culprit)].count("\n") + 1
    assert read_gromacs(path, [], Rigidity("none")).perturbed == (culprit and f"{path}, line {line}")


def test_residues_keep_their_numbers_and_the_solvent_is_numbered_on(tmp_path):
    topology = load(tmp_path, with_water().replace("1 MOL", "30 MOL").replace("5 A 30", "5 A 31B")).topology
    assert [str(residue) for residue in topology.residues] == ["MOL30", "MOL31", "HOH32", "HOH33"]
    assert topology.select("resSeq 30").tolist() == [0, 1, 2, 3]
    assert topology.select("water and name O").tolist() == [5, 8]
    assert (topology.n_chains, topology.n_bonds) == (3, 8)


def test_position_restraints_hold_atoms_to_the_reference(tmp_path):
    text = gromacs_top(molecule="#ifdef POSRES\n[ position_restraints ]\n2 1 100 200 K\n#endif")
    reference = write_gro(tmp_path / "start.gro", CHAIN + np.array([0.1, 0.2, 2.7]))  # in a box of 3 nm
    system = load(tmp_path, text, CHAIN, define=["POSRES", "K=400"], reference=reference)
    assert on_host(system, 1.0).terms["restraint"] == pytest.approx(
        (100 * 0.01 + 200 * 0.04 + 400 * 0.09) / 2
    )
    assert "restraint" not in on_host(load(tmp_path, text, CHAIN), 1.0).terms


def test_a_residue_may_have_a_cmap_of_its_own(tmp_path):
    maps = [
        f"A-* B-{name} A-{name} B-{name} A-* 1 2 2 " + f"{n} " * 4 for n, name in enumerate(["ALA", "MOL"], 1)
    ]
    text = gromacs_top(parameters="\n".join(["[ cmaptypes ]", *maps]), molecule="[ cmap ]\n1 2 3 4 5 1")
    assert on_host(load(tmp_path, text, CHAIN), 1.0).terms["cmap"] == pytest.approx(2)


@pytest.mark.parametrize(
    ("lines", "message"),
    [
        ("[ pair ]", r"line 23: GROMACS has no section \[ pair \]; did you mean \[ pairs \]"),
        ("[ angles ]\n1 2 3 7 1 1", r"line 24: \[ angles \] has no function type 7"),
        ("[ angles ]\n1 2 3 1", "line 24: there are no parameters for an angle of the types A B A"),
        ("[ angles ]\n1 2 3 1 ga_9", "line 24: ga_9 stands for .* --define ga_9=VALUE"),
        ("[ angles ]\n1 2 3 1 109,5 400", "line 24: a parameter is '109,5'"),
        ("[ angles ]\n1 2 3 1 109", "line 24: the line has 1 parameter, and an angle has 2"),
        ("[ angles ]\n1 2 6 1 109 400", "line 24: MOL has 5 atoms, and so no atom 6"),
        ("[ bonds ]\n1 2 8 0 1", "line 24: nbocl cannot compute a tabulated bond"),
        ("[ polarization ]\n1 2 1 0.001", r"line 24: .* fixed charges only, and so no \[ polarization \]"),
        ("[ atomtypes ]", r"line 23: \[ atomtypes \] comes after a \[ moleculetype \]; move it"),
        ("[ virtual_sites2 ]\n1 2 3 1 0.5", "line 10: the virtual site C has a mass of 12"),
        ("#if X", "line 23: GROMACS has no #if"),
        ("#endif", "line 23: this #endif has no #ifdef"),
        ('#include "circle.itp"', "circle.itp, line 1: .* makes a circle"),
    ],
)
def test_a_fault_is_named_with_its_line(tmp_path, lines, message):
    (tmp_path / "circle.itp").write_text('#include "circle.itp"')
    with pytest.raises(nbocl.Error, match=message):
        load(tmp_path, gromacs_top(molecule=lines))


def test_nmr_restraints_stop_only_the_whole_force_field(tmp_path):
    system = load(tmp_path, gromacs_top(molecule="[ distance_restraints ]\n1 5 1 0 1 0.1 0.2 0.3 1"), CHAIN)
    with pytest.raises(nbocl.Error, match=r"cannot compute \[ distance_restraints \] \(.*line 24\)"):
        nbocl.Potential(system)


@needs_gromacs
@pytest.mark.exhaustive
def test_every_function_type_has_gromacs_energy_and_forces_on_the_device(tmp_path):
    sections = {
        "bonds": "1 3 2 .2 5e4;1 3 3 .2 40 9;1 3 4 .2 900 3;1 3 7 .5 90;1 5 10 .1 .2 .3 500;1 5 6 .3 90",
        "angles": "1 2 3 2 100 400;1 2 3 3 .1 .1 900;1 2 3 4 .1 .1 .2 900;1 2 3 5 100 90 .2 900;"
        "1 2 3 6 100 1 2 3 4 5;1 2 3 9 .4 900;1 2 3 10 100 50",
        "dihedrals": "1 2 3 4 2 10 9;1 2 3 4 5 1 2 3 4;1 2 3 4 10 80 2;1 2 3 4 11 2 1 2 3 4 5",
        "position_restraints": "1 1 10 20 30;2 2 1 .05 90;3 2 8 -.4 90",
        "dihedral_restraints": "1 2 3 4 1 -20 10 50",
        "angle_restraints": "1 2 4 5 1 100 20 2",
        "angle_restraints_z": "1 5 1 30 20 1",
    }
    text = "\n".join(f"[ {name} ]\n" + lines.replace(";", "\n") for name, lines in sections.items())
    reference = write_gro(tmp_path / "start.gro", CHAIN + 0.1)
    system = load(tmp_path, gromacs_top(nrexcl=1, molecule=text), CHAIN, reference=reference)
    expected = by_gromacs(tmp_path, 1.0, reference)
    with nbocl.Potential(system, settings_at(1.0)) as potential:
        result = potential.compute(system.positions, system.box)
    found = {name: energy for name, energy in renamed(result.terms).items() if energy}
    assert found == pytest.approx(expected.terms, rel=1e-4)  # GROMACS prints six digits of single precision
    np.testing.assert_allclose(result.forces, expected.forces, atol=1e-4 * np.abs(expected.forces).max())
