"""An mdp among the files: the forces that it describes, and what it says for a run."""

import math
import re
import warnings
from pathlib import Path

import numpy as np
import pytest
from gromacs import TERM_NAMES, gmx, needs_gromacs
from samples import AMBER14, CHAIN, DATA, gromacs_top, write_gro

import nbocl
from nbocl.cli.options import SystemOptions
from nbocl.io.gromacs.mdp import force_settings, read_mdp, run_options
from nbocl.workflows.inputs import Inputs

FILES = "chain.top", "chain.gro", "run.mdp"
ONE_MORE_EXCLUSION = "#ifdef EXTRA\n[ exclusions ]\n1 EXTRA\n#endif\n"
FINE_PME = "coulombtype = PME\nfourierspacing = 0.06\npme-order = 8\n"
THERMOSTAT = "tcoupl = v-rescale\ntc-grps = System\ntau-t = 0.5\nref-t = 310\n"
BAROSTAT = THERMOSTAT + "pcoupl = C-rescale\n"

EQUILIBRATION = """\
title                 = Restrained NPT, in the manner of the tutorials
define                = -DEXTRA=5     ; à la carte
integrator            = md
nsteps                = 50000
dt                    = 0.002
nstxout               = 500
nstvout               = 500
nstenergy             = 250
nstlog                = 1000
continuation          = yes
constraint_algorithm  = lincs
constraints           = all-bonds
lincs_iter            = 1
cutoff-scheme         = Verlet
ns_type               = grid
nstlist               = 10
rcoulomb              = 1.1
rvdw                  = 1.1
DispCorr              = EnerPres
coulombtype           = PME
pme_order             = 4
fourierspacing        = 0.16
tcoupl                = V-rescale
tc-grps               = Protein Non-Protein
tau_t                 = 0.1     0.1
ref_t                 = 300     300
pcoupl                = Parrinello-Rahman
pcoupltype            = isotropic
tau_p                 = 2.0
ref_p                 = 1.0
compressibility       = 4.5e-5
refcoord_scaling      = com
pbc                   = xyz
gen_vel               = no
"""
MEMBRANE = """\
dt = 0.002
nsteps = 125000
nstxtcout = 5000
nstvout = 5000
nstfout = 5000
nstcalcenergy = 100
;
rlist = 1.2
vdwtype = Cut-off
vdw-modifier = Force-switch
rvdw_switch = 1.0
rvdw = 1.2
coulombtype = pme
rcoulomb = 1.2
tcoupl = Nose-Hoover
tc_grps = SOLU MEMB SOLV
tau_t = 1.0 1.0 1.0
ref_t = 303.15 303.15 303.15
pcoupl = berendsen
pcoupltype = semiisotropic
tau_p = 5.0
compressibility = 4.5e-5 4.5e-5
ref_p = 1.0 1.0
constraints = hbonds
comm_mode = linear
comm_grps = SOLU_MEMB SOLV
gen-vel = yes
gen-temp = 303.15
gen-seed = 42
xtc-grps = SOLU MEMB
"""
COARSE_GRAINED = """\
dt = 0.02
nsteps = 500000
nstxout-compressed = 1000
compressed-x-precision = 100
compressed-x-grps =
energygrps = System
verlet-buffer-tolerance = -1
rlist = 1.35
coulombtype = reaction-field
rcoulomb = 1.1
epsilon_r = 15
epsilon_rf = 0
vdw_type = cutoff
vdw-modifier = Potential-shift-verlet
rvdw = 1.1
integrator = sd
tc-grps = DPPC W
tau_t = 4 4
ref_t = 320 320
ld-seed = 7
Pcoupl = parrinello-rahman
Pcoupltype = surface-tension
compressibility = 3e-4 3e-4
ref_p = 200 1.5
"""


@pytest.fixture(autouse=True)
def chains(tmp_path, monkeypatch):
    """Write 27 charged chains on a lattice, each turned at random."""
    monkeypatch.chdir(tmp_path)
    turns = np.linalg.qr(np.random.default_rng(0).normal(size=(27, 3, 3)))[0]
    positions = (CHAIN - CHAIN.mean(axis=0)) @ turns + 0.85 * np.indices((3, 3, 3)).reshape(3, -1, 1).T[
        0, :, None
    ]
    Path("chain.top").write_text(gromacs_top(count=27, molecule=ONE_MORE_EXCLUSION))
    write_gro(Path("chain.gro"), positions.reshape(-1, 3), "2.55 2.7 2.9")


