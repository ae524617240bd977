"""Virtual sites are placed, and their forces passed on, as OpenMM and GROMACS do it."""

import mdtraj
import numpy as np
import openmm
import pytest
from gromacs import frame_text, gmx, needs_gromacs, options
from openmm import app, unit
from samples import CHAIN, COULOMB, few_waters, openmm_state
from site_samples import CHAIN_MASSES, OPENMM_SITES, TURN, gromacs_kinds, write_lone_pair_files

import nbocl
from nbocl.model.digest import force_field_digest
from nbocl.model.site_kinds import centre_sites
from nbocl.model.sites import Sites


def waters(model_name):
    force_field, model = app.ForceField(model_name), few_waters()
    model.addExtraParticles(force_field)
    system = force_field.createSystem(model.topology)
    positions = np.array(model.positions.value_in_unit(unit.nanometer))
    positions[[system.isVirtualSite(index) for index in range(len(positions))]] = 0
    return system, nbocl.from_openmm(system, positions=positions)


def evaluate(system, positions):
    return nbocl.reference.compute(
        system.particles, system.settings, system.place_sites(positions, None), None
    )


@pytest.mark.parametrize("model_name", ["tip4pew.xml", "tip5p.xml"])
def test_forces_on_the_parents_are_openmms(model_name):
    original, system = waters(model_name)
    result = nbocl.reference.compute(system.particles, system.settings, system.positions, None)
    passed = system.pass_site_forces(result.forces, system.positions, None)
    energy, forces = openmm_state(original, system.positions, classes=["NonbondedForce"])
    real = system.masses > 0
    assert result.energy == pytest.approx(energy, rel=1e-9)
    np.testing.assert_allclose(passed[real], forces[real], atol=1e-6)
    assert not passed[~real].any() and result.forces[~real].any()


def test_parents_may_lie_in_different_images():
    _, system = waters("tip5p.xml")
    box = np.array([[3, 0, 0], [1, 3, 0], [-1, 1.2, 3]])
    generator = np.random.default_rng(0)
    scattered = system.positions + generator.integers(-2, 3, system.positions.shape) @ box
    cells = (system.place_sites(scattered, box) - system.positions) @ np.linalg.inv(box)
    np.testing.assert_allclose(cells, np.rint(cells), atol=1e-12)
    forces = generator.normal(size=scattered.shape)
    np.testing.assert_allclose(
        system.pass_site_forces(forces, scattered, box),
        system.pass_site_forces(forces, system.positions, None),
        atol=1e-12,
    )


def test_the_virial_of_out_of_plane_sites_is_the_strain_derivative():
    _, system = waters("tip5p.xml")
    result, step = evaluate(system, system.positions), 1e-6
    derivative = np.zeros((3, 3))
    for row, column in np.ndindex(3, 3):
        strain = step * np.outer(np.eye(3)[row], np.eye(3)[column])
        ahead, behind = (evaluate(system, system.positions @ (np.eye(3) + way * strain)) for way in (1, -1))
        derivative[row, column] = -(ahead.energy - behind.energy) / (2 * step)
    virial = result.virial.copy()
    system.pass_site_forces(result.forces, system.positions, None, virial=virial)
    np.testing.assert_allclose(virial, derivative, atol=1e-4)
    assert np.abs(result.virial - derivative).max() > 0.1


BOX = np.array([[3.0, 0, 0], [0.8, 3.2, 0], [-0.6, 1.1, 3.4]])


def chain_with(sites, box=BOX):
    """Return an OpenMM System of the chain and these sites, all charged, and positions with none placed."""
    system, nonbonded = openmm.System(), openmm.NonbondedForce()
    for atom in range(5 + len(sites)):
        system.addParticle(12 * (atom < 5))
        nonbonded.addParticle(0.3 * np.cos(2 * atom), 0.3, 0)
    for atom, site in enumerate(sites, start=5):
        system.setVirtualSite(atom, type(site)(site))
    nonbonded.setNonbondedMethod(nonbonded.CutoffPeriodic)
    system.setDefaultPeriodicBoxVectors(*box)
    system.addForce(nonbonded)
    return system, np.vstack([CHAIN, np.zeros((len(sites), 3))])


