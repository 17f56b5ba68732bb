"""Tile kernels for NVIDIA tensor cores, and a CPU emulator that checks them."""

from . import ops as ops
from ._control import WorkStealing as WorkStealing
from ._control import one_lane_per_warp as one_lane_per_warp
from ._control import one_thread as one_thread
from ._control import pipeline as pipeline
from ._control import range as range
from ._control import tiles as tiles
from ._control import when as when
from ._control import while_loop as while_loop
from ._errors import Error as Error
from ._errors import Fault as Fault
from ._kernel import Kernel as Kernel
from ._kernel import kernel as kernel
from ._native import *  # noqa: F403
from ._native import _version
from ._operator import Operator as Operator
from ._operator import operator as operator
from ._tuning import timed_region as timed_region
from ._tuning import timeline as timeline
from ._tuning import tune as tune

__version__ = _version()
