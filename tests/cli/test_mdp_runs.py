"""What an mdp or an OpenMM State says of a run is obeyed. GROMACS and OpenMM give the answers."""

import re
import subprocess
from pathlib import Path

import mdtraj
import numpy as np
import openmm
import pytest
from gas import write_gas
from gromacs import gmx, needs_gromacs
from runs import assert_fails, log
from samples import CHAIN, gromacs_top, write_gro

import nbocl
from nbocl.io.checkpoint import read_checkpoint
from nbocl.model.hydrogen_mass import with_lightest_scaled

FIELD = "coulombtype = reaction-field\ndt = 0.001\n"
LANGEVIN = FIELD + "integrator = sd\ntc-grps = System\ntau-t = 1\nref-t = 300\n"
FILES = ["chains.top", "chains.gro", "run.mdp"]
POSRES = "#ifdef POSRES\n[ position_restraints ]\n1 1 100 200 300\n2 2 1 0.01 400\n5 1 50 50 50\n#endif"
GROUPS = {"System": range(1, 16), "Two": range(1, 11), "First": range(1, 6), "Last": range(11, 16)}
POSITIONS = np.vstack([CHAIN + shift for shift in ([0, 0, 0], [0.1, 0.6, 0.2], [1.2, 0.3, 0.8])])