def openmm_positions(system, positions):
    context = openmm.Context(
        system, openmm.VerletIntegrator(1), openmm.Platform.getPlatformByName("Reference")
    )
    context.setPositions(positions)
    context.computeVirtualSites()
    return context.getState(getPositions=True).getPositions(asNumpy=True)._value


@pytest.mark.parametrize("kind", OPENMM_SITES)
def test_each_of_openmms_kinds_has_its_position_and_forces(kind):
    # OpenMM's forces through fractional coordinates are the energy's gradient only in a rectangular box.
    original, positions = chain_with(OPENMM_SITES[kind], np.diag(BOX.diagonal()))
    system = nbocl.from_openmm(original, positions)
    np.testing.assert_allclose(system.positions, openmm_positions(original, positions), atol=1e-12)
    forces = nbocl.reference.compute(system.particles, system.settings, system.positions, system.box).forces
    passed = system.pass_site_forces(forces, system.positions, system.box)
    assert np.abs(forces[5:]).max() > 1 and not passed[5:].any()
    np.testing.assert_allclose(passed[:5], openmm_state(original, positions)[1][:5], rtol=1e-8, atol=1e-7)


@pytest.mark.parametrize("method", ["CutoffPeriodic", "NoCutoff"])
def test_a_fractional_site_is_openmms_in_a_skewed_box_even_if_nothing_is_periodic(method):
    original, positions = chain_with(OPENMM_SITES["fractional symmetry"])
    original.getForce(0).setNonbondedMethod(getattr(openmm.NonbondedForce, method))
    placed = nbocl.from_openmm(original, positions).positions
    np.testing.assert_allclose(placed, openmm_positions(original, positions), atol=1e-12)


@pytest.mark.parametrize("kind", OPENMM_SITES)
def test_passed_forces_and_their_virial_are_the_energys_derivatives(kind):
    system, step = nbocl.from_openmm(*chain_with(OPENMM_SITES[kind])), 1e-6

    def score(positions, box):
        return nbocl.reference.compute(
            system.particles, system.settings, system.place_sites(positions, box), box
        )

    def slope(positions, box):
        ahead, behind = (score(system.positions + way * positions, BOX + way * box) for way in (step, -step))
        return (ahead.energy - behind.energy) / (2 * step)

    result = score(system.positions, BOX)
    virial = result.virial.copy()
    forces = system.pass_site_forces(result.forces, system.positions, BOX, virial)
    for seed in range(3):
        generator = np.random.default_rng(seed)
        move, strain = generator.normal(size=forces.shape), generator.normal(size=(3, 3))
        assert (forces * move).sum() == pytest.approx(-slope(move, 0), rel=1e-6)
        assert (virial * strain).sum() == pytest.approx(
            -slope(system.positions @ strain, BOX @ strain), rel=1e-6
        )


def test_tiled_sites_are_those_of_each_copy():
    system = nbocl.from_openmm(*chain_with(OPENMM_SITES["on sites that come later"]))
    expected = np.vstack([np.zeros((2, 3)), system.positions, system.positions @ TURN])
    positions = expected * np.r_[1, 1, np.tile(system.masses > 0, 2)][:, None]
    system._sites.tiled(2, 8, first=2).place(positions, None)
    np.testing.assert_allclose(positions, expected, atol=1e-12)


def test_a_force_fields_digest_follows_its_sites_and_not_their_use():
    unplaced = nbocl.from_openmm(chain_with(OPENMM_SITES["two"])[0])
    placed, other = (nbocl.from_openmm(*chain_with(OPENMM_SITES[kind])) for kind in ("two", "three"))
    assert force_field_digest(unplaced) == force_field_digest(placed) != force_field_digest(other)


def test_sites_that_cannot_be_placed_are_refused():
    circle = [openmm.TwoParticleAverageSite(0, 6, 0.5, 0.5), openmm.TwoParticleAverageSite(0, 5, 0.5, 0.5)]
    with pytest.raises(nbocl.Error, match=r"site 5 .* in a circle"):
        nbocl.from_openmm(*chain_with(circle))
    system = nbocl.from_openmm(*chain_with(OPENMM_SITES["fractional symmetry"]))
    with pytest.raises(nbocl.Error, match=r"site 5 .* give a box"):
        system.place_sites(system.positions, None)
    with pytest.raises(nbocl.Error, match="cannot be tiled"):
        system._sites.tiled(8, 6)
    with pytest.raises(nbocl.Error, match=r"atom 5 .* more than once"):
        Sites.joined([system._sites] * 2).place(system.positions.copy(), BOX)
    with pytest.raises(nbocl.Error, match="site 5 sum to 0"):
        centre_sites([5], [[0, 1]], [[0, 0]])


