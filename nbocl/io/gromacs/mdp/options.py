"""Every option that grompp knows, by what nbocl does with it. Defaults are those of GROMACS 2026."""

import re
from typing import NamedTuple


class Lacking(NamedTuple):
    """An option that changes the physics, unless all of its words are among the harmless ones."""

    feature: str
    harmless: tuple[str, ...] = ("no", "false")


OBEYED = {
    "include": "",
    "define": "",
    "constraints": "none",
    "refcoord-scaling": "no",
    "cutoff-scheme": "Verlet",
    "pbc": "xyz",
    "coulombtype": "Cut-off",
    "coulomb-modifier": "Potential-shift",
    "rcoulomb": "1",
    "epsilon-r": "1",
    "epsilon-rf": "0",
    "vdwtype": "Cut-off",
    "vdw-modifier": "Potential-shift",
    "rvdw-switch": "0",
    "rvdw": "1",
    "DispCorr": "no",
    "fourierspacing": "0.12",
    "fourier-nx": "0",
    "fourier-ny": "0",
    "fourier-nz": "0",
    "pme-order": "4",
    "ewald-rtol": "1e-5",
    "ewald-rtol-lj": "1e-3",
    "lj-pme-comb-rule": "Geometric",
    "ewald-geometry": "3d",
    "epsilon-surface": "0",
    "integrator": "md",
    "dt": "0.001",
    "nsteps": "0",
    "tinit": "0",
    "init-step": "0",
    "emtol": "10",
    "comm-mode": "Linear",
    "comm-grps": "",
    "mass-repartition-factor": "1",
    "ld-seed": "-1",
    "gen-vel": "no",
    "gen-temp": "300",
    "gen-seed": "-1",
    "tcoupl": "no",
    "tc-grps": "",
    "tau-t": "",
    "ref-t": "",
    "annealing": "",
    "pcoupl": "no",
    "pcoupltype": "isotropic",
    "tau-p": "5",
    "compressibility": "",
    "ref-p": "",
    "nstxout": "0",
    "nstvout": "0",
    "nstfout": "0",
    "nstxout-compressed": "0",
    "compressed-x-grps": "",
    "compressed-x-precision": "1000",
    "energygrps": "",
    "nstlog": "1000",
    "nstenergy": "1000",
}
"""With their defaults. Some of their values are replaced or refused."""

LACKING_FORCES = {
    "free-energy": Lacking("GROMACS's perturbed topologies"),
    "pull": Lacking("the pull code (an nbocl.Term makes an umbrella)"),
    "awh": Lacking("the accelerated weight histogram"),
    "rotation": Lacking("enforced rotation"),
    "nwall": Lacking("walls", ("0",)),
    "morse": Lacking("the conversion of bonds to Morse potentials"),
    "disre": Lacking("NMR distance restraints"),
    "orire": Lacking("orientation restraints"),
    "implicit-solvent": Lacking("implicit solvent"),
    "energygrp-excl": Lacking("exclusions between energy groups", ()),
    "energygrp-table": Lacking("tabulated potentials", ()),
    "adress": Lacking("adaptive resolution"),
    "QMMM": Lacking("QM/MM"),
    "qmmm-cp2k-active": Lacking("QM/MM"),
    "colvars-active": Lacking("Colvars"),
    "nnpot-active": Lacking("GROMACS's neural network potentials"),
    "density-guided-simulation-active": Lacking("density-guided forces"),
    "fmm-backend": Lacking("the fast multipole method", ("inactive",)),
}
LACKING_DYNAMICS = {
    "freezedim": Lacking("frozen groups (--restrain holds atoms near their places)", ("n",)),
    "accelerate": Lacking("accelerated groups", ("0",)),
    "cos-acceleration": Lacking("a cosine acceleration", ("0",)),
    "deform": Lacking("a deforming box", ("0",)),
    "simulated-tempering": Lacking("simulated tempering"),
    "swapcoords": Lacking("the swapping of ions"),
    "IMD-group": Lacking("interactive dynamics", ()),
}
FIELD_AMPLITUDES = {f"electric-field-{axis}": 0 for axis in "xyz"} | {f"E-{axis}": 1 for axis in "xyz"}
"""Which of the option's numbers is the electric field's strength."""

