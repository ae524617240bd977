"""The barostat on stiff systems, how fast it relaxes, and the couplings that an OpenMM System holds."""

import dataclasses

import numpy as np
import openmm
import pytest
from models import BAR, BOLTZMANN, bits, gas, samples

import nbocl

THERMAL = BOLTZMANN * 300
EDGE = 4.0
# With this step the barostat moves in every one, and with these masses only the box moves.
QUICKLY = dict(dt=0.09, temperature=300, seed=1)
HEAVY = 1e18
ALONG_AXES = np.vstack([np.zeros(3), np.eye(3)])


def with_springs(stiffness):
    """Return a system with a spring 1 nm long along each axis, whose stiffness is the parameter k."""
    spring = nbocl.Term("springs", "k/2 * (r - 1)^2", [[0, 1], [0, 2], [0, 3]], parameters={"k": stiffness})
    return nbocl.from_openmm(gas([HEAVY] * 4, edge=EDGE), ALONG_AXES).with_terms(spring)


def strains(simulation, count, interval):
    return np.array([each.box.diagonal() / EDGE - 1 for each in samples(simulation, count, interval)])


@pytest.mark.parametrize(
    ("barostat", "springs_in_mode"), [("isotropic", 3), ("semi-isotropic", [2, 2, 1]), ("anisotropic", 1)]
)
@pytest.mark.parametrize("stiffness", [3e6, 1e9])
def test_a_stiff_box_has_the_widths_of_the_closed_form(barostat, springs_in_mode, stiffness):
    """The plain method would undo 0.5 of a strain in a move at the first stiffness, and 175 at the second."""
    with nbocl.Simulation(with_springs(stiffness), pressure=0, barostat=barostat, **QUICKLY) as simulation:
        sampled = strains(simulation, 1500, 3)
    widths = np.sqrt(THERMAL / (stiffness * np.array(springs_in_mode)))
    # The samples are nearly independent. Without the correction of the noise, the widths would be 15% larger.
    assert np.abs(sampled.mean(axis=0) / widths).max() < 4 / np.sqrt(1500)
    np.testing.assert_allclose(sampled.std(axis=0), widths, rtol=3.5 / np.sqrt(2 * 1500))


def test_a_parameter_that_stiffens_the_system_is_noticed_at_the_next_move():
    with nbocl.Simulation(with_springs(1e7), pressure=0, **QUICKLY) as simulation:
        simulation.step(300)
        simulation.parameters["k"] = 1e9
        simulation.step(20)
        assert np.abs(strains(simulation, 100, 1)).max() < 4.5 * np.sqrt(THERMAL / 3e9)


def test_a_replica_that_crosses_a_ladder_has_the_stiffness_of_its_present_state():
    stiffnesses = np.geomspace(1e7, 1e9, 14)
    with nbocl.Replicas(with_springs(1), [{"k": k} for k in stiffnesses], pressure=0, **QUICKLY) as replicas:
        replicas.step(257)  # the stiffness's next test is 255 steps away
        for _ in range(120):
            replicas.step(2)
            sampled = np.array([each.box[0, 0] / EDGE - 1 for each in replicas])
            assert np.abs(sampled / np.sqrt(THERMAL / (3 * stiffnesses[replicas.assignment]))).max() < 4.8
            replicas.exchange()
        assert replicas.round_trips.any()


def test_the_box_relaxes_at_the_rate_of_its_compressibility_and_time_and_an_axis_without_any_is_held():
    """Far from its volume a spring's strain decays as (1 − g)ⁿ, with g = k β Δt / 3Vτ."""
    stiffness, compressibility, start = 2e6, np.array([1e-6, 0, 3e-6]), 0.002
    system = dataclasses.replace(with_springs(stiffness), positions=(1 + start) * ALONG_AXES)
    options = dict(barostat="anisotropic", compressibility=compressibility, pressure_time=4, pressure=0)
    with nbocl.Simulation(system, **options, **QUICKLY | {"temperature": 1e-3}) as simulation:
        left = (1 + start) * (1 + strains(simulation, 1, 100)[0]) - 1
    relaxations = stiffness * compressibility / BAR * 0.09 / (3 * EDGE**3 * 4)
    np.testing.assert_allclose(left, start * (1 - relaxations) ** 100, rtol=0.02)
    assert left[1] == pytest.approx(start, rel=1e-12)


def test_measuring_the_stiffness_changes_no_bit_of_a_run_that_is_cut_and_restored(tmp_path):
    def start():
        return nbocl.Simulation(with_springs(1e8), pressure=1, barostat="anisotropic", **QUICKLY)

    with start() as whole, start() as cut:
        whole.step(70)
        for steps in (1, 2, 12, 1, 16, 38):  # before and after the tests at moves 1, 2, 4, 16 and 32
            cut.save(tmp_path / "run.chk")
            cut.step(5)
            cut.restore(tmp_path / "run.chk")
            cut.step(steps)
        assert bits(cut) == bits(whole)


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"compressibility": 0}, "compressibility is 0; give a number above 0"),
        ({"compressibility": [1e-5, 1e-5, 0]}, "differs between axes that the isotropic"),
        ({"pressure_time": -1}, "pressure_time is -1"),
    ],
)
def test_a_rate_that_has_no_meaning_is_refused(options, words):
    with pytest.raises(nbocl.Error, match=words):
        nbocl.Simulation(with_springs(1), pressure=1, **options, **QUICKLY)