@needs_gromacs
def test_each_of_gromacss_kinds_has_its_position_and_forces(tmp_path):
    lines, sites = gromacs_kinds()
    atoms, box = 5 + len(sites.indices), np.diag([4.0, 4.1, 4.2])
    charges = 0.3 * np.cos(2 * np.arange(atoms)).round(2)
    rows = [
        f"{atom + 1} {'AV'[atom >= 5]} 1 MOL X {atom + 1} {charge} {CHAIN_MASSES[atom] if atom < 5 else 0}"
        for atom, charge in enumerate(charges)
    ]
    # Only a probe feels the molecule, since some of its sites lie on its atoms.
    exclusions = [" ".join(map(str, range(atom, atoms + 1))) for atom in range(1, atoms)]
    (tmp_path / "run.top").write_text(
        "\n".join(
            [
                "[ defaults ]\n1 2\n[ atomtypes ]\nA 12 0 A 0 0\nV 0 0 V 0 0",
                *(
                    "[ moleculetype ]\nMOL 0\n[ atoms ]",
                    *rows,
                    "[ bonds ]",
                    "[ exclusions ]",
                    *exclusions,
                    *lines,
                ),
                "[ moleculetype ]\nPROBE 0\n[ atoms ]\n1 A 1 PRB X 1 1 12",
                "[ system ]\nsites\n[ molecules ]\nMOL 1\nPROBE 1\n",
            ]
        )
    )
    positions = np.vstack([CHAIN, np.ones((atoms - 5, 3)), [1.1, 1.5, 1.4]])
    (tmp_path / "frame.g96").write_text(frame_text(positions, box))
    settings = nbocl.Settings(cutoff=1.5, coulomb="reaction-field", dielectric=1, tail_correction=False)
    chosen = options(settings) | {"nsteps": 0, "nstxout": 1, "nstfout": 1, "continuation": "no"}
    (tmp_path / "run.mdp").write_text("".join(f"{key} = {value}\n" for key, value in chosen.items()))
    gmx(
        tmp_path,
        "grompp",
        "-f",
        "run.mdp",
        "-c",
        "frame.g96",
        "-p",
        "run.top",
        "-o",
        "run.tpr",
        "-maxwarn",
        "5",
    )
    gmx(tmp_path, "mdrun", "-deffnm", "run", "-nb", "cpu", "-nt", "1")
    with mdtraj.formats.TRRTrajectoryFile(str(tmp_path / "run.trr")) as file:
        their_positions, *_, their_forces = file._read(1, None, get_forces=True)

    sites.place(positions, box)
    np.testing.assert_allclose(positions, their_positions[0], atol=2e-6)  # GROMACS's single precision
    separations = positions[:-1] - positions[-1]
    on_molecule = COULOMB * charges[:, None] * separations / np.linalg.norm(separations, axis=1)[:, None] ** 3
    forces = np.vstack([on_molecule, -on_molecule.sum(axis=0)])
    sites.pass_forces(forces, positions, box)
    np.testing.assert_allclose(forces, their_forces[0], atol=5e-3)


def test_lone_pairs_of_a_psf_lie_where_it_says(tmp_path):
    system = nbocl.load(*write_lone_pair_files(tmp_path))
    midpoint = system.positions[[1, 3]].mean(axis=0)  # from which the bisector kind counts its angle
    frame = mdtraj.Trajectory(np.vstack([system.positions, midpoint])[None], None)
    distances = mdtraj.compute_distances(frame, [[5, 0], [6, 4], [7, 2]])[0]
    angles = np.degrees(mdtraj.compute_angles(frame, [[5, 0, 1], [6, 4, 3], [7, 2, 8]])[0])
    np.testing.assert_allclose(distances, [0.164, 0.03, 0.035], rtol=1e-5)
    np.testing.assert_allclose(angles, [180, 110, 120], atol=0.05)
    assert not system.masses[5:].any()
