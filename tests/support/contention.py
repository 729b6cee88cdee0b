"""Many launches from several users compete for a few cards, and some meet with mishaps."""

import collections
import contextlib
import os
import random
import shutil
import signal
import time

from sandbox import APP, CONTROL, FAKES, GPUSEAT, ROOT

USERS = [61001, 61002, 61003]
GPUS = 4
HOLDER = [*APP[:-1], "holder.py"]
MOST_AT_ONCE = 24


def open_to_users(box):
    """The checkout may be closed to them."""
    box.path.chmod(0o1777)
    (box.path / "reserve").mkdir(exist_ok=True)
    (box.path / "reserve").chmod(0o1777)
    box.env["LD_LIBRARY_PATH"] = str(box.path)
    box.env["PATH"] = f"{box.path}:/usr/bin:/bin"
    for path in (FAKES / "libnvidia-ml.so.1", CONTROL, ROOT / "tests/fakes/holder.py"):
        shutil.copy(path, box.path)
    return shutil.copy(GPUSEAT, box.path / "gpuseat")


def as_user(user, *groups):
    return {"user": user, "group": user, "extra_groups": groups, "umask": 0o077}


def random_launch(chance, number):
    """Its kind, and gpuseat's arguments."""
    eighths = chance.choice([1, 1, 2, 4, 5])
    batch = ["--journal", f"batches/{number}", "--each", "card*", "--"]
    return chance.choice(
        [
            ("whole", ["run", "--reserve", chance.choice([1, 1, 1, 2, 3, GPUS]), "--", *HOLDER, 8]),
            ("copies", ["run", "--reserve=2", "-n2", "--", *HOLDER, 8]),
            ("part", ["run", f"--reserve={eighths}/8", "--", *HOLDER, eighths]),
            ("part", ["run", f"--reserve={eighths}/8", "--", *HOLDER, eighths]),
            ("memory", ["run", f"--gpu-mem={2 * eighths}G", "--", *HOLDER, eighths]),
            ("plain", ["run", "--gpus-per-rank=1", "--", "sleep", 0.02]),
            ("batch", ["batch", "--slots=2", *batch, "true"]),
            ("reserved batch", ["batch", "--reserve=2", "--per-gpu=1", *batch, *HOLDER, 8]),
        ]
    )


class Contest:
    """`mishaps` names what else happens: cleaners, or killed guards. A holder does not survive both."""

    def __init__(self, box, mishaps, seed):
        self.box = box
        self.chance = random.Random(seed)
        # Who is running depends on timing. Picking among them with `chance` would change all its later draws.
        self.pick_victim = random.Random(seed).choice
        self.mishap = getattr(self, mishaps)
        self.running = {}
        self.stopped = {}
        self.killed = set()
        self.counts = collections.Counter()
        self.failures = []
        box.use_driver(GPUS)
        self.gpuseat = open_to_users(box)
        for name in ["clashes", "journal", *(f"card{gpu}" for gpu in range(GPUS))]:
            os.chmod(box.write(name, ""), 0o666)
        (box.path / "batches").mkdir()
        (box.path / "batches").chmod(0o1777)

    def clean(self):
        self.box.call(["sh", "-c", f"rm -rf {self.chance.choice(['reserve/*', 'gpuseat-6*'])}"])

    def kill_a_guard(self):
        """Of one that gpuseat became: the tasks of a killed batch outlast it by their grace."""
        guards = [pid for pid, name in self.box.processes().items() if name == "gpuseat-guard"]
        with (
            contextlib.suppress(OSError, IndexError),
            open(f"/proc/{(pid := self.pick_victim(guards))}/cmdline") as line,
        ):
            if not {"batch", "-n2"} & set(line.read().split("\0")):
                os.kill(pid, signal.SIGKILL)

    def disturb(self):
        victim = self.pick_victim(list(self.running))
        luck = self.chance.random()
        if luck < 0.12:
            self.killed.add(victim)
            victim.send_signal(self.chance.choice([signal.SIGKILL, signal.SIGTERM]))
            self.counts["killed"] += 1
        elif luck < 0.17:
            victim.send_signal(signal.SIGSTOP)
            self.stopped[victim] = time.monotonic() + self.chance.uniform(0, 0.3)
            self.counts["stopped"] += 1
        elif luck < 0.2:
            self.mishap()
            self.counts["mishaps"] += 1

    def wait_for(self, most):
        give_up = time.monotonic() + 120
        while True:
            for process in [one for one, until in self.stopped.items() if until < time.monotonic()]:
                process.send_signal(signal.SIGCONT)
                del self.stopped[process]
            for process in [one for one in self.running if one.poll() is not None]:
                kind, errors = self.running.pop(process)
                self.box.started.remove(process)
                if process.returncode != 0 and process not in self.killed:
                    self.failures.append((kind, process.returncode, errors.read_text()))
                errors.unlink()
            if len(self.running) <= most:
                return
            assert time.monotonic() < give_up, "a hang: " + self.box.succeed("queue")
            time.sleep(0.005)

    def run(self, launches):
        for number in range(launches):
            kind, arguments = random_launch(self.chance, number)
            errors = self.box.path / f"errors{number}"
            with errors.open("w") as stream:
                user = as_user(self.chance.choice(USERS))
                process = self.box.start([self.gpuseat, *arguments], stdout=None, stderr=stream, **user)
            self.running[process] = kind, errors
            self.counts[kind] += 1
            self.disturb()
            self.wait_for(MOST_AT_ONCE)
        self.wait_for(0)
        return self
