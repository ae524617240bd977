"""A call as one launch, for a small system in a single domain."""

import pyopencl as cl

from ...opencl import Launch, fusion
from ..fused_forces import after_forces
from ..pipeline import Pipeline
from .transfer import Transfer

VARYING = ("given", "doubles", "radius", "sum_count", "with_moments", "output")


class WholeCall:
    """Loads the positions, searches if it is told to, evaluates the forces and collects them."""

    def __init__(self, pipeline: Pipeline, transfer: Transfer) -> None:
        self._pipeline, self._transfer, self._mesh_key = pipeline, transfer, pipeline.mesh_key
        self._launches: dict[tuple[Launch, bool], fusion.FusedLaunch] = {}

    def launch(self, with_search: bool, sum_count: int, with_moments: bool) -> cl.Event:
        """Enqueue an evaluation; after its event, the results can be read."""
        pipeline, transfer = self._pipeline, self._transfer
        if self._mesh_key != pipeline.mesh_key:
            self._mesh_key, self._launches = pipeline.mesh_key, {}
        key = transfer.loading, sum_count > 0
        launch = self._launches.get(key) or self._launches.setdefault(key, self._fuse(*key))
        launch.set(with_search=with_search)
        transfer.prepare_collection(pipeline.radius, sum_count, with_moments)
        return transfer.download(transfer.load(None, launch), with_moments)

    def _fuse(self, loading: Launch, with_sums: bool) -> fusion.FusedLaunch:
        pipeline, call = self._pipeline, fusion.Fusion(self._pipeline.workspace, VARYING)
        code = call.code([fusion.Stage(loading)])
        code += f"if ({call.flag('with_search')}) {{\n{call.code(pipeline.search_stages())}}}\nMEET();\n"
        code += call.code([*pipeline.force_stages(with_sums), *after_forces(self._transfer.collecting)])
        crew = fusion.full_crew(pipeline.workspace.device, len(pipeline.atoms[0]))
        return call.launch("fused.cl", "run_stages", {"stages": code}, crew)
