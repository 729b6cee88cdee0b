"""A program that proves its reservation: it locks so many eighths of each of its cards, and ends with 99 if
they, or any of another user's, are taken. The files card0, card1 and so on must be there."""

import os
import sys
import time

EIGHTHS = 8
USERS = 3


def lock(card, command, first, length=1):
    os.lseek(card, first, os.SEEK_SET)
    try:
        os.lockf(card, command, length)
    except OSError:
        return False
    return True


def take(card, wanted):
    held = set()
    # Others come and go while it looks, so one pass may miss a free eighth.
    for eighth in list(range(EIGHTHS)) * 3:
        if len(held) < wanted and lock(card, os.F_TLOCK, eighth):
            held.add(eighth)
    marks = [EIGHTHS * (1 + (os.getuid() + step) % USERS) for step in range(USERS)]
    marked = all(lock(card, os.F_TLOCK, marks[0] + eighth) for eighth in held)
    return len(held) == wanted and marked and all(lock(card, os.F_TEST, mark, EIGHTHS) for mark in marks[1:])


for gpu in os.environ["GPUSEAT_SEAT_GPUS"].split(","):
    if not take(os.open(f"card{gpu}", os.O_RDWR), int(sys.argv[1])):
        with open("clashes", "a") as clashes:
            clashes.write(f"{os.getpid()} on GPU {gpu}\n")
        sys.exit(99)
time.sleep(0.03)
