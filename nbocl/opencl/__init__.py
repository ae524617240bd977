"""Devices, programs and memory. No physics. The names that the engine needs everywhere are gathered here."""

from .arrays import DeviceArray, output_on, positions_on
from .devices import Choice, Device, choose_device, refuse_forked_child
from .executor import Executor
from .faults import explains_faults
from .features import teams_for
from .memory import Buffer, Events, PinnedPair, Workspace
from .programs import Defines, Launch, Program, literal
from .stages import Stage
from .staging import Staging, staging_for
from .structs import CType, alias, struct
from .timeline import new_queue