@pytest.fixture(autouse=True)
def chains(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("chains.top").write_text(gromacs_top(count=3, molecule=POSRES))
    write_gro(Path("chains.gro"), POSITIONS)
    Path("groups.ndx").write_text(
        "".join(f"[ {name} ]\n{' '.join(map(str, atoms))}\n" for name, atoms in GROUPS.items())
    )


def run(command, text, *flags):
    Path("run.mdp").write_text(text)
    return command("run", *FILES, "groups.ndx", "--force", *flags)


def grompp(*more, conf="chains.gro", top="chains.top"):
    gmx(".", "grompp", "-f", "run.mdp", "-c", conf, "-p", top, "-maxwarn", "9", *more)


def subprocess_output(*words):
    return subprocess.run(words, capture_output=True, text=True, check=True).stdout


def gromacs_energies(*names):
    gmx(".", "mdrun", "-nt", "1")
    gmx(".", "energy", "-dp", answer="\n".join([*names, "", ""]))
    table = Path("energy.xvg").read_text()
    legends, values = re.findall(r'@ s\d+ legend "(.*)"', table), table.splitlines()[-1].split()[1:]
    return dict(zip(legends, map(float, values), strict=True))


@needs_gromacs
@pytest.mark.parametrize(
    "scaling", ["no", "all", "com", "com\ncomm-grps = Two Last", "com\ncomm-grps = First"]
)
def test_the_reference_follows_the_box_as_in_gromacs(command, scaling):
    write_gro(Path("first.gro"), POSITIONS + 0.02, "3.2 3.1 3.4")
    barostat = "pcoupl = C-rescale\nref-p = 1\ncompressibility = 4.5e-5\n"
    Path("run.mdp").write_text(LANGEVIN + barostat + f"define = -DPOSRES\nrefcoord-scaling = {scaling}")
    grompp("-r", "first.gro", "-n", "groups.ndx")
    expected = gromacs_energies("Position-Rest.", "Flat")
    (row,) = command("rerun", *FILES, "groups.ndx", "--reference", "first.gro", "--bonded").rows
    found = [float(row[name]) for name in ("restraint", "flat_bottomed_restraint")]
    assert found == pytest.approx(list(expected.values()), rel=1e-4)


@needs_gromacs
def test_energy_groups_get_columns_of_the_log(command):
    assert run(command, FIELD + "energygrps = First Last\nnstenergy = 1", "-o", "run.xtc").status == 0
    grompp("-n", "groups.ndx")
    expected, (row,) = gromacs_energies("Coul-SR:First-rest", "LJ-SR:First-rest"), log("run.csv")
    found = [row["coulomb_First-rest"], row["lj_First-rest"]]
    assert found == pytest.approx(list(expected.values()), rel=1e-3) and "lj_Last-Last" in row
    assert_fails(run(command, "energygrps = First Two", "-o", "run.xtc"), "First and Two share atoms")


BOTH = (
    "nsteps = 12\nnstxout = 4\nnstvout = 6\nnstfout = 12\nnstxout-compressed = 3\ncompressed-x-grps = two\n"
)


@needs_gromacs
@pytest.mark.parametrize("name", ["run.trr", "run.xtc"])
def test_both_trajectories_are_those_of_gromacs(command, name):
    outcome = run(
        command, FIELD + BOTH + "compressed-x-precision = 1e5\ntinit = 5\ninit-step = 24", "-o", name
    )
    assert outcome.status == 0 and "run.trr" in outcome.out and "run.xtc" in outcome.out
    grompp("-n", "groups.ndx")
    gmx(".", "mdrun", "-nt", "1")

    def dumped(path):
        text = subprocess_output("gmx", "dump", "-f", path)
        vectors = re.findall(r"([xvf])\[ *\d+\]=\{(.*)\}", text)
        times = np.array(re.findall(r"time= *(\S+)", text), float)
        return times, [kind for kind, _ in vectors], np.array([row.split(",") for _, row in vectors], float)

    for ours, theirs, tolerance in (("run.trr", "traj.trr", 2e-3), ("run.xtc", "traj_comp.xtc", 2e-5)):
        (times, kinds, values), (their_times, their_kinds, their_values) = map(dumped, (ours, theirs))
        assert kinds == their_kinds
        np.testing.assert_allclose(times, their_times, atol=1e-6)
        np.testing.assert_allclose(values, their_values, rtol=1e-4, atol=tolerance)
    assert log("run.csv")[0]["time"] == pytest.approx(5.024)


def test_a_precision_that_an_xtc_file_cannot_hold_is_refused(command):
    outcome = run(command, FIELD + "nstxout-compressed = 1\ncompressed-x-precision = 1e10", "-o", "run.xtc")
    assert outcome.status == 1 and "lower compressed-x-precision" in outcome.err


def test_a_resumed_run_replaces_only_the_plot_that_it_drew(command):
    Path("paper").mkdir(), Path("paper/log.png").write_text("another figure")
    for name, status in (("log.png", 0), ("log.png", 0), ("paper/log.png", 1)):
        options = "--coulomb", "cutoff", "--steps", 2, "-o", "run.xtc", "--resume", "--plot", name
        assert command("run", *FILES[:2], *options).status == status
    assert Path("paper/log.png").read_text() == "another figure"


@pytest.mark.parametrize("replicas", [[], ["--replicas", 2]])
def test_both_trajectories_resume(command, replicas):
    for stem, ends in (("whole", [24]), ("cut", [7, 24])):
        for steps in ends:
            options = "--seed", 1, "--steps", steps, "--log-interval", 4, "--resume", *replicas
            assert run(command, LANGEVIN + BOTH, *options, "-o", f"{stem}.xtc").status == 0
    for whole in Path().glob("whole*.[xt]*"):
        assert whole.read_bytes() == Path(whole.name.replace("whole", "cut")).read_bytes()
    assert len(list(Path().glob("whole*.trr"))) == max(1, len(replicas))


def test_velocities_that_the_output_cannot_hold_go_into_a_trr_file(command):
    run(command, FIELD + "nsteps = 4\nnstxout = 2\nnstvout = 2", "-o", "run.dcd")
    assert len(mdtraj.load("run.dcd", top="run.pdb")) == len(mdtraj.load("run.trr", top="run.pdb")) == 3
    run(command, FIELD + "nsteps = 4\nnstxout = 2\nnstvout = 2", "-o", "other.nc")
    assert b"velocities" in Path("other.nc").read_bytes() and not Path("other.trr").exists()


def test_each_seed_counts(command):
    def velocities(ld_seed, gen_seed):
        """Return those that were drawn, and those after some steps."""
        text = f"nsteps = 4\nnstenergy = 4\ngen-vel = yes\nld-seed = {ld_seed}\ngen-seed = {gen_seed}"
        run(command, LANGEVIN + text, "-o", "run.xtc")
        return [row["kinetic"] for row in log("run.csv")]

    first = velocities(1, 1)
    for seeds, same in (((1, 1), 2), ((2, 1), 1), ((-1, 1), 1), ((1, 2), 0), ((1, -1), 0)):
        assert np.equal(velocities(*seeds), first).tolist() == [same > 0, same > 1]


def test_the_first_velocities_are_those_that_the_mdp_asks_for(command):
    write_gas(".")

    def temperature(text):
        Path("run.mdp").write_text(text)
        command("run", "gas.top", "gas.gro", "run.mdp", "--seed", 1, "--force", "-o", "run.xtc")
        return log("run.csv")[0]["temperature"]

    assert temperature(LANGEVIN + "gen-vel = yes\ngen-temp = 30") == pytest.approx(
        30, rel=3.5 * np.sqrt(2 / 126)
    )
    assert temperature(FIELD) < 1e-3


def test_a_drifting_system_is_stopped_or_left_as_comm_mode_says(command):
    write_gro(Path("chains.gro"), POSITIONS, velocities=0 * POSITIONS + [2, 0, 0])
    for mode, speed in (("Linear", 0), ("None", 2)):
        run(command, FIELD + f"comm-mode = {mode}", "-o", "run.xtc")
        assert log("run.csv")[0]["kinetic"] == pytest.approx(192 * speed**2 / 2, abs=0.1)
    rescaled = "tcoupl = v-rescale\ntc-grps = System\ntau-t = 1\nref-t = 300\ncomm-mode = None"
    assert_fails(run(command, FIELD + rescaled, "-o", "run.xtc"), "2 nm/ps", "comm-mode = Linear")


def test_the_minimiser_reaches_emtol_or_stops_at_nsteps(command):
    def largest_force(text):
        assert run(command, FIELD + "integrator = steep\n" + text, "--final", "end.xml").status == 0
        system = nbocl.load("chains.top", "end.xml", "run.mdp")
        with nbocl.Potential(system) as potential:
            return np.linalg.norm(potential.compute(system.positions, system.box).forces, axis=1).max()

    assert largest_force("nsteps = -1\nemtol = 0.5") < 0.5 < largest_force("nsteps = 5000\nemtol = 100") < 100
    assert largest_force("nsteps = 2\nemtol = 0.5") > 100


@needs_gromacs
def test_mass_repartitioning_gives_gromacss_masses(command):
    hydrogens = gromacs_top().replace("1 A 1 MOL C 1  0.4", "1 A 1 MOL H 1 0.4 1.008")
    hydrogens = hydrogens.replace("5 A 1 MOL C 5  0.2", "5 A 1 MOL D 5 0.2 2.014")
    water = "[ moleculetype ]\nSOL 2\n[ atoms ]\n1 A 1 SOL OW 1 0 16\n2 B 1 SOL HW1 1 0 1.008\n"
    water += "3 B 1 SOL HW2 1 0 1.008\n[ settles ]\n1 1 0.1 0.1633\n[ exclusions ]\n1 2 3\n2 3\n[ system ]"
    Path("chains.top").write_text(hydrogens.replace("[ system ]", water) + "SOL 1\n")
    write_gro(Path("chains.gro"), np.vstack([CHAIN, [[2, 2, 2], [2.1, 2, 2], [1.967, 2.094, 2]]]))
    Path("run.mdp").write_text(LANGEVIN + "mass-repartition-factor = 3")
    grompp()
    expected = re.findall(r" m= *([^,]+),", subprocess_output("gmx", "dump", "-s", "topol.tpr"))
    assert command("run", *FILES, "-o", "run.xtc").status == 0
    np.testing.assert_allclose(
        read_checkpoint(Path("run.chk"))[1]["masses"], np.array(expected, float), rtol=1e-5
    )
    with pytest.raises(nbocl.Error, match=r"leaves atom .* lower the factor"):
        with_lightest_scaled(nbocl.load(*FILES), 8)


@needs_gromacs
def test_every_size_of_grid_is_grompps():
    for lengths in np.arange(4.9, 92, 1.03).reshape(-1, 5)[:, [0, 2, 4]]:
        write_gro(Path("chains.gro"), POSITIONS, " ".join(map(str, lengths.round(2))))
        Path("run.mdp").write_text("coulombtype = PME")
        said = subprocess_output(
            "gmx", "grompp", "-f", "run.mdp", "-c", "chains.gro", "-p", "chains.top", "-maxwarn", "9"
        )
        assert nbocl.load(*FILES).settings.pme_grid == tuple(
            map(int, re.search(r"(\d+)x(\d+)x(\d+)", said).groups())
        )


def test_ewalds_wave_vectors_are_not_taken_for_a_grid(command):
    Path("run.mdp").write_text("coulombtype = Ewald\nfourierspacing = 0.6")
    with pytest.warns(UserWarning, match="taken by PME"):
        system = nbocl.load(*FILES)
    exact = nbocl.reference.compute(system.particles, system.settings, system.positions, system.box)
    assert float(command("rerun", *FILES).rows[0]["total"]) == pytest.approx(exact.energy, abs=0.01)


def test_an_openmm_states_parameters_and_its_systems_barostat_are_obeyed(command):
    system, pairs = openmm.System(), openmm.NonbondedForce()
    system.setDefaultPeriodicBoxVectors(*3 * np.eye(3))
    pairs.setNonbondedMethod(pairs.CutoffPeriodic)
    for _ in CHAIN:
        system.addParticle(12), pairs.addParticle(0, 0.1, 0)
    hold = openmm.CustomExternalForce("stiffness * (x - 1.2)^2")
    hold.addGlobalParameter("stiffness", 1000), hold.addParticle(0, [])
    for force in (pairs, hold, openmm.MonteCarloBarostat(1, 280)):
        system.addForce(force)
    context = openmm.Context(
        system, openmm.VerletIntegrator(1), openmm.Platform.getPlatformByName("Reference")
    )
    context.setPositions(CHAIN)
    context.setParameter("stiffness", 30), context.setParameter("MonteCarloPressure", 70)
    Path("system.xml").write_text(openmm.XmlSerializer.serialize(system))
    Path("state.xml").write_text(
        openmm.XmlSerializer.serialize(context.getState(positions=True, parameters=True))
    )
    run = ["run", "system.xml", "state.xml", "--steps", 0, "--force", "-o", "run.xtc"]
    assert "280 K, friction 1/ps, 70 bar" in command(*run).out
    assert log("run.csv")[0]["potential"] == pytest.approx(30 * 0.2**2, rel=1e-5)
    assert "280 K, friction 1/ps, seed" in command(*run, "--pressure", "none").out
    stage = command("run", "system.xml", "run.chk", "--steps", 0, "-o", "next.xtc")
    assert "stiffness is 1000, as in the system, but the checkpoint's run had 30" in stage.out
    assert "constant energy, seed" in command(*run, "--nve").out
