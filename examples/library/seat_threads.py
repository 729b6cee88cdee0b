#!/usr/bin/env python3
"""Threads with a GPU each, through ctypes:  seat_threads.py [THREADS]"""

import ctypes
import sys
from concurrent.futures import ThreadPoolExecutor


class Place(ctypes.Structure):
    _fields_ = (
        ("cpu", ctypes.c_int),
        ("device", ctypes.c_int),
        ("uuid", ctypes.c_char * 48),
        ("pci", ctypes.c_char * 16),
    )


gpuseat = ctypes.CDLL("libgpuseat.so.1")
gpuseat.gpuseat_last_error.restype = ctypes.c_char_p
plan = ctypes.c_void_p()


def check(code: int) -> None:
    if code != 0:
        raise SystemExit(gpuseat.gpuseat_last_error().decode(errors="replace"))


def work(seat: int) -> str:
    place = Place()
    check(gpuseat.gpuseat_seat_thread(plan, seat))
    check(gpuseat.gpuseat_check_thread(plan, seat))
    check(gpuseat.gpuseat_locate_thread(ctypes.byref(place)))
    return f"thread={seat} cpu={place.cpu} device={place.device} uuid={place.uuid.decode()}"


threads = int(sys.argv[1]) if len(sys.argv) > 1 else 2
check(gpuseat.gpuseat_plan_create(threads, None, ctypes.byref(plan)))
with ThreadPoolExecutor(threads) as pool:
    print(*pool.map(work, range(threads)), sep="\n")
gpuseat.gpuseat_plan_destroy(plan)
