"""nbocl rerun with groups, from the options to the tables and the picture."""

import csv
import re
from dataclasses import replace
from pathlib import Path

import mdtraj
import numpy as np
import pytest
from chains import SETTINGS, ExpectedShares
from samples import AMBER14, DATA, bare_peptide, few_waters, write_pdb, write_trajectory

import nbocl
from nbocl.cli.rerun import with_default_selection
from nbocl.io.checkpoint import write_checkpoint
from nbocl.workflows.inputs import Inputs
from nbocl.workflows.rerun.selections import named_groups
from nbocl.workflows.rerun.statistics import BlockAverages, RunningMean

METHOD = ["--cutoff", 1, "--pme-grid", 48, 50, 54, "--pme-order", 8]  # the kernels of tests/analysis
RERUN = ["rerun", "small.pdb", "--forcefield", AMBER14[0], "--forcefield", AMBER14[1], *METHOD]
RESIDUES = ["ACE1", "LYS2", "ALA3", "SER4", "GLY5", "ASP6", "NME7"]
BOX = np.diag([4.0, 4.0, 4.0])


@pytest.fixture
def system(tmp_path):
    """The peptide, and six waters beside it."""
    model, water = bare_peptide(), few_waters(6)
    solute, solvent = (np.array(each.positions._value) for each in (model, water))
    solvent += [solute[:, 0].max() + 0.25 - solvent[:, 0].min(), 0, 0]
    model.add(water.topology, water.positions)
    model.positions = 10 * (np.vstack([solute, solvent]))  # in Å
    model.topology.setPeriodicBoxVectors(BOX)
    return nbocl.load(write_pdb(tmp_path / "small.pdb", model), forcefield=AMBER14)


@pytest.fixture
def frames(system, tmp_path):
    """Four frames in run.trr, of which the third has a clash."""
    frames = system.positions + np.random.default_rng(0).normal(0, 0.003, (4, *system.positions.shape))
    frames[2, -3] = frames[2, 1]
    write_trajectory(tmp_path / "run.trr", frames, BOX, times=[0, 2, 4, 6])
    return frames.astype(np.float32).astype(float)


def rows_of(name):
    with open(name, newline="", encoding="utf-8") as file:
        return list(csv.DictReader(file))


def matrix_of(rows, names, column):
    matrix = np.full((len(names), len(names)), np.nan)
    for row in rows:
        a, b = names.index(row["first"]), names.index(row["second"])
        matrix[a, b] = matrix[b, a] = row[column] == "yes" if column == "complete" else float(row[column])
    return matrix


def test_residues_get_the_references_energies_and_a_clash_stays_out_of_the_means(command, system, frames):
    outcome = command(*RERUN, "--by-residue", "run.trr", "--mesh", "LYS2", "-o", "e.csv")
    assert outcome.status == 0, outcome.err
    assert "the rows and columns of 1 of the groups have PME's mesh part" in outcome.out
    names, rows, means = [*RESIDUES, "rest"], rows_of("e.groups.csv"), rows_of("e.means.csv")
    assert len(rows) == 4 * len(means) == 4 * 36
    groups = nbocl.Groups([min(atom.residue.index, 7) for atom in system.topology.atoms], mesh=[1])
    by_frame = [
        [row for row in rows if (row["frame"], row["time"]) == (str(n), str(2 * n))] for n in range(4)
    ]
    assert {row["total"] for row in by_frame[2]} == {"nan"}

    good = {
        part: [matrix_of(by_frame[n], names, part) for n in (0, 1, 3)] for part in ("coulomb", "lj", "total")
    }
    for positions, coulomb, lj, total in zip(frames[[0, 1, 3]], *good.values(), strict=True):
        found = nbocl.GroupEnergies(coulomb, lj, matrix_of(means, names, "complete"), "")
        ExpectedShares(system.particles, SETTINGS["lorentz-berthelot"], positions, BOX).check_groups(
            found, groups
        )
        np.testing.assert_allclose(total, coulomb + lj, atol=1e-5)  # the table has nine digits
    for part, matrices in good.items():
        np.testing.assert_allclose(matrix_of(means, names, part), np.mean(matrices, axis=0), atol=1e-5)
        np.testing.assert_allclose(
            matrix_of(means, names, f"{part}_spread"), np.std(matrices, axis=0), atol=1e-5
        )