def load(text, **keywords):
    Path("run.mdp").write_text(text, "utf-8")
    return nbocl.load(*FILES, **keywords)


def for_run(text, **given):
    Path("run.mdp").write_text(text, "utf-8")
    return run_options(read_mdp(Path("run.mdp")), given, "trr")


def grompp():
    gmx(".", "grompp", "-f", "run.mdp", "-c", "chain.gro", "-p", "chain.top", "-maxwarn", "5")


@needs_gromacs
@pytest.mark.parametrize(
    "text",
    [
        "; nothing but the defaults",
        "coulomb-modifier = None\nrcoulomb = 0.9\nrvdw = 0.9",
        FINE_PME + "DispCorr = EnerPres\newald-rtol = 1e-3\ndefine = -DEXTRA=5",
        FINE_PME + "rcoulomb = 1.05\nrvdw = 0.8\nepsilon-r = 2.5\nDispCorr = Ener\nvdw-modifier = None",
        FINE_PME + "coulomb-modifier = None\newald-rtol = 1e-2\nvdwtype = Switch\nrvdw-switch = 0.7",
        FINE_PME + "coulomb-modifier = None\newald-rtol = 1e-2\nDispCorr = EnerPres",
        "coulomb-modifier = None\nDispCorr = EnerPres",
        FINE_PME + "vdwtype = PME\newald-rtol-lj = 1e-2\nrvdw = 0.9\nrcoulomb = 0.9",
        "coulombtype = Reaction-Field\nepsilon-r = 2\nepsilon-rf = 9\nvdwtype = Shift\nrvdw-switch = 0.6",
        "coulombtype = Reaction-Field\nepsilon-r = 15\ncoulomb-modifier = None\nDispCorr = EnerPres",
        "coulombtype = Reaction-Field-zero\nvdw-modifier = Force-switch\nrvdw-switch = 0.8\nDispCorr = Ener",
        "vdw-modifier = Potential-switch\nrvdw-switch = 0.8\nDispCorr = EnerPres",
    ],
)
def test_the_energies_are_those_of_gromacs(text):
    system = load(text)
    grompp()
    gmx(".", "mdrun", "-rerun", "chain.gro", "-nb", "cpu", "-notunepme", "-nt", "1")
    gmx(".", "energy", "-dp", answer="LJ\nCoul\nDisper\n\n")
    table = Path("energy.xvg").read_text()
    names, values = re.findall(r'@ s\d+ legend "(.*)"', table), table.splitlines()[-1].split()[1:]
    expected = {TERM_NAMES[name]: float(value) for name, value in zip(names, values, strict=True)}
    terms = nbocl.reference.compute(system.particles, system.settings, system.positions, system.box).terms
    for name in terms.keys() | expected.keys():
        # GROMACS sums in single precision, and Coulomb's terms are remainders of thousands of kJ/mol.
        floor = 0.02 if name.startswith("coulomb") else 2e-3
        assert terms[name] == pytest.approx(expected.get(name, 0), rel=2e-5, abs=floor), name


@needs_gromacs
@pytest.mark.parametrize(
    "text",
    ["", "fourierspacing = 0.0555", "fourierspacing = 0.0135\nfourier-ny = 30", "fourierspacing = 0.9"],
)
def test_the_grid_is_that_of_gromacs_and_so_is_the_meaning_of_its_own_complete_mdp(text):
    settings = load("coulombtype = PME\n" + text).settings
    grompp()
    assert nbocl.load(*FILES[:2], "mdout.mdp").settings == settings
    own, completed = (run_options(read_mdp(Path(name)), {})[0] for name in ("run.mdp", "mdout.mdp"))
    completed.pop("seed", None)  # grompp may write the one that it drew
    assert completed == own
    gmx(".", "mdrun", "-rerun", "chain.gro", "-nb", "cpu", "-notunepme", "-nt", "1")
    used = re.findall(r"^ +(?:fourier-n.|pme-order) += (\d+)", Path("md.log").read_text("latin-1"), re.M)
    assert (*settings.pme_grid, settings.pme_order) == tuple(map(int, used))


