"""Gives each process of a job its GPU, cores and memory.

seat() seats this process, reserve() first waits for free GPUs, Executor() runs functions in seated workers,
and plan() shows seats without taking them. Their keyword options are the command's, with underscores:
`mem_limit="4G"` is `--mem-limit 4G`.
"""

from ._executor import Executor
from ._library import CudaStartedError, Error, SeatWarning, version
from ._plan import Gpu, Plan, Seat
from ._seating import Reservation, plan, reserve, seat

__version__ = version()
__all__ = [
    "CudaStartedError",
    "Error",
    "Executor",
    "Gpu",
    "Plan",
    "Reservation",
    "Seat",
    "SeatWarning",
    "plan",
    "reserve",
    "seat",
]
