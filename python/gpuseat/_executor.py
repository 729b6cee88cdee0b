"""A ProcessPoolExecutor whose workers each have a seat."""

from __future__ import annotations

import collections
import multiprocessing
import multiprocessing.connection
import os
import site
import sys
import weakref
from collections.abc import Callable, Sequence
from concurrent.futures import Future, ProcessPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from multiprocessing.context import BaseContext, ForkProcess, SpawnProcess
from multiprocessing.process import BaseProcess
from pathlib import Path
from typing import Any, TypeVar, cast

from ._library import CudaStartedError, Error, cuda_has_started
from ._plan import Seat
from ._planner import Move, Option, Planner

_Result = TypeVar("_Result")


class _Call:
    """Is made when this is unpickled."""

    def __init__(self, function: Callable[..., object], *arguments: object) -> None:
        self._call = function, arguments

    def __reduce__(self) -> tuple[Any, ...]:
        return self._call


class _SeatingName(str):
    """A spawned worker imports the main script before it runs anything of ours, and by then NumPy has counted
    its threads and CUDA may have started. Only its name arrives earlier, so the name seats it."""

    move: Move

    def __reduce__(self) -> tuple[Any, ...]:
        find_this_module = _Call(site.addsitedir, str(Path(__file__).parents[1]))
        steps = _Call(
            dict, {"path": find_this_module, "seat": _Call(Move.make, self.move), "name": str(self)}
        )
        return dict.get, (steps, "name")


class _Worker(BaseProcess):
    planner: Planner
    seat: int

    def start(self) -> None:
        super().start()
        if not self.planner.add_user(cast(int, self.pid), self.seat):
            # The GPU may be another's by now. The worker's end breaks the pool, which fails its calls.
            BaseProcess.kill(self)

    def terminate(self) -> None:
        # A pool only ever stops all its workers. A bare signal could take other users of MPS along.
        self.planner.stop()

    kill = terminate


class _SpawnedWorker(_Worker, SpawnProcess):
    def start(self) -> None:
        name = _SeatingName(self.name)
        name.move = self.planner.moves[self.seat]
        self.name = name
        super().start()

    def __getstate__(self) -> dict[str, object]:
        return {**vars(self), "planner": None, "_name": str(self.name)}


class _ForkedWorker(_Worker, ForkProcess):
    def start(self) -> None:
        _require_fork_is_safe()
        super().start()

    def run(self) -> None:
        self.planner.moves[self.seat].make()
        super().run()


def _require_fork_is_safe() -> None:
    if cuda_has_started():
        raise CudaStartedError(
            "CUDA has started in this process, so workers that are copies of it cannot use a GPU; leave the "
            "GPU to the workers (in a notebook, restart the kernel first), or put your function in a module "
            "and pass mp_context='spawn'"
        )


def _round_the_gpus(seats: Sequence[Seat]) -> list[int]:
    """Workers start as tasks come, so the first few must not all land on one GPU."""
    earlier: collections.Counter[object] = collections.Counter()
    rounds = []
    for seat in seats:
        rounds.append(earlier[seat.gpus])
        earlier[seat.gpus] += 1
    return sorted(range(len(seats)), key=rounds.__getitem__)


class _Context:
    """A multiprocessing context that gives each new process a seat that is free."""

    def __init__(self, method: str, planner: Planner) -> None:
        self._base = multiprocessing.get_context(method)
        self._kind: type[_Worker] = _ForkedWorker if method == "fork" else _SpawnedWorker
        self._planner = planner
        self._workers: dict[int, _Worker | None] = dict.fromkeys(_round_the_gpus(planner.plan.seats))

    def __getattr__(self, name: str) -> object:
        return getattr(self._base, name)

    def Process(self, **arguments: Any) -> BaseProcess:
        taken = {worker.sentinel: seat for seat, worker in self._workers.items() if worker and worker.pid}
        free = [seat for seat in self._workers if seat not in taken.values()]
        # With none free, a worker has done its last task and is about to end.
        seat = free[0] if free else taken[cast(int, multiprocessing.connection.wait(list(taken))[0])]
        worker = self._workers[seat] = self._kind(**arguments)
        worker.planner, worker.seat = self._planner, seat
        return worker


def _start_method(context: BaseContext | str | None) -> str:
    if context is None:
        # Only a copy of this process has the functions of a notebook or a prompt.
        return "spawn" if os.path.isfile(getattr(sys.modules["__main__"], "__file__", "")) else "fork"
    method = context if isinstance(context, str) else context.get_start_method()
    if method not in ("spawn", "fork", "forkserver"):
        raise Error(f"{method!r} is no way to start workers; use 'spawn' or 'fork'")
    # A fork server has imported the main script before any worker is seated. Spawning does the same job.
    return "spawn" if method == "forkserver" else method


class Executor(ProcessPoolExecutor):
    """Runs functions in worker processes, each with its GPU and cores, and under MPS where they share a GPU.

    By default there is a worker for each core, up to eight on a GPU. The options are those of `gpuseat run`:
    with `reserve=1` it first waits for a free GPU, which shutdown() gives back. A script's workers are
    spawned, so the script needs `if __name__ == "__main__":`. A notebook's are forked.
    """

    seats: tuple[Seat, ...]  #: one for each worker

    def __init__(
        self,
        max_workers: int | None = None,
        mp_context: BaseContext | str | None = None,
        initializer: Callable[..., object] | None = None,
        initargs: tuple[Any, ...] = (),
        *,
        max_tasks_per_child: int | None = None,
        **options: Option,
    ) -> None:
        if max_workers is not None and max_workers <= 0:
            raise ValueError("max_workers must be greater than 0")
        method = _start_method(mp_context or ("spawn" if max_tasks_per_child else None))
        if method == "fork":
            _require_fork_is_safe()
        # Else a worker would wait for the GPUs that its parent holds, before multiprocessing says the same.
        if getattr(multiprocessing.current_process(), "_inheriting", False):
            raise Error(
                "a worker makes an Executor as it imports your script; put the script's work under "
                '`if __name__ == "__main__":`'
            )
        self._planner = Planner("pool", {"ranks": max_workers, **options})
        weakref.finalize(self, self._planner.release, wait=False).atexit = False
        self.seats = self._planner.plan.seats
        self._planner.warn()
        # Python has this one from 3.11 on.
        recycling: dict[str, Any] = (
            {"max_tasks_per_child": max_tasks_per_child} if max_tasks_per_child else {}
        )
        context = cast(BaseContext, _Context(method, self._planner))
        super().__init__(len(self.seats), context, initializer, initargs, **recycling)

    def submit(self, fn: Callable[..., _Result], /, *args: Any, **kwargs: Any) -> Future[_Result]:
        """Raises BrokenProcessPool once the reservation has been cancelled or has run out."""
        if not self._planner.is_finished and not self._planner.holds_seats():
            raise BrokenProcessPool(
                "this Executor has lost its GPUs, to a time limit or a cancellation; make a new one"
            )
        return super().submit(fn, *args, **kwargs)

    def shutdown(self, wait: bool = True, *, cancel_futures: bool = False) -> None:
        """Also gives the seats back, once the workers have ended."""
        super().shutdown(wait, cancel_futures=cancel_futures)
        self._planner.release(wait)
