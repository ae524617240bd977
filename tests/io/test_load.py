"""nbocl.load on files as users have them."""

import gc
import gzip
import shutil

import cases
import numpy as np
import openmm
import pytest
from openmm import app
from samples import AMBER14, CHAIN, DATA, bare_peptide, few_waters, gromacs_top, write_gro, write_pdb

import nbocl

WATER = "amber14/tip3p.xml"


def assert_same(found, clean):
    np.testing.assert_array_equal(found.positions, clean.positions)
    np.testing.assert_array_equal(found.box, clean.box)
    for name in ("charges", "sigma", "epsilon", "types", "c12", "exclusions"):
        np.testing.assert_array_equal(getattr(found.particles, name), getattr(clean.particles, name))
    assert found.settings == clean.settings


def serialized(folder):
    model = few_waters()
    system = app.ForceField(WATER).createSystem(model.topology, app.PME, 0.8)
    context = openmm.Context(
        system, openmm.VerletIntegrator(1), openmm.Platform.getPlatformByName("Reference")
    )
    context.setPositions(model.positions)
    context.setVelocities(np.full((36, 3), 0.25))
    context.setPeriodicBoxVectors(*2.75 * np.eye(3))
    state = context.getState(getPositions=True, getVelocities=True)
    for name, content in (("system.xml", system), ("state.xml", state)):
        (folder / name).write_text(openmm.XmlSerializer.serialize(content))
    return [folder / "system.xml", folder / "state.xml"]


@pytest.fixture(params=["amber", "charmm", "gromacs", "pdb", "mmcif", "openmm"])
def files(request, tmp_path):
    """A writable set of files in each format."""
    if request.param in ("amber", "charmm"):
        case = "amber-ala2-vacuum" if request.param == "amber" else "charmm-ala3-nbfix"
        return [tmp_path / shutil.copyfile(path, tmp_path / path.name) for path in cases.files(case)]
    if request.param == "gromacs":
        (tmp_path / "chain.top").write_text(gromacs_top())
        return [tmp_path / "chain.top", write_gro(tmp_path / "chain.gro", CHAIN)]
    if request.param == "openmm":
        return serialized(tmp_path)
    force_field = shutil.copyfile(app.__path__[0] + "/data/" + WATER, tmp_path / "water.xml")
    model = few_waters()
    if request.param == "pdb":
        return [write_pdb(tmp_path / "water.pdb", model), force_field]
    with open(tmp_path / "water.cif", "w") as file:
        app.PDBxFile.writeFile(model.topology, model.positions, file)
    return [tmp_path / "water.cif", force_field]


SAVES = {
    "crlf": lambda name, data: (name, data.replace(b"\n", b"\r\n")),
    "upper case": lambda name, data: (name.upper(), data),
    "gzip": lambda name, data: (name + ".gz", gzip.compress(data)),
    "byte order mark": lambda name, data: (name, b"\xef\xbb\xbf" + data),
}


@pytest.mark.parametrize("save", SAVES)
def test_files_as_users_save_them_load_as_the_clean_ones_in_any_order(files, tmp_path, save):
    folder = tmp_path / "données du projet"
    folder.mkdir()
    saved = []
    for path in reversed(files):
        name, data = SAVES[save]("é " + path.name, path.read_bytes())
        saved.append(folder / name)
        saved[-1].write_bytes(data)
    assert_same(nbocl.load(*saved), nbocl.load(*files))


