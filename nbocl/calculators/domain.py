"""One domain's forces, on two queues of one device."""

from collections.abc import Callable
from typing import Any, Self

import numpy as np
import pyopencl as cl
from numpy.typing import ArrayLike, NDArray

from ..engine.box import Box, checked_box
from ..engine.domain.call import Call, check_count
from ..engine.force_field import ForceField
from ..engine.forces.term import Queues
from ..engine.particle_parameters import ParticleParameters
from ..engine.pme.exchange import HostSummedPme
from ..engine.pme.mesh import Meshes
from ..model import DeviceError, Floats, InputError, Particles, Result, Settings, as_indices, uses_mesh
from ..opencl import DeviceArray, Workspace, explains_faults, new_queue, output_on, positions_on
from ..opencl.devices import Choice, choose_device, refuse_forked_child
from ..opencl.staging import staging_for

STEPS = ("launch_local", "launch_nonlocal", "copy_back_nonlocal", "copy_back_local")
NO_HALO = ()


@explains_faults
class Domain:
    """Computes the forces on part of a system, for codes that do their own domain decomposition.

    A domain owns its *home* atoms, and also sees *halo* atoms that other domains own. It evaluates the
    home-home pairs on a local queue and the home-halo pairs on a nonlocal queue, and maintains its own pair
    lists. One evaluation is::

        domain.launch_local(home_positions, box)
        ...  # the halo's positions arrive
        domain.launch_nonlocal(halo_positions)
        domain.copy_back_nonlocal()
        domain.copy_back_local()
        halo_forces = domain.wait_nonlocal()
        ...  # send them to their owners
        result = domain.wait_local()

    With ``long_range`` and PME, add these steps anywhere between ``launch_local`` and ``copy_back_local``::

        charges = domain.wait_charges()
        ...  # add up all the domains' grids
        domain.launch_mesh(charges)

    Only the ``wait_`` methods, and calls that have to allocate memory, block the host. docs/parallel.md
    describes the protocol.

    Args:
        particles: The whole system's :class:`Particles`.
        settings: The nonbonded method, which must be the same for every domain.
        device: An index from ``nbocl devices``, ``"gpu"``, ``"cpu"`` or part of a device's name.
        home: The indices of the home atoms in the whole system. The default is every atom.
        halo: The indices of the halo atoms. :meth:`assign` says which atoms the halo must contain.
        memory: The memory mode, as for :class:`Nonbonded`.
        long_range: Whether to add the mesh forces, and the home atoms' share of the reciprocal sum and the
            tail correction. If false, the domain computes only the real-space terms.
    """

    _box: Box | None = None
    _closed = False

    def __init__(
        self,
        particles: Particles,
        settings: Settings,
        device: Choice = None,
        home: ArrayLike | None = None,
        halo: ArrayLike = (),
        *,
        memory: str | None = None,
        long_range: bool = False,
    ) -> None:
        if home is None:
            check_count(len(particles))
        device = choose_device(device)
        workspace, staging = Workspace(device), staging_for(device, memory)
        local, mesh, remote = (new_queue(device, name) for name in ("local", "mesh", "nonlocal"))
        parameters, pme = ParticleParameters(particles, settings), None
        if long_range and uses_mesh(settings):
            pme = HostSummedPme(Meshes(workspace, mesh, parameters), staging)
        field = ForceField(parameters, pme, with_tail=long_range)
        self._device, self._settings, self._atoms, self._pme = device, settings, len(particles), pme
        self._call = Call(workspace, field, Queues(local, local, mesh, remote), staging)
        self.assign(np.arange(len(particles)) if home is None else home, halo)

    @property
    def queue(self) -> cl.CommandQueue:
        """The local queue. Positions and ``out`` may be ``pyopencl.array.Array`` objects in its context."""
        return self._call.pipeline.queues.main

    def assign(self, home: ArrayLike, halo: ArrayLike = ()) -> None:
        """Set the domain's home and halo atoms.

        If two atoms in different domains are within the cutoff, or are excluded from each other, they must
        form a home-halo pair in exactly one of the two domains.

        Args:
            home: The indices, in the whole system, of the atoms that this domain owns.
            halo: The indices, in the whole system, of the other domains' atoms that it interacts with.
        """
        self._check_open()
        home = as_indices(home, "home", self._atoms).ravel()
        halo = as_indices(halo, "halo", self._atoms).ravel()
        times = np.bincount(np.concatenate([home, halo]), minlength=1)
        if times.max() > 1:
            raise InputError(f"atom {times.argmax()} is given more than once in home and halo; give it once")
        self._call.assign(home, halo)
        self._counts, self._mesh_is_due = (len(home), len(halo)), False
        self._step = 0  # how many of STEPS have been taken

    def launch_local(
        self,
        positions: ArrayLike | DeviceArray,
        box: ArrayLike | None = None,
        energy: bool = True,
        virial: bool = False,
    ) -> None:
        """Start an evaluation: upload the home atoms' positions and enqueue the home-home pairs.

        Args:
            positions: len(home) × 3 positions in nm, in any periodic images.
            box: Three lengths or three row vectors in nm, or ``None``.
            energy: Whether to compute ``energy`` and ``terms``.
            virial: Whether to compute ``virial``, ``shift_forces`` and ``shift_vectors``.
        """
        self._check_open()
        positions = positions_on(self._device, positions, self._counts[0])
        self._box = checked_box(self._settings, box, self._box)
        self._step, self._mesh_is_due = 0, False
        self._call.launch_local(positions, self._box, energy, virial)
        self._step, self._mesh_is_due = 1, self._pme is not None

    def wait_charges(self) -> NDArray[np.float32]:
        """Return the home atoms' charges spread on the PME grid, in e, without waiting for the pairs.

        The float32 array belongs to the domain, and is valid until :meth:`launch_mesh`. To save a copy, add
        the other domains' grids to it in place. With ``lj_pme`` the grid holds the square roots of the atoms'
        C6. With both PME and LJ-PME, the array has a first axis of length 2: the charges, then the roots.
        """
        pme, box = self._due_mesh("wait_charges")
        return pme.wait_charges(box)

    def launch_mesh(self, charges: ArrayLike) -> None:
        """Upload the total grid, and enqueue the PME solve and the home atoms' mesh forces.

        Args:
            charges: The sum over all domains of the arrays from :meth:`wait_charges`.
        """
        self._due_mesh("launch_mesh")
        self._call.launch_mesh(charges)
        self._mesh_is_due = False

    def launch_nonlocal(self, positions: ArrayLike | DeviceArray = NO_HALO) -> None:
        """Upload the halo atoms' positions and enqueue the home-halo pairs.

        Args:
            positions: len(halo) × 3 positions in nm, in any periodic images. Omit them if the halo is empty.
        """
        if positions is not NO_HALO or self._counts[1]:
            positions = positions_on(self._device, positions, self._counts[1], "halo positions")
        self._advance("launch_nonlocal", self._call.launch_nonlocal, positions)

    def copy_back_nonlocal(self) -> None:
        """Enqueue the download of the halo forces."""
        self._advance("copy_back_nonlocal", self._call.copy_back_nonlocal)

    def copy_back_local(self) -> None:
        """Enqueue the sum of both queues' home forces, and the download of forces, energies and virial."""
        if self._mesh_is_due:
            raise DeviceError("copy_back_local needs mesh forces; call wait_charges and launch_mesh first")
        self._advance("copy_back_local", self._call.copy_back_local)

    def wait_nonlocal(self) -> Floats:
        """Return the halo forces, len(halo) × 3 in kJ/mol/nm, without waiting for the local queue."""
        return self._wait(self._call.wait_nonlocal)

    def wait_local(self, out: NDArray | DeviceArray | None = None) -> Result:
        """Return a :class:`Result` with the home forces and this domain's share of the energies and virial.

        To get the whole system's results, sum the energies and virials over all domains, and add each halo
        force to the force on that atom in its home domain.

        Args:
            out: A len(home) × 3 array of float32 or float64 that receives the forces, in kJ/mol/nm.
        """
        forces = None if out is None else output_on(self._device, out, self._counts[0])
        return self._wait(self._call.wait_local, forces)

    def close(self) -> None:
        """Wait for the device and free its memory."""
        if not self._closed:
            self._check_open()
            self._call.close()
            self._closed, self._mesh_is_due, self._step = True, False, 0

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _check_open(self) -> None:
        refuse_forked_child()
        if self._closed:
            raise DeviceError("this domain has been closed; make a new one")

    def _due_mesh(self, step: str) -> tuple[HostSummedPme, Box]:
        if self._pme is None:
            raise DeviceError(f"{step} needs a domain with PME and long_range=True; leave this step out")
        if not self._mesh_is_due or self._box is None:
            raise DeviceError(
                f"{step} was called out of turn; the order is launch_local, wait_charges, launch_mesh"
            )
        return self._pme, self._box

    def _advance(self, step: str, enqueue: Callable[..., None], *arguments: object) -> None:
        due = STEPS[self._step % len(STEPS)]
        if step != due:
            raise DeviceError(f"{step} was called when {due} was due; the order is {', '.join(STEPS)}")
        taken, self._step = self._step, 0  # an error ends the evaluation
        enqueue(*arguments)
        self._step = taken + 1

    def _wait(self, wait: Callable[..., Any], *arguments: object) -> Any:
        if self._step < len(STEPS):
            raise DeviceError(f"there is nothing to wait for: {STEPS[self._step]} has not been called")
        self._step = 0  # an error ends the evaluation
        outcome = wait(*arguments)
        self._step = len(STEPS)
        return outcome
