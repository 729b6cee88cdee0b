"""Many launches from several users compete for a few cards, and some meet with mishaps."""

import collections
import contextlib
import os
import random
import shutil
import signal
import subprocess
import time

import make_node
from sandbox import APP, BUILD, CONTROL, CUDA_APP, FAKES, GPUSEAT, ROOT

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


def use_live_driver(box, count):
    """Cards whose programs take memory, are listed by NVML and can be checkpointed, whoever runs them."""
    box.use_driver(count)
    box.env |= {"FAKE_CUDA_CARDS": str(box.path / "cards"), "FAKE_CUDA_PROCESSES": str(box.path / "cuda")}
    for gpu in range(count):
        os.chmod(box.write(f"cards/{make_node.gpu_uuid(gpu)}", ""), 0o666)
    (box.path / "cuda").mkdir(exist_ok=True)
    for name in ("cards", "cuda"):
        (box.path / name).chmod(0o777)


def install_for_users(box):
    """As open_to_users(), with the driver, gpuseat's library and a CUDA program."""
    library = "libexec/gpuseat/libgpuseat-driver.so"
    for name in ("bin", os.path.dirname(library)):
        (box.path / name).mkdir(parents=True)
    shutil.copy(BUILD / library, box.path / library)
    for path in (FAKES / "libcuda.so.1", CUDA_APP):
        shutil.copy(path, box.path)
    return shutil.move(open_to_users(box), box.path / "bin/gpuseat")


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


def random_cuda_launch(chance, _number):
    """Each takes all its memory, so it fails if another is on its card, and so does a restore."""

    def program(mib, *steps):
        return ["--", "./cuda-app", f"alloc={mib}", *steps, "launch=1"]

    work, pause = f"work={chance.uniform(0, 0.3):.2f}", f"sleep={chance.uniform(0.2, 0.8):.2f}"
    return chance.choice(
        [
            ("whole", ["run", f"--reserve={chance.choice([1, 1, 2])}", *program(15000)]),
            ("memory", ["run", "--gpu-mem=8G", *program(7500)]),
            ("lender", ["run", "--reserve=1", "--lend-after=50ms", *program(15000, pause)]),
            (
                "lender",
                ["run", "--gpu-mem=8G", "--lend-after=50ms", *program(7500, pause, "launch=1", pause)],
            ),
            ("background", ["run", "--background", *program(15000, work)]),
            ("background", ["run", "--background", *program(15000, work, "free", "alloc=15000")]),
            ("background", ["run", "--background", "--gpu-mem=8G", *program(7500, work)]),
            ("unmovable", ["run", "--background", *program(14000, "managed=1000", "work=0.05")]),
        ]
    )


class Contest:
    """`mishaps` names what else happens: cleaners, or killed guards. A holder does not survive both."""

    def __init__(self, box, mishaps, seed, with_lending=False):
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
        self.random_launch = random_cuda_launch if with_lending else random_launch
        # Background work runs only in a lull.
        self.most_at_once = 8 if with_lending else MOST_AT_ONCE
        box.use_driver(GPUS)
        if with_lending:
            use_live_driver(box, GPUS)
        self.gpuseat = install_for_users(box) if with_lending else open_to_users(box)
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
                said = errors.read_text()
                if (process.returncode != 0 and process not in self.killed) or "for good" in said:
                    self.failures.append((kind, process.returncode, said))
                self.counts.update(word for word in ("parked", "run again") for _ in range(said.count(word)))
                errors.unlink()
            if len(self.running) <= most:
                return
            assert time.monotonic() < give_up, "a hang: " + self.box.succeed("queue")
            time.sleep(0.005)

    def run(self, launches):
        for number in range(launches):
            kind, arguments = self.random_launch(self.chance, number)
            errors = self.box.path / f"errors{number}"
            with errors.open("w") as stream:
                user = as_user(self.chance.choice(USERS))
                process = self.box.start(
                    [self.gpuseat, *arguments], stdout=subprocess.DEVNULL, stderr=stream, **user
                )
            self.running[process] = kind, errors
            self.counts[kind] += 1
            self.disturb()
            self.wait_for(self.most_at_once)
        self.wait_for(0)
        return self
