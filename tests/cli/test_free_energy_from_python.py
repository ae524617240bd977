"""nbocl.free_energy: any list of states, the command's files, and alchemlyb's tables."""

from pathlib import Path

import mdtraj
import numpy as np
import pytest
from gas import GAS, LENGTH, STIFFNESS, write_gas
from runs import assert_fails, contents, log
from scipy.integrate import quad

import nbocl
from nbocl.model import BOLTZMANN

KT = BOLTZMANN * 300
OPTIONS = {"coulomb": "reaction-field", "lj_modifier": "potential-shift", "tail_correction": False}
OPTIONS |= {"dt": 0.02, "friction": 2, "seed": 3, "sample_interval": 20}
FLAGS = ["free-energy", *GAS, "--seed", 3, "--sample-interval", 20]
PULL = nbocl.Term("pull", "k/2 * (distance(p1, p2) - r)^2", [[0, 1]], parameters={"k": 0.0, "r": 0.7})


@pytest.fixture(autouse=True)
def gas(tmp_path, monkeypatch, pymbar):
    monkeypatch.chdir(tmp_path)
    write_gas(tmp_path)


def load():
    return nbocl.load("gas.top", "gas.gro")


def exact(k, r=0.7):
    """Return the free energy of the pulled dumbbell, but for a constant."""

    def weight(x):
        return x**2 * np.exp(-(STIFFNESS * (x - LENGTH) ** 2 + k * (x - r) ** 2) / 2 / KT)

    return -KT * np.log(quad(weight, 0, 1.1)[0])


def test_a_list_of_states_has_the_closed_form_and_alchemlyb_agrees():
    from alchemlyb.estimators import BAR, MBAR, TI
    from alchemlyb.preprocessing import decorrelate_dhdl, decorrelate_u_nk

    stiffnesses = np.linspace(0, 200, 9)
    states = [{"k": k} for k in stiffnesses]
    result = nbocl.free_energy(load().with_terms(PULL), states, temperature=300, steps=20000, **OPTIONS)
    assert result.error < 0.1
    assert result.delta_g == pytest.approx(exact(200) - exact(0), abs=3.5 * result.error)
    assert KT * MBAR().fit(result.u_nk).delta_f_.iloc[0, -1] == pytest.approx(result.delta_g, abs=1e-3)
    # The trapezoids of nine windows are off by 0.01 kJ/mol, and TI shares its samples with MBAR.
    assert KT * TI().fit(result.dhdl).delta_f_.iloc[0, -1] == pytest.approx(result.delta_g, abs=0.05)
    assert KT * BAR().fit(result.u_nk).delta_f_.iloc[0, -1] == pytest.approx(result.delta_g, abs=0.05)
    for table, decorrelate in ((result.u_nk, decorrelate_u_nk), (result.dhdl, decorrelate_dhdl)):
        assert all(len(decorrelate(window)) > 100 for _, window in table.groupby("k-lambda"))
    assert result.u_nk.attrs == result.dhdl.attrs == {"temperature": 300, "energy_unit": "kT"}
    assert sorted(map(str, contents())) == ["gas.gro", "gas.top"]


def test_alchemlyb_integrates_a_path_on_which_a_parameter_falls():
    from alchemlyb.estimators import TI

    states = [{"k": k, "r": 0.7} for k in (200, 150, 100)] + [{"k": 100, "r": r} for r in (0.75, 0.8)]
    system, options = load().with_terms(PULL), OPTIONS | {"dielectric": np.inf, "output": "leg.json"}
    result = nbocl.free_energy(system, states, steps=10000, **options)
    expected = exact(100, 0.8) - exact(200)
    assert KT * TI().fit(result.dhdl).delta_f_.iloc[0, -1] == pytest.approx(expected, abs=4 * result.error)
    assert result.error < 0.1 * abs(expected)
    result = nbocl.free_energy(system, [{"k": k} for k in (0, 20, 10)], steps=400, **OPTIONS)
    with pytest.raises(nbocl.Error, match="k rises and falls"):
        _ = result.dhdl


def test_each_windows_frames_and_derivatives_go_with_its_samples():
    from alchemlyb.estimators import MBAR

    states = [{"k": 100, "r": 0.4}, {"k": 200, "r": 0.5}, {"k": 200, "r": 0.6}]
    writing = {"output": "pull.json", "trajectories": "trr", "output_interval": 20}
    result = nbocl.free_energy(load().with_terms(PULL), states, steps=800, **writing, **OPTIONS)
    assert result.report["round_trips"] > 0
    assert MBAR().fit(result.u_nk).states_ == [(100, 0.4), (200, 0.5), (200, 0.6)]
    for window, state in enumerate(states):
        frames = mdtraj.load(f"pull_{window}.trr", top="pull.pdb")
        stretch = mdtraj.compute_distances(frames, [[0, 1]])[:, 0] - state["r"]
        own = result.dhdl.xs(tuple(state.values()), level=("k-lambda", "r-lambda"))
        stretch = stretch[np.rint(own.index / 0.4).astype(int)]
        # The probes differ by 1/1024 of the range, and their float32 energies by a rounding or two.
        np.testing.assert_allclose(KT * own["k"], stretch**2 / 2, atol=2e-5)
        np.testing.assert_allclose(KT * own["r"], -state["k"] * stretch, atol=0.02)


