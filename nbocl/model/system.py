"""A molecular system as its files describe it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from .arrays import (
    Floats,
    Indices,
    as_distinct_atoms,
    as_floats,
    as_indices,
    as_numbers,
    as_positions,
    check_kind,
    frozen,
)
from .bonded import Bonded, Constraints
from .box import as_box
from .decoupling import checked_solute
from .errors import InputError
from .particles import Particles
from .pivots import shape_keeping_pivots, with_shared_pivots
from .settings import Settings
from .sites import Sites
from .term import Reference, Term, parameters_of, restraint_term
from .units import without_unit

if TYPE_CHECKING:
    import mdtraj


class Moving(NamedTuple):
    """A checkpoint's velocities, and the masses that the atoms had in its run."""

    velocities: Floats
    masses: Floats


class Origin(NamedTuple):
    """Digests of where a system came from. By them a checkpoint tells a new reader from new files.

    Attributes:
        files: Of the topology, its includes and the parameter files, with the constraints and the macros.
        auxiliary_files: Of the index files, and of the files that a force-field XML includes.
        atoms: Of the masses, charges and exclusions that the files gave.
        force_field: The very objects that the files and a command's options gave. A program that changes the
            force field makes new ones.
    """

    files: str
    auxiliary_files: str
    atoms: str
    force_field: tuple[object, ...] = ()


class Reading(NamedTuple):
    """What ``load`` was given. A run that Python starts from the system records it, as a command does.

    Attributes:
        paths: Of all files that were read, which no output may replace.
        index_groups: Those of the ndx files, for selections.
        coordinates: For each file with coordinates, a digest of them, and one of a checkpoint's run.
        constraints: The choice in effect, from the caller or the mdp; None if neither made one.
        define: The macros in effect.
        positions: The very array that the files gave. A program that moves the atoms makes a new one.
    """

    paths: Sequence[Path] = ()
    index_groups: Sequence[Any] = ()
    coordinates: Mapping[Path, tuple[str, str | None]] = {}
    constraints: str | None = None
    define: Sequence[str] = ()
    rigid_water: bool = True
    positions: Floats | None = None


class Couplings(NamedTuple):
    """The thermostat and the barostat that an OpenMM System holds, as keywords of ``Simulation``.

    Attributes:
        lacking: Describes the barostat, if nbocl has none like it.
    """

    thermostat: Mapping[str, Any] = {}
    barostat: Mapping[str, Any] = {}
    lacking: str | None = None