MEMBRANE = openmm.MonteCarloMembraneBarostat


def holding(*forces):
    source = gas([40] * 4, edge=EDGE)
    for force in forces:
        source.addForce(openmm.XmlSerializer.clone(force))
    return nbocl.from_openmm(source, ALONG_AXES)


@pytest.mark.parametrize(
    ("force", "tension", "moving"),
    [
        (openmm.MonteCarloBarostat(50, 280), 0, [1, 1, 1]),
        (openmm.MonteCarloAnisotropicBarostat([9, 50, 50], 280, False, True, True), 0, [0, 1, 2]),
        (MEMBRANE(50, 20, 280, MEMBRANE.XYIsotropic, MEMBRANE.ZFree), 20, [1, 1, 2]),
        (MEMBRANE(50, 0, 280, MEMBRANE.XYAnisotropic, MEMBRANE.ZFixed), 0, [1, 2, 0]),
    ],
)
def test_an_openmm_systems_barostat_is_the_default(force, tension, moving):
    """``moving`` numbers the axes that scale alike, with 0 for one that is held."""
    with nbocl.Simulation(holding(force), seed=1) as simulation:
        assert (simulation.temperature, simulation.pressure) == (280, 50)
        assert simulation._run.setup.conditions[0].surface_tension == tension
        lengths = np.append(strains(simulation, 1, 50)[0], 0)
    np.testing.assert_array_equal(
        np.equal.outer(lengths, lengths), np.equal.outer([*moving, 0], [*moving, 0])
    )


@pytest.mark.parametrize(
    ("arguments", "expected"),
    [
        ({}, (310, 50, 5)),
        ({"temperature": 250, "friction": 2}, (250, 50, 2)),
        ({"pressure": 1}, (310, 1, 5)),
        ({"pressure": None}, (310, None, 5)),
        ({"temperature": None}, (None, None, 5)),
    ],
)
def test_arguments_override_an_openmm_systems_couplings(arguments, expected):
    system = holding(openmm.MonteCarloBarostat(50, 280), openmm.AndersenThermostat(310, 5))
    with nbocl.Simulation(system, **arguments) as one, nbocl.Replicas(system, [{}], **arguments) as several:
        assert (one.temperature, one.pressure, one.friction) == expected
        assert (several[0].temperature, several[0].pressure, several.friction) == expected


@pytest.mark.parametrize(
    "force",
    [
        openmm.MonteCarloFlexibleBarostat(50, 280),
        openmm.MonteCarloAnisotropicBarostat([50, 1, 1], 280),
        MEMBRANE(50, 0, 280, MEMBRANE.XYIsotropic, MEMBRANE.ConstantVolume),
    ],
)
def test_a_barostat_that_nbocl_lacks_is_refused_unless_it_is_overridden(force):
    with pytest.raises(nbocl.Error, match=r"nbocl lacks .*pressure=None"):
        nbocl.Simulation(holding(force))
    with nbocl.Simulation(holding(force), barostat="isotropic") as simulation:
        assert simulation.pressure == 50


def test_a_written_state_keeps_the_parameters_that_openmm_knows(tmp_path):
    source, spring = gas([40] * 4, edge=EDGE), openmm.CustomBondForce("k * r^2")
    spring.addGlobalParameter("k", 100), spring.addBond(0, 1)
    source.addForce(spring), source.addForce(openmm.MonteCarloBarostat(1, 300))
    context = openmm.Context(
        source, openmm.VerletIntegrator(1), openmm.Platform.getPlatformByName("Reference")
    )
    context.setPositions(ALONG_AXES), context.setParameter("MonteCarloPressure", 50)
    for name, content in (("system", source), ("start", context.getState(positions=True, parameters=True))):
        (tmp_path / f"{name}.xml").write_text(openmm.XmlSerializer.serialize(content))
    system = nbocl.load(tmp_path / "system.xml", tmp_path / "start.xml").with_restraints([0])
    with nbocl.Simulation(system) as simulation:
        simulation.parameters["k"] = 4
        simulation.save(tmp_path / "end.xml")
    context.reinitialize()
    context.setState(openmm.XmlSerializer.deserialize((tmp_path / "end.xml").read_text()))
    assert dict(context.getParameters()) == {"k": 4, "MonteCarloPressure": 50, "MonteCarloTemperature": 300}


def test_a_barostat_that_is_switched_off_stays_off():
    with nbocl.Simulation(holding(openmm.MonteCarloBarostat(50, 280, 0))) as simulation:
        assert simulation.pressure is simulation.temperature is None
