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


def _find_library() -> Path:
    # pip, conda and CMake each put the module at another depth below the prefix.
    for prefix in Path(__file__).absolute().parents:
        for library in (prefix / "libexec/libgpuseat.so.1", prefix / "lib/libgpuseat.so.1"):
            if os.path.exists(library) and os.path.exists(prefix / "bin/gpuseat"):
                return library
    raise ImportError(
        f"no directory above {__file__} has bin/gpuseat and its library; install gpuseat with pip"
    )


_DRIVER = "libcuda.so.1"
_LIBRARY = _find_library()
PROGRAM = str(_LIBRARY.parents[1] / "bin/gpuseat")
_calls = ctypes.CDLL(str(_LIBRARY))
_calls.gpuseat_version.restype = _calls.gpuseat_last_error.restype = ctypes.c_char_p


def version() -> str:
    return os.fsdecode(_calls.gpuseat_version())


def cuda_has_started() -> bool:
    return bool(_calls.gpuseat_cuda_has_started())


def has_bare_driver() -> bool:
    """Whether NVIDIA's driver is loaded without gpuseat's library in front, which then comes too late."""
    try:
        return not hasattr(ctypes.CDLL(_DRIVER, os.RTLD_NOLOAD), "InitializeInjection")
    except OSError:
        return False


def interpose(loader_path: str) -> None:
    """The loader does not read LD_LIBRARY_PATH again, but it takes a loaded library of the driver's name."""
    ctypes.CDLL(os.path.join(loader_path.partition(":")[0], _DRIVER))


def bind_process(cpus: str, numa: str = "", only: bool = False) -> None:
    if _calls.gpuseat_bind_process(cpus.encode(), numa.encode(), int(only)) != 0:
        raise Error(os.fsdecode(_calls.gpuseat_last_error()))