def test_the_details_of_features_that_are_off_are_passed_over():
    details = (
        "pull = no\npull-ncoords = 1\npull_coord1_k = 1000\nawh1-ndim = 1\nrot-ngroups = 1\nsc-alpha = 0.5"
    )
    zeros = "deform = 0 0 0 0 0 0.0\nelectric-field-x = 0 1 0 0\nfreezedim = N N N\nannealing = no no"
    assert load(f"{details}\n{zeros}").settings == load("; empty").settings
    assert for_run(f"{details}\n{zeros}") == for_run("; empty")


def test_an_equilibration_of_the_tutorials():
    system = load(EQUILIBRATION)
    assert math.erfc(system.settings.ewald_alpha * 1.1) == pytest.approx(1e-5)
    assert (system.settings.pme_grid, system.settings.tail_correction) == ((16, 20, 20), True)
    assert len(system.constraints.pairs) == 4 * 27 and [0, 4] in system.particles.exclusions.tolist()
    options, notes = for_run(EQUILIBRATION)
    assert options == {
        "steps": 50000,
        "dt": 0.002,
        "thermostat": "v-rescale",
        "temperature": 300,
        "friction": 10,
        "barostat": "isotropic",
        "pressure": 1,
        "compressibility": [4.5e-5] * 3,
        "pressure_time": 2,
        "stops_drift": True,
        "output_interval": 500,
        "velocities": True,
        "log_interval": 250,
    }
    for word in (
        "line 27: pcoupl = Parrinello-Rahman",
        "tc-grps",
        "nstlist",
        "lincs-iter",
    ):
        assert sum(word in note for note in notes) == 1, word


def test_a_membrane():
    settings = load(MEMBRANE).settings
    assert (settings.lj_modifier, settings.switch_distance, settings.cutoff) == ("force-switch", 1.0, 1.2)
    options, notes = for_run(MEMBRANE)
    assert options == {
        "steps": 125000,
        "dt": 0.002,
        "thermostat": "v-rescale",
        "temperature": 303.15,
        "friction": 1,
        "barostat": "semi-isotropic",
        "pressure": 1,
        "fresh_velocities": True,
        "compressibility": [4.5e-5] * 3,
        "pressure_time": 5,
        "stops_drift": True,
        "velocity_seed": 42,
        "velocity_temperature": 303.15,
        "output_interval": 5000,
        "first_trajectory": {"positions": 0, "velocities": 5000, "forces": 5000},
        "second_trajectory": {"positions": 5000, "groups": ["SOLU", "MEMB"]},
        "log_interval": 1000,
    }
    assert all(word in "".join(notes) for word in ("Nose-Hoover", "berendsen", "comm-grps"))


def test_a_coarse_grained_bilayer():
    assert load(COARSE_GRAINED).settings == nbocl.Settings(
        cutoff=1.1,
        coulomb="reaction-field",
        dielectric=math.inf,
        relative_permittivity=15,
        lj_modifier="potential-shift",
        tail_correction=False,
        convention="gromacs",
    )
    options, _ = for_run(COARSE_GRAINED)
    expected = {
        "thermostat": "langevin",
        "friction": 0.25,
        "seed": 7,
        "surface_tension": 200,
        "pressure": 1.5,
    }
    assert expected.items() <= options.items() and options["first_trajectory"] == {"precision": 100}


def test_a_minimisation_takes_no_steps_of_dynamics():
    options, (note,) = for_run("integrator = steep\nemtol = 1000.0\nemstep = 0.01\nnsteps = 50000")
    assert options == {"steps": 0, "minimize": True, "minimizer_steps": 50000, "largest_force": 1000}
    assert "nbocl's minimiser" in note


