"""What a process waits with, and a stand-in for a kernel before 5.3."""

import contextlib
import ctypes
import errno
import os
import re
import struct
from pathlib import Path


def without_pidfd():
    """A `preexec_fn`, after which the process and all that it starts find no pidfd_open."""
    load_number, if_equal, answer = 0x20, 0x15, 0x06
    pidfd_open, fail, allow = 434, 0x50000, 0x7FFF0000
    steps = [
        (load_number, 0, 0, 0),
        (if_equal, 0, 1, pidfd_open),
        (answer, 0, 0, fail | errno.ENOSYS),
        (answer, 0, 0, allow),
    ]
    code = ctypes.create_string_buffer(b"".join(struct.pack("HBBI", *step) for step in steps))
    program = struct.pack("HP", len(steps), ctypes.addressof(code))
    no_new_privileges, set_seccomp, as_filter = 38, 22, 2
    prctl = ctypes.CDLL(None).prctl
    assert prctl(no_new_privileges, *map(ctypes.c_ulong, (1, 0, 0, 0))) == 0
    assert prctl(set_seccomp, ctypes.c_ulong(as_filter), program) == 0


def holds_pidfd(pid):
    for link in Path(f"/proc/{pid}/fd").iterdir():
        with contextlib.suppress(FileNotFoundError):
            if "pidfd" in os.readlink(link):
                return True
    return False


def sleeps(pid):
    """How often it has gone to sleep so far."""
    return int(
        re.search(r"^voluntary_ctxt_switches:\s+(\d+)", Path(f"/proc/{pid}/status").read_text(), re.M)[1]
    )