@pytest.mark.parametrize(
    ("options", "name"),
    [
        (["--by-residue", "--against", "LYS2"], "LYS2"),
        (["--against", "resname LYS"], "resname LYS"),
        (["index.ndx", "--by-residue", "Others", "--group", "Lysine", "--against", "Lysine"], "Lysine"),
    ],
)
def test_against_writes_one_row_of_the_matrix(command, system, frames, options, name):
    lysine, others = (
        " ".join(map(str, system.topology.select(f"protein and {word} resname LYS") + 1))
        for word in ("", "not")
    )
    Path("index.ndx").write_text(f"[ Lysine ]\n{lysine}\n[ Others ]\n{others}\n")
    assert command(*RERUN, "run.trr", "--by-residue", "--mesh", "LYS2", "-o", "all.csv").status == 0
    outcome = command(*RERUN, "run.trr", *options, "--mesh", name, "-o", "e.csv")
    assert outcome.status == 0, outcome.err
    names, means = [*RESIDUES, "rest"], rows_of("e.means.csv")
    assert {row["first"] for row in means} == {name} and len(rows_of("e.groups.csv")) == 4 * len(means) == 32
    seconds = [names.index(row["second"].replace(name, "LYS2")) for row in means]
    for column in ("coulomb", "lj", "coulomb_spread"):
        expected = matrix_of(rows_of("all.means.csv"), names, column)[1, seconds]
        np.testing.assert_allclose([float(row[column]) for row in means], expected, atol=2e-3)


def test_against_draws_the_residues_from_the_most_attractive_on(command, frames):
    pytest.importorskip("matplotlib")
    options = "--against", "LYS2", "--group-frames", "npy", "-o", "e.csv", "--plot", "e.svg"
    assert command(*RERUN, "run.trr", *options).status == 0
    totals = {row["second"]: float(row["total"]) for row in rows_of("e.means.csv")}
    np.testing.assert_allclose(
        np.nanmean(np.load("e.groups.npy").sum(axis=1), axis=0), [*totals.values()], 1e-4
    )
    picture, drawn = Path("e.svg").read_text("utf-8"), set(RESIDUES) - {"LYS2"}
    assert sorted(drawn, key=lambda name: picture.index(f"<!-- {name} ")) == sorted(drawn, key=totals.get)
    assert "with LYS2 over 3 frames" in picture and f"{totals['rest']:.1f} ±" in picture


def test_a_trajectory_of_a_selection_is_refused_with_what_it_lacks(command, system, frames):
    solute = system.topology.select("protein")
    for name in ("part.xtc", "part.pdb"):
        write_trajectory(Path(name), frames[:1, solute], BOX, system.topology.subset(solute))
    assert (
        "part.xtc has 74 atoms but small.pdb has 92: 18 are missing (18 of HOH)"
        in command(*RERUN, "part.xtc").err
    )


def test_a_system_of_only_the_selection_is_scored_with_a_warning(command, system, frames):
    header = {"options": {}, "run": {"protocol": {"output_selection": "not resid 99"}}}
    write_checkpoint(Path("run.chk"), header, {"positions": np.zeros((1, 100, 3))})
    outcome = command(*RERUN, "run.trr")
    assert outcome.status == 0 and "the energies lack the other 8 of the run's 100 atoms" in outcome.err


def test_an_mdps_grid_is_that_of_the_first_frame_if_the_files_have_no_box(command, system, frames):
    expected = command(*RERUN, "run.trr").rows
    Path("small.pdb").write_text(re.sub("CRYST1.*\n", "", Path("small.pdb").read_text()))
    mesh = "coulombtype = PME\nfourierspacing = 0.085\nfourier-ny = 50\nfourier-nz = 54\npme-order = 10"
    Path("md.mdp").write_text(f"{mesh}\nDispCorr = EnerPres\nintegrator = bd\nconstraints = h-bonds")
    flags = "--convention", "openmm", "--lj-modifier", "none", "--ewald-alpha", np.sqrt(-np.log(1e-3))
    outcome = command(*RERUN[: -len(METHOD)], "md.mdp", "run.trr", *flags)
    assert "grid 48x50x54, order 8" in outcome.err and outcome.err.count("Note:") == 1
    assert outcome.rows == expected


def test_with_all_the_mesh_each_frames_matrix_sums_to_its_total(command):
    """In water, since the small system's total is a remainder of terms that are many times as large."""
    files = ["rerun", DATA / "peptide.pdb", DATA / "peptide.xtc", *RERUN[2:], "--stride", 5]
    groups = ["--group", "acid=resname ASP", "--group", "wet=water", "--mesh", "all", "--group-frames", "npy"]
    assert command(*files, *groups, "-o", "e.csv").status == 0
    matrices, totals = np.load("e.groups.npy"), [float(row["total"]) for row in rows_of("e.csv")]
    assert matrices.shape == (2, 2, 3, 3)
    np.testing.assert_allclose(np.triu(matrices).sum(axis=(1, 2, 3)), totals, rtol=1e-5)


def test_names_stay_text_in_the_tables_and_in_the_picture(command, frames):
    pytest.importorskip("matplotlib")
    names = ["=SUM(A1)", 'a,"b"', "-é$^$", "@x"]
    groups = [word for n, name in enumerate(names) for word in ("--group", f"{name}=resid == {n}")]
    outcome = command(*RERUN, "run.trr", *groups, "-o", "e.csv", "--plot", "e.svg")
    assert outcome.status == 0, outcome.err
    for table in ("e.groups.csv", "e.means.csv"):
        assert [row["second"] for row in rows_of(table)[:5]] == [
            "'=SUM(A1)",
            'a,"b"',
            "'-é$^$",
            "'@x",
            "rest",
        ]
    picture = Path("e.svg").read_text("utf-8")
    assert all(text in picture for text in ("-é$^$", "over 3 frames", "Time (ps)", "short-range only"))