def test_python_and_the_command_write_the_same_bytes_and_resume_each_other(command):
    flags = [*FLAGS, "--decouple", "resname MOL", "--windows", 4, "--trajectories", "xtc"]
    flags += ["--output-interval", 50, "--resume"]
    options = OPTIONS | {"decouple": "resname MOL", "windows": 4, "trajectories": "xtc"}
    options |= {"output_interval": 50, "resume": True}
    command(*flags, "--steps", 900, "-o", "command.json")
    whole = nbocl.free_energy(load(), steps=900, output="python.json", **options)
    nbocl.free_energy(load(), steps=330, output="turns.json", **options)
    assert (
        command("free-energy", "gas.top", "gas.gro", "--steps", 610, "-o", "turns.json", "--resume").status
        == 0
    )
    again = nbocl.free_energy(load(), steps=900, output="turns.json", **options)
    for ending in (".json", ".csv", ".npz", "_0.xtc", "_3.xtc"):
        assert len({Path(name + ending).read_bytes() for name in ("command", "python", "turns")}) == 1, ending
    assert again.delta_g == whole.delta_g == whole.report["delta_g"]


def test_a_solutes_own_states_go_from_the_first_to_the_last(command):
    states = [{"lj_off": value, "coulomb_off": 1} for value in (0, 0.58, 0.79, 1)]
    system = load().with_decoupling([2])
    leaving = nbocl.free_energy(system, states, steps=30000, **OPTIONS)
    solvation = nbocl.free_energy(system, steps=30000, windows=4, **OPTIONS)
    assert solvation.delta_g > 3 * solvation.error
    assert leaving.delta_g == pytest.approx(
        -solvation.delta_g, abs=3 * np.hypot(leaving.error, solvation.error)
    )
    with pytest.raises(nbocl.Error, match="dhdl=True"):
        _ = solvation.dhdl

    flags = [
        "--decouple",
        "resname MOL",
        "--states",
        "lj_off=0,0.58,0.79,1",
        "--states",
        "coulomb_off=1,1,1,1",
    ]
    outcome = command(*FLAGS, *flags, "--steps", 30000, "-o", "leaving.json")
    assert f"{leaving.delta_g:.2f} ± {leaving.error:.2f} kJ/mol" in outcome.out
    assert "dhdl_lj_off" in log("leaving.csv")[0]
    other = ["--decouple", "resname MOL", "--states", "lj_off=0,0.5,0.8,1"]
    assert_fails(command(*FLAGS, *other, "-o", "leaving.json", "--resume"), "--states")


def test_a_hotter_state_between_the_ends_leaves_the_free_energy_as_it_is():
    states = [{"k": 0}, {"k": 100, "temperature": 320}, {"k": 200}]
    result = nbocl.free_energy(load().with_terms(PULL), states, steps=20000, **OPTIONS)
    assert result.error < 0.2
    assert result.delta_g == pytest.approx(exact(200) - exact(0), abs=3.5 * result.error)


def test_a_run_that_is_out_of_time_gives_no_result():
    assert nbocl.free_energy(load(), decouple=[2], output="leg.json", max_hours=1e-9, **OPTIONS) is None
    assert Path("leg.chk").exists() and not Path("leg.json").exists()


@pytest.mark.parametrize(
    ("states", "options", "words"),
    [
        (None, {}, "`states`"),
        ({"k": [0, 1]}, {}, "a dict for each window"),
        ([{"k": 0}], {}, "lists 1"),
        ([{"k": 1}, {"k": 1}], {}, "all the states are the same"),
        ([{"kk": 0}, {"kk": 1}], {}, "'kk'"),
        ([{"k": 0}, {"k": float("nan")}], {}, "nan"),
        ([{"temperature": 300}, {"temperature": 310}], {}, "both ends the same"),
        ([{"k": 0}, {"k": 1}], {"parameter": {"k": 2}}, "its own value"),
        ([{"k": 0}, {"k": 1}], {"trajectories": "pdb"}, "xtc, trr"),
        ([{"k": 0}, {"k": 1}], {"output_interval": 5}, "without `trajectories`"),
    ],
)
def test_bad_states_are_refused_before_anything_is_written(states, options, words):
    before = contents()
    with pytest.raises(nbocl.Error, match=words):
        nbocl.free_energy(load().with_terms(PULL), states, output="leg.json", **options, **OPTIONS)
    assert contents() == before