REPLACED = {
    "nstlist rlist verlet-buffer-tolerance verlet-buffer-pressure-tolerance": (
        "nbocl keeps its own pair list, which misses no pair unless --drift-tolerance allows it"
    ),
    "constraint-algorithm lincs-order lincs-iter shake-tol Shake-SOR": "nbocl solves constraints its own way",
}
"""Noted for a run whose mdp states any of these."""

REPLACED_UNLESS = {
    "init-step": ("0", "the time starts from that step's, but steps are counted from 0"),
    "mts": ("no", "every force is computed in every step"),
    "comm-grps": ("system", "the motion of the whole system is removed, and not that of each group"),
}
"""Noted for a run whose mdp has another value."""

IRRELEVANT = """
    title cpp simulation-part continuation periodic-molecules nstcalcenergy nsttcouple nstpcouple nstcomm
    lincs-warnangle nh-chain-length print-nose-hoover-chain-variables ensemble-temperature-setting
    ensemble-temperature table-extension rcoulomb-switch emstep nstcgsteep nbfgscorr niter fcstep
    bd-fric rtpi mts-levels mts-level2-forces mts-level2-factor annealing-npoints annealing-time
    annealing-temp acc-grps freezegrps deform-init-flow user1-grps user2-grps userint1 userint2 userint3
    userint4 userreal1 userreal2 userreal3 userreal4

    wall-type wall-r-linpot wall-atomtype wall-density wall-ewald-zfac disre-weighting disre-mixed disre-fc
    disre-tau nstdisreout orire-fc orire-tau orire-fitgrp nstorireout QMMM-grps simulated-tempering-scaling
    sim-temp-low sim-temp-high

    couple-moltype couple-lambda0 couple-lambda1 couple-intramol init-lambda init-lambda-state delta-lambda
    nstdhdl fep-lambdas mass-lambdas coul-lambdas vdw-lambdas bonded-lambdas restraint-lambdas
    temperature-lambdas calc-lambda-neighbors init-lambda-weights init-lambda-counts init-wl-histogram-counts
    dhdl-print-energy sc-function sc-alpha sc-power sc-r-power sc-sigma sc-coul sc-gapsys-scale-linpoint-lj
    sc-gapsys-scale-linpoint-q sc-gapsys-sigma-lj separate-dhdl-file dhdl-derivatives dh-hist-size
    dh-hist-spacing nstexpanded nst-transition-matrix symmetrized-transition-matrix mininum-var-min
    init-wl-delta wl-scale wl-ratio wl-oneovert mc-temperature

    ns-type domain-decomposition andersen-seed dihre dihre-fc dihre-tau nstdihreout nstcheckpoint optimize-fft
    rlistlong nstcalclr gb-algorithm nstgbradii rgbradii gb-epsilon-solvent gb-saltconc gb-obc-alpha
    gb-obc-beta gb-obc-gamma gb-dielectric-offset sa-algorithm sa-surface-tension E-xt E-yt E-zt QMMMscheme
    QMmethod QMbasis QMcharge QMmult SH CASorbitals CASelectrons SAon SAoff SAsteps MMChargeScaleFactor bOPT
    bTS
""".split()  # noqa: SIM905
"""By paragraph: tuning, details of refused features, those of free energy, and what GROMACS has dropped."""

IRRELEVANT_FAMILIES = re.compile(
    r"(pull|awh\d*|rot|lmc|weight|adress|swap|split|massw|cyl\d|iontype\d|bulk|qmmm-cp2k|colvars|nnpot|fmm"
    r"|density-guided-simulation)-.+|solvent-group|coupl-steps|iontypes|threshold"
)
"""The details of features that are refused when they are on."""

RENAMED = {
    "unconstrained-start": "continuation",
    "foreign-lambda": "fep-lambdas",
    "verlet-buffer-drift": "verlet-buffer-tolerance",
    "nstxtcout": "nstxout-compressed",
    "xtc-grps": "compressed-x-grps",
    "xtc-precision": "compressed-x-precision",
}

NAMES = [*OBEYED, *LACKING_FORCES, *LACKING_DYNAMICS, *FIELD_AMPLITUDES, *REPLACED_UNLESS, *IRRELEVANT]
NAMES += " ".join(REPLACED).split()
