"""Seats for this process."""

from __future__ import annotations

import contextlib
import os
import threading
import warnings
from collections.abc import Iterator

from ._library import (
    CudaStartedError,
    Error,
    SeatWarning,
    bind_process,
    cuda_has_started,
    has_bare_driver,
    interpose,
)
from ._plan import Plan, Seat
from ._planner import Option, Planner, Time, set_variables

_seated: int | None = None  # a pid, since a forked child may seat itself within its parent's seat
_held: Reservation | None = None
# os.environ and the cores are the whole process's, so one thread at a time may change them.
_moving = threading.RLock()
_asking: tuple[int, str] | None = None  # the pid in which a call waits for its seat, and that call


def _renew_lock() -> None:
    """The thread that had it is not in the child."""
    global _moving
    _moving = threading.RLock()


os.register_at_fork(after_in_child=_renew_lock)


@contextlib.contextmanager
def _only_call(call: str) -> Iterator[None]:
    """Refuses a second thread at once, as the first may wait for hours."""
    global _asking
    with _moving:
        if _asking is not None and _asking[0] == os.getpid():
            raise Error(
                f"another thread is in {_asking[1]}, and all threads of a process share its GPU; call it "
                "once, or give each piece of work a process with gpuseat.Executor"
            )
        _asking = os.getpid(), call
    try:
        yield
    finally:
        _asking = None


def _require_no_cuda(call: str) -> None:
    if cuda_has_started():
        raise CudaStartedError(
            f"CUDA has started in this process, so {call} can no longer choose its GPU; call it before the "
            "first use of a GPU, which includes torch.cuda.is_available() and jax.devices(), and in a "
            "notebook restart the kernel first"
        )


def plan(ranks: int | None = None, **options: Option) -> Plan:
    """The seats that `ranks` processes would get on this node, by default one for each GPU.

    It takes nothing and starts nothing. `topology="node.xml"` plans for another machine.
    """
    planner = Planner("show", {"ranks": ranks, **options})
    planner.release()
    return planner.plan


def seat(local_rank: int | None = None, local_size: int | None = None, **options: Option) -> Seat:
    """Gives this process its GPU, cores and memory for good, as `gpuseat run` would, and sets os.environ.

    Under mpirun, srun or torchrun it finds its rank by itself. Otherwise say that it is number `local_rank`
    (from 0) of `local_size` processes on this node. Call it once, before CUDA starts.
    """
    global _seated
    _require_no_cuda("gpuseat.seat()")
    with _only_call("gpuseat.seat()"):
        if _seated == os.getpid():
            raise Error("this process is seated already; call gpuseat.seat() once")
        planner = Planner("seat", {"local_rank": local_rank, "local_size": local_size, **options})
        planner.release()
        planner.moves[0].make()
        _seated = os.getpid()
    planner.warn()
    return planner.plan.seats[0]


class Reservation:
    """GPUs that reserve() has got. They are held until release(), the end of a `with` block, or the
    end of this process."""

    id: str  #: as `gpuseat queue` shows it
    seat: Seat

    def __init__(self, planner: Planner) -> None:
        self.id = planner.reservation
        self.seat = planner.plan.seats[0]
        self._planner = planner
        self._owner = os.getpid()
        self._cpus = ",".join(map(str, os.sched_getaffinity(0)))
        self._variables = {name: os.environ.get(name) for name in planner.moves[0].variables}

    def release(self) -> None:
        """Gives the GPUs back, and restores os.environ and the cores. A second call does nothing."""
        global _held
        with _moving:
            if _held is not self or self._owner != os.getpid():
                return
            _held = None
            self._planner.release()
            set_variables(self._variables)
            bind_process(self._cpus)
        if cuda_has_started():
            warnings.warn(
                "the reservation has ended, but CUDA keeps this process on the GPU, and others who want all "
                "of it must wait; end the process, or restart the notebook's kernel",
                SeatWarning,
                stacklevel=2,
            )

    def __enter__(self) -> Reservation:
        return self

    def __exit__(self, *_: object) -> None:
        self.release()

    def __repr__(self) -> str:
        gpus = ",".join(str(gpu.index) for gpu in self.seat.gpus)
        return f"<Reservation {self.id} of GPU {gpus}{'' if _held is self else ', released'}>"


def reserve(
    gpus: float | str | None = None,
    *,
    gpu_mem: str | None = None,
    among: Option = None,
    wait: Time | None = None,
    time_limit: Time | None = None,
    priority: int | None = None,
    lend_after: Time | None = None,
    **options: Option,
) -> Reservation:
    """Waits its turn for GPUs, as `gpuseat run --reserve` does, and seats this process on them.

    `gpus` is how many (one by default), or a part of one such as "1/4". `gpu_mem="10G"` asks for the part
    that has this much memory. `among` lists the GPUs that would do. After `wait` it gives up with an Error,
    and `wait=0` does so at once. At `time_limit` this process is stopped. Once it has not used the GPU for
    `lend_after`, background work may borrow that until the next use. Times are seconds, or text such as "2h".
    Call it before CUDA starts.
    """
    global _held
    if gpus is not None and (not isinstance(gpus, (int, float, str)) or str(gpus).lower() == "none"):
        raise Error(f"gpus={gpus!r} is not a number of GPUs; say how many, and list which ones with among=")
    terms: dict[str, Option] = {
        "reserve": 1 if gpus is None and gpu_mem is None else gpus,
        "gpu_mem": gpu_mem,
        "gpus": among,
        "wait": wait,
        "time_limit": time_limit,
        "priority": priority,
        # A memory policy is a thread's, so a release from another thread could not undo it.
        "mem": "none",
    }
    with _only_call("gpuseat.reserve()"):
        with _moving:  # a release in another thread ends first
            earlier = _held
        if earlier is not None and earlier._owner == os.getpid():
            raise Error(
                f"this process holds reservation {earlier.id} already; go on using that, or call its "
                "release()"
            )
        _require_no_cuda("gpuseat.reserve()")
        is_too_late = has_bare_driver()
        if is_too_late and lend_after not in (None, "never"):
            raise Error(
                "NVIDIA's driver is loaded already, so gpuseat would not see this process's next use of the "
                "GPU; call gpuseat.reserve() before you import PyTorch or the like, or leave out lend_after"
            )
        terms["lend_after"] = "never" if is_too_late else lend_after
        planner = Planner("reserve", terms | options)
        planner.add_user(os.getpid())
        held = _held = Reservation(planner)
        try:
            planner.moves[0].make()
            if planner.moves[0].variables.get("GPUSEAT_SEAT_GATE"):
                interpose(os.environ["LD_LIBRARY_PATH"])
            planner.warn()
        except BaseException:
            held.release()
            raise
    return held