@pytest.mark.parametrize("which", [0, 1])
@pytest.mark.parametrize("damage", ["empty", "truncated", "other kind"])
def test_a_damaged_file_is_named(files, which, damage):
    data = files[which].read_bytes()
    files[which].write_bytes(
        {
            "empty": b"",
            "truncated": data[: len(data) // 2],
            "other kind": (DATA / "peptide.xtc").read_bytes(),
        }[damage]
    )
    with pytest.raises(nbocl.Error, match=files[which].name) as error:
        nbocl.load(*files)
    assert isinstance(error.value, ValueError)
    assert "; " in str(error.value) and "\n" not in str(error.value), "one line, with a remedy"
    assert "nbocl-" not in str(error.value), "the message names a temporary copy"


@pytest.mark.parametrize(
    ("name", "text", "cause"),
    [
        ("cut.crd", "* chain\n*\n\n", "ends after its title"),
        (
            "cut.inpcrd",
            "chain\n    5\n" + ("   1.2345678" * 6 + "\n") * 2 + "   1.2345678" * 2 + "   1.2",
            "last",
        ),
        ("cut.xml", '<State time="0" type="State" version="1"><Positions>', "does not end in </State>"),
    ],
)
def test_coordinates_cut_where_openmm_would_not_notice_are_refused(tmp_path, name, text, cause):
    (tmp_path / "chain.top").write_text(gromacs_top())
    (tmp_path / name).write_text(text)
    with pytest.raises(nbocl.Error, match=f"{name} as .*{cause}"):
        nbocl.load(tmp_path / "chain.top", tmp_path / name)


def test_the_garbage_collector_is_left_as_it_was_found(tmp_path):
    with pytest.raises(nbocl.Error):
        nbocl.load()
    assert gc.isenabled()
    gc.disable()
    try:
        nbocl.load(*serialized(tmp_path))
        assert not gc.isenabled()
    finally:
        gc.enable()


def test_a_state_gives_positions_velocities_and_the_box(tmp_path):
    system = nbocl.load(*serialized(tmp_path))
    np.testing.assert_allclose(system.positions, few_waters().positions._value)
    np.testing.assert_allclose(system.velocities, 0.25)
    np.testing.assert_allclose(system.box, 2.75 * np.eye(3))
    assert system.settings == nbocl.Settings(cutoff=0.8)
    assert system.topology is None


def test_a_pdb_names_the_atoms_of_a_serialized_system(tmp_path):
    system = nbocl.load(*serialized(tmp_path), write_pdb(tmp_path / "water.pdb", few_waters()))
    assert system.topology.n_residues == 12
    np.testing.assert_allclose(system.box, 2.75 * np.eye(3))


def test_the_box_keyword_overrides_the_files(tmp_path):
    np.testing.assert_array_equal(nbocl.load(*serialized(tmp_path), box=[3, 4, 5]).box, np.diag([3, 4, 5]))


def test_a_one_angstrom_cell_is_no_box(tmp_path):
    path = write_pdb(tmp_path / "peptide.pdb", bare_peptide())
    path.write_text(
        "CRYST1    1.000    1.000    1.000  90.00  90.00  90.00 P 1           1\n" + path.read_text()
    )
    assert nbocl.load(path, forcefield=AMBER14).box is None


@pytest.mark.parametrize("serials", ["hex", "wrapped"])
def test_a_pdb_of_more_than_99999_atoms_keeps_its_order(tmp_path, serials):
    def number(value, width):
        if serials == "hex" and value >= 10**width:
            return f"{value:{width}x}"
        return f"{value % 10**width:{width}d}"

    atoms = np.arange(100_002)
    positions = np.column_stack([atoms % 50, atoms // 50 % 50, atoms // 2500]) * 2.0
    lines = [
        f"ATOM  {number(atom + 1, 5)}  {('O', 'H1', 'H2')[atom % 3]:3s} HOH A{number(atom // 3 + 1, 4)}    "
        f"{x:8.3f}{y:8.3f}{z:8.3f}  1.00  0.00\n"
        for atom, (x, y, z) in enumerate(positions.tolist())
    ]
    (tmp_path / "water.pdb").write_text("".join(lines))
    system = nbocl.load(tmp_path / "water.pdb", forcefield=WATER)
    assert system.topology.n_residues == 33_334
    np.testing.assert_allclose(system.positions, positions / 10)
    np.testing.assert_allclose(system.particles.charges, np.tile([-0.834, 0.417, 0.417], 33_334))


@pytest.mark.parametrize("case", cases.MOLECULAR)
def test_each_case_has_its_stored_atoms_charge_and_box(case):
    system, stored = cases.system(case), cases.expected(case)
    assert len(system.particles) == system.topology.n_atoms == stored["particles"]
    assert len(system.particles.exclusions) == stored["exceptions"]
    assert (system.masses == 0).sum() == stored["virtual_sites"]
    assert system.particles.charges.sum() == pytest.approx(stored["net_charge"], abs=1e-3)
    if stored["box"] is None:
        assert system.box is None and system.settings.cutoff is None
    else:
        np.testing.assert_allclose(system.box, stored["box"], atol=1e-7)


def test_amber_files_under_extensions_that_other_programs_use(tmp_path):
    prmtop, restart = cases.files("amber-mg-1264-charged")
    system = nbocl.load(
        shutil.copyfile(prmtop, tmp_path / "a.top"), shutil.copyfile(restart, tmp_path / "a.crd")
    )
    assert_same(system, cases.system("amber-mg-1264-charged"))
    first = float(restart.read_text().splitlines()[2 + 2164 // 2].split()[0])
    assert system.velocities[0, 0] == pytest.approx(first * 2.0455)  # from Å per 1/20.455 ps


def test_a_netcdf_restart(tmp_path):
    import mdtraj

    clean = cases.system("amber-ala2-tip3p")
    with mdtraj.formats.AmberNetCDFRestartFile(str(tmp_path / "a.rst7"), "w") as file:
        file.write(10 * clean.positions, 0.0, np.array([31.0, 32.0, 33.0]), np.full(3, 90.0))
    system = nbocl.load(cases.files("amber-ala2-tip3p")[0], tmp_path / "a.rst7")
    np.testing.assert_allclose(system.positions, clean.positions, atol=1e-6)
    np.testing.assert_allclose(system.box, np.diag([3.1, 3.2, 3.3]), atol=1e-12)


@pytest.mark.parametrize(
    ("names", "force_field", "message"),
    [
        (["water.pdb"], None, "water.pdb holds no parameters.*--forcefield"),
        (["water.pdb"], "no-such.xml", "no-such.xml"),
        (["water.pdb"], "amber14/protein.ff14SB.xml", "water.pdb: .*HOH"),
        (["chain.gro"], None, "no topology among .*chain.gro"),
        (["chain.top", "water.pdb"], None, "water.pdb has 36 atoms but .*chain.top has 5"),
        (["chain.top", "system.xml"], None, "each hold a topology"),
        (["chain.top", "chain.gro", "state.xml"], None, "each hold a set of coordinates"),
        (["chain.top"], WATER, "leave out the force field"),
        (["chain.top", DATA / "peptide.xtc"], None, "peptide.xtc is a trajectory"),
        ([DATA / "make_data.py"], None, "make_data.py has no extension that nbocl reads"),
    ],
)
def test_files_that_do_not_make_one_system_are_explained(tmp_path, names, force_field, message):
    write_pdb(tmp_path / "water.pdb", few_waters())
    write_gro(tmp_path / "chain.gro", CHAIN)
    (tmp_path / "chain.top").write_text(gromacs_top())
    serialized(tmp_path)
    with pytest.raises(nbocl.Error, match=message):
        nbocl.load(*(tmp_path / name for name in names), forcefield=force_field)