def test_what_is_left_out_has_the_defaults_of_gromacs():
    assert len(load("; empty").constraints.pairs) == 0
    at_rest = {"nve": True, "velocity_temperature": 0, "stops_drift": True}
    assert for_run("; empty") == ({"steps": 0, "dt": 0.001, "log_interval": 1000, **at_rest}, [])
    assert for_run("gen-vel = yes")[0]["temperature"] == 300


def test_flags_override_it():
    assert len(load(EQUILIBRATION, constraints="none").constraints.pairs) == 0
    for define, partner in ((None, 4), (["EXTRA=4"], None), ([], None)):
        assert ([0, 4] in load(EQUILIBRATION, define=define).particles.exclusions.tolist()) == bool(partner)
    options = SystemOptions(cutoff="1.0", tail_correction=False, define=["none"])
    system = Inputs(FILES, options.keywords()).load_system()
    assert [0, 4] not in system.particles.exclusions.tolist() and not system.settings.tail_correction
    assert math.erfc(nbocl.model.settings.ewald_alpha(system.settings)) == pytest.approx(1e-5)

    assert (
        for_run(EQUILIBRATION, steps=5, temperature=280)[0].items()
        >= {"steps": 5, "temperature": 280}.items()
    )
    assert not for_run(EQUILIBRATION, nve=True)[0].keys() & {"pressure", "barostat", "friction", "thermostat"}
    assert "friction" not in for_run(EQUILIBRATION, thermostat="langevin")[0]
    assert "nve" not in for_run("; empty", pressure=1)[0]
    assert "surface_tension" not in for_run(COARSE_GRAINED, barostat="isotropic")[0]
    assert for_run(THERMOSTAT + "annealing = single\nnsteps = -1", temperature=1, steps=2)[0]["steps"] == 2


def test_a_molecule_in_vacuum():
    system = load("pbc = no\nrcoulomb = 0\nrvdw = 0")
    assert system.settings.cutoff is None and system.box is None


@pytest.mark.parametrize(
    ("text", "word"),
    [
        ("coulombtype = Ewald", "taken by PME"),
        ("coulombtype = PME\npme-order = 10", "the order is 8"),
        ("cutoff-scheme = group", "Verlet"),
    ],
)
def test_what_is_computed_in_another_way_is_said(text, word):
    with pytest.warns(UserWarning, match=f"run.mdp, line .*{word}"):
        load(text)


def test_without_a_box_the_grid_is_left_open():
    Path("run.mdp").write_text("coulombtype = PME")
    settings, (note,) = force_settings(read_mdp(Path("run.mdp")), None)
    assert settings.pme_grid is None and "no box yet" in note


@pytest.mark.parametrize(
    "text",
    [
        "free-energy = yes",
        "pull = yes",
        "awh = yes",
        "rotation = yes",
        "nwall = 2",
        "morse = yes",
        "disre = simple",
        "implicit-solvent = GBSA",
        "energygrp-excl = Protein Protein",
        "colvars-active = true",
        "electric-field-z = 0.04 0 0 0",
        "E-x = 1 0.5 0",
        "pbc = xy",
        "coulombtype = User",
        "coulomb-modifier = Force-switch",
        "vdwtype = User",
        "DispCorr = AllEnerPres",
        "constraints = all-angles",
        "epsilon-r = 0",
        "coulombtype = Reaction-Field\nepsilon-r = 15\nepsilon-rf = 1",
        "coulombtype = PME\newald-geometry = 3dc",
        "coulombtype = PME\nepsilon-surface = 80",
        "coulombtype = PME\nfourierspacing = 1e-9",
        "vdwtype = PME\nlj-pme-comb-rule = Lorentz-Berthelot",
        "vdwtype = PME\nDispCorr = EnerPres",
        "vdw-modifier = Force-switch\nrvdw-switch = 1.0",
        "rvdw = 1,2",
        "rvdw = 1.2 nm",
        "rcoulomb = nan",
        "rcoulomb = -1",
        "define = POSRES",
    ],
)
def test_what_would_change_the_forces_is_refused_with_its_line(text):
    lines = text.splitlines()
    with pytest.raises(nbocl.Error, match=re.escape(f"run.mdp, line {len(lines)}: {lines[-1]}: ")):
        load(text)