def test_one_group_and_one_frame_can_be_drawn(command, system):
    pytest.importorskip("matplotlib")
    outcome = command(
        *RERUN, "--group", "whole=all", "--group-frames", "none", "-o", "e.csv", "--plot", "e.png"
    )
    assert (outcome.status, outcome.err) == (0, "")
    assert sorted(path.name for path in Path().glob("e.*")) == ["e.csv", "e.means.csv", "e.png"]


@pytest.mark.parametrize(
    ("options", "words"),
    [
        (["--group", "a=protein", "--group", "b=resid 1"], "'a' and 'b' overlap, first at atom 6"),
        (["--by-residue", "--group", "b=resid 1"], "'LYS2' and 'b' overlap"),
        (["--group", "a=resname LIG"], "selects no atom"),
        (["--by-residue", "resname LIG"], "selects no atom"),
        (["--group", "a=resname ("], "cannot be read"),
        (["--group", "a="], "cannot be read"),
        (["--group", "resid 1"], "give NAME=SELECTION"),
        (["--group", "resid == 1"], "give NAME=SELECTION"),
        (["--group", "a=resid 0", "--group", "a=resid 1"], "is taken"),
        (["--group", "rest=resid 0"], "is taken"),
        (["--by-residue", "--mesh", "LYS3"], "--mesh is 'LYS3'"),
        (["--by-residue", "--group-frames", "xls"], "choose from csv"),
        (["--by-residue", "--plot", "e.bmp"], "end its name in .png"),
        (["--plot", "e.png"], "--plot has no effect without groups"),
        (["--by-residue", "--against", "LYS3"], "The groups so far are ACE1, LYS2"),
        (["--group", "a=all", "--against", "rest"], "every atom is in a group"),
        (["--mesh", "all"], "--mesh has no effect without groups"),
    ],
)
def test_bad_options_are_refused_before_anything_is_written(command, system, options, words):
    outcome = command(*RERUN, *options, "-o", "e.csv")
    assert outcome.status == 1 and words in outcome.err
    assert not list(Path().glob("e.*"))


def test_the_tables_need_a_name_and_overwrite_nothing(command, system):
    assert "give --output" in command(*RERUN, "--by-residue").err
    Path("e.means.csv").write_text("kept")
    assert "e.means.csv exists" in command(*RERUN, "--by-residue", "-o", "e.csv").err
    assert Path("e.means.csv").read_text() == "kept"
    without_pme = [*RERUN[: -len(METHOD)], "--coulomb", "reaction-field", "--by-residue", "--mesh", "all"]
    assert "no effect without PME" in command(*without_pme, "-o", "f.csv").err


def test_residues_of_equal_name_and_number_are_told_apart():
    topology = mdtraj.Topology()
    for chain_id, numbers in (("A", [1, 2]), ("B", [1, 1])):
        chain = topology.add_chain(chain_id)
        for number in numbers:
            topology.add_atom("CA", mdtraj.element.carbon, topology.add_residue("GLY", chain, number))
    loaded = Inputs(DATA / "peptide.pdb", {"forcefield": AMBER14}).read()
    loaded = replace(loaded, system=replace(loaded.system, topology=topology, masses=np.ones(4)))
    named = named_groups(loaded, [], "all", [], None)
    assert named.names == ["A:GLY1", "A:GLY2", "B:GLY1#2", "B:GLY1#3"]


@pytest.mark.parametrize(
    ("after", "bare"),
    [
        ([], True),
        (["-o"], True),
        ([str(DATA / "water.pdb")], True),
        (["water"], False),
        (["mass > 1.5"], False),
    ],
)
def test_by_residue_may_go_without_a_selection(after, bare):
    assert with_default_selection(["--by-residue", *after]) == ["--by-residue", *["protein"] * bare, *after]


def test_streamed_statistics_are_those_of_all_frames():
    values = 1e8 + np.random.default_rng(0).normal(size=(37, 2))
    moments, blocks = RunningMean((2,)), BlockAverages(2, max_blocks=6)
    for row in values:
        moments.add(row)
        blocks.add(row)
    np.testing.assert_allclose(moments.mean, values.mean(axis=0), rtol=1e-14)
    np.testing.assert_allclose(moments.standard_deviation, values.std(axis=0), rtol=1e-7)
    expected = [values[start : start + 8].mean(axis=0) for start in range(0, 37, 8)]
    np.testing.assert_allclose(blocks.means([0, 1]), expected, rtol=1e-14)
