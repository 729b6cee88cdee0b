"""Talks to `gpuseat library`, which makes every decision. src/cli/library.h has the protocol."""

from __future__ import annotations

import ctypes
import datetime
import os
import socket
import subprocess
import sys
import threading
import warnings
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import IO, Union, cast

from ._library import PROGRAM, Error, SeatWarning, bind_process
from ._plan import Plan, read_plan

Time = Union[str, float, datetime.timedelta]
Option = Union[Time, "os.PathLike[str]", Iterable[Union[int, str]], Mapping[str, object], None]
_TIMES = ("wait", "time_limit", "mps_timeout")
_ENV_SEPARATOR = "\x1f"  # as in src/config/variables.h


def _texts(name: str, value: Option) -> list[str]:
    if value is None:
        return []
    if isinstance(value, bool):
        return ["on" if value else "off"]
    if isinstance(value, datetime.timedelta):
        value = value.total_seconds()
    if isinstance(value, (int, float)) and name in _TIMES and value != 0:
        return [f"{value:f}s"]
    if isinstance(value, (str, os.PathLike)):
        return [os.fspath(value)]
    if isinstance(value, Mapping):
        return [f"{key}={entry}" for key, entry in value.items()]
    if isinstance(value, Iterable):
        entries = [str(entry) for entry in value]
        return entries if name == "env" else [",".join(entries)]
    return [str(value)]


def _flags(options: Mapping[str, Option]) -> list[str]:
    names = [name for name in options if name != "env"]
    return [f"--{name.replace('_', '-')}={text}" for name in names for text in _texts(name, options[name])]


def _variables(options: Mapping[str, Option]) -> dict[str, str] | None:
    """The values of `env` may be secrets, and `ps` shows flags."""
    entries = _texts("env", options.get("env"))
    if not entries:
        return None
    inherited = [os.environ["GPUSEAT_ENV"]] if os.environ.get("GPUSEAT_ENV") else []
    return {**os.environ, "GPUSEAT_ENV": _ENV_SEPARATOR.join(inherited + entries)}


def set_variables(variables: Mapping[str, str | None]) -> None:
    for name, value in variables.items():
        if value is None:
            os.environ.pop(name, None)
        else:
            os.environ[name] = value


@dataclass
class Move:
    """What a process does to sit down in its seat."""

    facts: dict[str, str] = field(default_factory=dict)
    variables: dict[str, str | None] = field(default_factory=dict)

    def make(self) -> None:
        only = self.facts.get("bind-memory", "")
        bind_process(self.facts.get("bind-cpus", ""), only or self.facts.get("prefer-memory", ""), bool(only))
        set_variables(self.variables)
        # The loader read its path at the start. Whoever asks it for the driver from now on gets this.
        if library := self.facts.get("load"):
            ctypes.CDLL(library)
        # PyTorch reads the variable only when it is imported.
        threads = self.variables.get("OMP_NUM_THREADS") or ""
        if threads.isdigit() and "torch" in sys.modules:
            sys.modules["torch"].set_num_threads(int(threads))


def _fields(stream: IO[bytes]) -> Iterator[str]:
    unread = b""
    while chunk := os.read(stream.fileno(), 1 << 16):
        *whole, unread = (unread + chunk).split(b"\0")
        yield from map(os.fsdecode, whole)


class Planner:
    """One call of the program. After `reserve` and `pool` it stays, and holds the seats until told."""

    def __init__(self, verb: str, options: Mapping[str, Option], operands: list[str] | None = None) -> None:
        self.moves: list[Move] = []
        self._facts: dict[str, str] = {}
        self._options = options
        self._owner = os.getpid()
        if operands is None:
            operands = getattr(sys, "orig_argv", [sys.executable, *sys.argv])
        self._orders, theirs = socket.socketpair()
        self.is_finished = False
        # In a session of its own, since Ctrl-C and a notebook's stop button are meant for Python alone.
        with theirs:
            self._process = subprocess.Popen(
                [PROGRAM, "library", verb, str(self._owner), *_flags(options), "--", *operands],
                bufsize=0,
                stdin=theirs.fileno(),
                stdout=subprocess.PIPE,
                env=_variables(options),
                start_new_session=True,
            )
        try:
            with cast(IO[bytes], self._process.stdout) as answer:
                self._read(_fields(answer))
        except BaseException:
            with self._process, self._orders:
                self._process.terminate()
            raise

    def _read(self, fields: Iterator[str]) -> None:
        for key in fields:
            value = next(fields, "")
            if key == "end":
                return
            if key == "error":
                raise Error(value)
            if key == "seat":
                self.moves.append(Move())
            elif key in ("set", "unset"):
                name, _, text = value.partition("=")
                self.moves[-1].variables[name] = text if key == "set" else None
            else:
                (self.moves[-1].facts if self.moves else self._facts)[key] = value
        raise Error(f"{PROGRAM} ended without an answer; see whether `gpuseat plan` works")

    @property
    def plan(self) -> Plan:
        return read_plan(self._facts["json"])

    @property
    def reservation(self) -> str:
        return self._facts.get("reservation", "")

    def warn(self) -> None:
        """In the name of whoever called the function that calls this."""
        for text in self.plan.warnings:
            warnings.warn(text, SeatWarning, stacklevel=3)

    def add_user(self, pid: int, seat: int = 0) -> bool:
        """False if the seats have been taken away. Otherwise the process is stopped when they are."""
        return self._send(f"user {pid} {seat}\n")

    def holds_seats(self) -> bool:
        # An empty message fails like any other, and wakes nobody.
        return self._send("")

    def release(self, wait: bool = True) -> None:
        """The seats are free once the workers have ended."""
        self._finish("release", wait)

    def stop(self) -> None:
        """Stops the workers, in the way that spares the other users of an MPS server."""
        self._finish("stop", wait=True)

    def _send(self, text: str) -> bool:
        try:
            self._orders.sendall(text.encode(), socket.MSG_NOSIGNAL)
        except OSError:
            return False
        return True

    def _finish(self, order: str, wait: bool) -> None:
        if os.getpid() != self._owner or self._process.returncode is not None:
            return
        self.is_finished = True
        self._send(f"{order}\n")
        if not wait:
            threading.Thread(target=self._reap, daemon=True).start()
            return
        self._reap()
        if self.reservation:
            Planner("await", self._options, [self.reservation]).release()

    def _reap(self) -> None:
        self._process.wait()
        self._orders.close()