@pytest.mark.parametrize(
    "text",
    [
        "integrator = bd",
        "nsteps = -1",
        "nsteps = 2.5",
        "dt = 2 fs",
        "freezegrps = Protein\nfreezedim = Y Y N",
        "acc-grps = SOL\naccelerate = 0.1 0 0",
        "deform = 0 0 0.01 0 0 0",
        "cos-acceleration = 0.1",
        "swapcoords = Z",
        THERMOSTAT + "annealing = single",
        "tcoupl = v-rescale\ntc-grps = A B\ntau-t = 1 1\nref-t = 300 350",
        "tcoupl = v-rescale\ntc-grps = A B\ntau-t = 1 1\nref-t = 300",
        "tcoupl = v-rescale\ntc-grps = A B\nref-t = 300 300\ntau-t = 1 -1",
        "pcoupl = C-rescale",
        BAROSTAT + "DispCorr = Ener",
        BAROSTAT + "pcoupltype = semiisotropic\nref-p = 1 1\ncompressibility = 0 0",
        "comm-mode = Angular",
        BAROSTAT + "pcoupltype = semiisotropic\ncompressibility = 1 1\nref-p = -30 1",
        BAROSTAT + "pcoupltype = semiisotropic\ncompressibility = 1 1\nref-p = 1",
        BAROSTAT + "pcoupltype = anisotropic\nref-p = 1 1 1 0 0 0\ncompressibility = 1 1 1 1 1 1",
    ],
)
def test_what_would_change_only_the_dynamics_stops_a_run_but_not_loading(text):
    with warnings.catch_warnings(action="error"):
        assert load(text).settings.cutoff == 1
    lines = text.splitlines()
    with pytest.raises(nbocl.Error, match=re.escape(f"run.mdp, line {len(lines)}: {lines[-1]}: ")):
        for_run(text)


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("dt = 1\n\nrcolumb = 1.2", "line 3: 'rcolumb' is no option .* write rcoulomb"),
        ("pulll = yes", "line 1: 'pulll' is no option"),
        ("rvdw 1.2", "line 1: cannot read 'rvdw 1.2'"),
        ("ref_t = 300\nREF-T = 310", "line 2: ref-t was given on line 1"),
    ],
)
def test_a_faulty_line_is_refused(text, words):
    with pytest.raises(nbocl.Error, match=words):
        load(text)


@pytest.mark.parametrize(
    "saved",
    [
        lambda text: text.replace("\n", "\r\n").encode("utf-8-sig"),
        lambda text: text.replace("\n", "\r").encode("latin-1"),
        lambda text: re.sub(" +", "\t", text).rstrip().encode(),
        lambda text: re.sub(" *= *", "=", text).upper().replace("_", "-").encode(),
        lambda text: text.replace(" ", "\N{NO-BREAK SPACE}").encode(),
    ],
)
def test_it_may_be_saved_in_any_way(saved):
    settings, (options, _) = load(EQUILIBRATION).settings, for_run(EQUILIBRATION)
    Path("RUN.MDP").write_bytes(saved(EQUILIBRATION))
    system = nbocl.load(*FILES[:2], "RUN.MDP")
    assert system.settings == settings and [0, 4] in system.particles.exclusions.tolist()
    assert run_options(read_mdp(Path("RUN.MDP")), {}, "trr")[0] == options


def test_it_goes_with_other_topologies_unless_it_defines_a_macro():
    Path("run.mdp").write_text("rcoulomb = 0.7\nrvdw = 0.7")
    assert nbocl.load(DATA / "water.pdb", "run.mdp", forcefield=AMBER14).settings.cutoff == 0.7
    Path("run.mdp").write_text("define = -DPOSRES")
    with pytest.raises(nbocl.Error, match="POSRES is defined, but only a GROMACS topology"):
        nbocl.load(DATA / "water.pdb", "run.mdp", forcefield=AMBER14)


def test_its_include_folders_are_searched():
    for folder in ("first", "second"):
        Path(folder).mkdir()
    Path("chain.top").rename("second/chain.itp")
    Path("chain.top").write_text('#include "chain.itp"\n')
    assert len(load("include = -Ifirst -Iabsent -Isecond").particles) == 5 * 27