@dataclass(frozen=True, eq=False, repr=False)
class System:
    """A molecular system: its force field, settings and coordinates.

    :func:`nbocl.load` and :func:`nbocl.from_openmm` return a ``System``. Its arrays are read-only. Fields
    whose names begin with an underscore are not public.

    Attributes:
        particles: The nonbonded parameters.
        settings: The nonbonded method that the files state. If they state none, it is the usual method for
            their force field.
        positions: The N × 3 positions in nm, with virtual sites placed, or ``None`` if no coordinates were
            given.
        box: The three box vectors as the rows of a 3 × 3 array, in nm, or ``None``.
        topology: The names of the atoms and residues, and the bonds, or ``None`` if the files have none.
        masses: The N masses, in g/mol. A virtual site has a mass of 0.
        velocities: The N × 3 velocities in nm/ps, or ``None``.
        constraints: The distance constraints. ``constraints.pairs`` holds M × 2 atom indices, and
            ``constraints.lengths`` the M distances in nm.
    """

    particles: Particles
    settings: Settings
    positions: Floats | None
    box: Floats | None
    topology: "mdtraj.Topology | None"
    masses: Floats
    velocities: Floats | None
    constraints: Constraints
    _bonded: Bonded
    _sites: Sites
    _terms: tuple[Term, ...] = ()
    _moving: Moving | None = None
    _origin: Origin | None = None
    _reading: Reading = field(default_factory=Reading)
    _solute: Indices | None = None  # the atoms that can be decoupled
    _couplings: Couplings = field(default_factory=Couplings)
    _state_parameters: Mapping[str, float] = field(default_factory=dict)  # what an OpenMM State of it holds

    def __post_init__(self) -> None:
        for name, unit in (("positions", "nm"), ("box", "nm"), ("velocities", "nm/ps"), ("masses", "g/mol")):
            given = getattr(self, name)
            if (plain := without_unit(given, name, unit)) is not given:
                object.__setattr__(self, name, frozen(np.array(plain, np.float64)))

    @property
    def _force_field(self) -> tuple[object, ...]:
        fields = self.particles, self.masses, self.constraints, self._bonded, self._sites, self._solute
        return *fields, self._terms

    @property
    def _is_programs(self) -> bool:
        """Whether a program has made or changed the force field, so that no files describe it."""
        as_read = self._origin.force_field if self._origin else ()
        return list(map(id, as_read)) != list(map(id, self._force_field))

    @property
    def _coordinate_files(self) -> Mapping[Path, tuple[str, str | None]]:
        """The ``coordinates`` of its reading, unless a program has replaced the positions since."""
        return self._reading.coordinates if self.positions is self._reading.positions else {}

    def _as_read(self) -> "System":
        """Return a copy whose force field counts as that of its files."""
        return replace(self, _origin=self._origin and self._origin._replace(force_field=self._force_field))

    def _velocities_for(self, masses: Floats) -> Floats | None:
        """Return the velocities for a run with these masses. A checkpoint's keep each kinetic energy."""
        if self._moving is None or self._moving.velocities is not self.velocities:  # they were replaced
            return self.velocities
        velocities, earlier = self._moving
        if np.array_equal(earlier, masses):
            return velocities
        return velocities * np.sqrt(np.divide(earlier, masses, out=0 * masses, where=masses > 0))[:, None]

    def with_terms(self, *terms: Term) -> "System":
        """Return a copy of the system with extra energy terms.

        Args:
            terms: Any number of :class:`Term` objects. Each term's energy is reported under its name.
        """
        for term in terms:
            check_kind(term, "a term", Term)
            as_indices(term._atoms_in_use(), f"the term {term.name!r}", len(self.particles))
            for centre in term._centres:
                centre.shares(self.masses)  # which refuses a group that has no mass
        parameters_of(self._terms + terms)
        return replace(self, _terms=self._terms + terms)

    def with_restraints(
        self, atoms: ArrayLike, k: float = 1000, reference: ArrayLike | None = None
    ) -> "System":
        """Return a copy of the system with harmonic position restraints on some atoms.

        Each restrained atom has the energy k d²/2, where d is its distance from the nearest image of its
        reference point. The energy is reported as ``restraint``, and k is the named parameter
        ``restraint_k``. When the box changes, the reference points of a molecule, or of molecules that touch,
        move with the box as one rigid body.

        Args:
            atoms: The indices of the atoms to restrain.
            k: The force constant, in kJ/mol/nm².
            reference: The reference points in nm, either N × 3 for the whole system or len(atoms) × 3. The
                default is the system's positions.
        """
        count = len(self.particles)
        chosen = as_distinct_atoms(atoms, "atoms", "restrain", count)
        source = self.positions if reference is None else reference
        if source is None:
            raise InputError("the system has no positions; load coordinates too, or give a reference")
        points = as_numbers(source, "reference", "nm")
        if points.shape not in ((count, 3), (len(chosen), 3)):
            raise InputError(
                f"reference has shape {points.shape}; give ({count}, 3) for the whole system, or "
                f"({len(chosen)}, 3) for the restrained atoms"
            )
        own = as_floats(points[chosen] if len(points) == count else points, "reference", (len(chosen), 3))
        guide = points if len(points) == count and np.isfinite(points).all() else self.positions
        pivots = frozen(shape_keeping_pivots(self, chosen, own, self.box, guide))
        term = restraint_term(chosen, k, Reference(own, self.box, pivots, keeps_shape=True))
        return with_shared_pivots(self.with_terms(term), guide)

    def with_decoupling(self, atoms: ArrayLike) -> "System":
        """Return a copy of the system in which a solute can be decoupled from the other atoms.

        The copy has the named parameters ``coulomb_off`` and ``lj_off``. Both start at 0 (coupled) and can be
        raised to 1 (decoupled). Interactions within the solute keep their full strength. ``particles`` still
        describes the coupled system, so evaluate any other state with :class:`Potential`, not
        :class:`Nonbonded`. docs/decoupling.md gives the equations.

        Args:
            atoms: The indices of the solute's atoms, which must form whole molecules.
        """
        if self._solute is not None:
            raise InputError(
                f"the system already has a solute of {len(self._solute)} atoms; give all the atoms to one "
                "call of with_decoupling"
            )
        return replace(self, _solute=checked_solute(self.particles, atoms))

    def place_sites(self, positions: ArrayLike, box: ArrayLike | None) -> Floats:
        """Return a copy of the positions with each virtual site placed from its parent atoms.

        Args:
            positions: N × 3 positions in nm. A site's parents may lie in different periodic images.
            box: Three lengths or three row vectors in nm, or ``None``.
        """
        self._sites.require_complete()
        placed = as_positions(positions, len(self.particles)).astype(np.float64)
        self._sites.place(placed, None if box is None else as_box(box))
        return placed

    def pass_site_forces(
        self, forces: ArrayLike, positions: ArrayLike, box: ArrayLike | None, virial: Floats | None = None
    ) -> Floats:
        """Return a copy of the forces with each virtual site's force moved to its parent atoms.

        Args:
            forces: N × 3 forces, in kJ/mol/nm.
            positions: The N × 3 positions at which the forces were computed, in nm.
            box: The box in which they were computed: three lengths or three row vectors in nm, or ``None``.
            virial: The 3 × 3 virial that was computed with the forces, in kJ/mol. It is corrected in place.
                Sites that are averages of their parents, as in TIP4P, do not change the virial.
        """
        self._sites.require_complete()
        if virial is not None and not (type(virial) is np.ndarray and virial.shape == (3, 3)):
            raise InputError(f"virial is {virial!r}; give a 3 × 3 numpy array, to be corrected in place")
        passed = as_positions(forces, len(self.particles), "forces", "kJ/mol/nm").astype(np.float64)
        located = as_positions(positions, len(self.particles)).astype(np.float64, copy=False)
        correction = self._sites.pass_forces(passed, located, None if box is None else as_box(box))
        if virial is not None:
            virial += correction
        return passed

    def __repr__(self) -> str:
        return f"<System: {len(self.particles)} atoms, {'no box' if self.box is None else 'periodic'}>"
