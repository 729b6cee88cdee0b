"""The installation that this module belongs to, and the few calls of libgpuseat that it needs."""

from __future__ import annotations

import ctypes
import os
from pathlib import Path


class Error(RuntimeError):
    """gpuseat refused or failed. The text gives the cause, and after a semicolon the remedy."""

    __module__ = "gpuseat"


class CudaStartedError(Error):
    """CUDA has started in this process, so its GPU can no longer be chosen."""

    __module__ = "gpuseat"


class SeatWarning(UserWarning):
    """What the command would print as a warning."""

    __module__ = "gpuseat"


def _find_prefix() -> Path:
    # pip, conda and CMake each put the module at another depth below the prefix.
    for directory in Path(__file__).absolute().parents:
        if (directory / "bin/gpuseat").exists() and (directory / "lib/libgpuseat.so.1").exists():
            return directory
    raise ImportError(
        f"no directory above {__file__} has bin/gpuseat and lib/libgpuseat.so.1; install gpuseat with pip"
    )


_PREFIX = _find_prefix()
PROGRAM = str(_PREFIX / "bin/gpuseat")
_calls = ctypes.CDLL(str(_PREFIX / "lib/libgpuseat.so.1"))
_calls.gpuseat_version.restype = _calls.gpuseat_last_error.restype = ctypes.c_char_p


def version() -> str:
    return os.fsdecode(_calls.gpuseat_version())


def cuda_has_started() -> bool:
    return bool(_calls.gpuseat_cuda_has_started())


def bind_process(cpus: str, numa: str = "", only: bool = False) -> None:
    if _calls.gpuseat_bind_process(cpus.encode(), numa.encode(), int(only)) != 0:
        raise Error(os.fsdecode(_calls.gpuseat_last_error()))
