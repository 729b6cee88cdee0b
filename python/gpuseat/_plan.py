"""The JSON of `gpuseat plan`, as data classes."""

from __future__ import annotations

import json
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any


@dataclass(frozen=True)
class Gpu:
    """What is unknown is None."""

    index: int | None  #: on the node, as nvidia-smi counts
    model: str | None
    uuid: str | None
    pci: str | None
    vendor: str
    part: str | None  #: a MIG instance or an Intel tile


@dataclass(frozen=True)
class Seat:
    """What one process gets."""

    local_rank: int
    gpus: tuple[Gpu, ...]
    cpus: tuple[int, ...]  #: those nearest to the GPUs first
    numa: tuple[int, ...]
    nic: str | None
    mps: bool
    share: int | None  #: the percentage of the GPU to which MPS limits it
    #: The variables that the seat changes. None removes one.
    env: Mapping[str, str | None] = field(repr=False, hash=False)


@dataclass(frozen=True)
class Plan:
    """The seats of one node."""

    seats: tuple[Seat, ...]
    warnings: tuple[str, ...]
    reasons: tuple[str, ...] = field(repr=False)


def _numbers(text: str | None) -> tuple[int, ...]:
    runs = [run.split("-") for run in text.split(",")] if text else []
    return tuple(number for run in runs for number in range(int(run[0]), int(run[-1]) + 1))


def _seat(seat: Mapping[str, Any]) -> Seat:
    return Seat(
        local_rank=seat["local_rank"],
        gpus=tuple(Gpu(**{name: gpu[name] for name in Gpu.__annotations__}) for gpu in seat["gpus"]),
        cpus=_numbers(seat["cpus"]),
        numa=_numbers(seat["numa"]),
        nic=seat["nic"],
        mps=seat["mps"] != "off",
        share=seat["share"],
        env={**seat["env"], **dict.fromkeys(seat["unset"])},
    )


def read_plan(text: str) -> Plan:
    plan = json.loads(text)
    return Plan(tuple(map(_seat, plan["seats"])), tuple(plan["warnings"]), tuple(plan["reasons"]))
