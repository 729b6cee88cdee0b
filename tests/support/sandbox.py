"""Runs the built gpuseat as a user would, with a home, a runtime directory and stand-ins of its own."""

import contextlib
import json
import os
import re
import shutil
import signal
import subprocess
import tempfile
import time
from pathlib import Path

import make_node
import pytest

ROOT = Path(__file__).resolve().parents[2]
BUILD = Path(os.environ.get("GPUSEAT_TEST_BUILD", ROOT / "build")).resolve()
GPUSEAT = str(BUILD / "bin/gpuseat")
FAKES = BUILD / "tests/fakes"
CONTROL = str(FAKES / "nvidia-cuda-mps-control")
APP = ["/usr/bin/python3", "-SI", str(ROOT / "tests/fakes/app.py")]
CUDA_APP = str(FAKES / "cuda-app")
CPUS = sorted(os.sched_getaffinity(0))
OPEN_MPI = ["mpirun.openmpi", "--oversubscribe"]
WRAPPERS = ROOT / "tests/support/bin"
MPICH = [str(WRAPPERS / "mpirun.mpich")]


SMALL_LOAD = "util=91 gpm2=21 gpm3=1 gpm12=5 gpm11=2 gpm5=3 gpm10=4 gpm21=30 gpm20=10 memory=600 power=120"
FULL_LOAD = "util=100 gpm2=97 gpm3=25 gpm12=60 memory=600 power=500"
SANITIZED = "GPUSEAT_SANITIZE:STRING=\n" not in (BUILD / "CMakeCache.txt").read_text()
SANITIZER_OPTIONS = "detect_leaks=0:handle_abort=2:handle_segv=2"
unless_sanitized = pytest.mark.skipif(SANITIZED, reason="not with sanitizers")
needs_two_cpus = pytest.mark.skipif(not {0, 1} <= set(CPUS), reason="needs CPUs 0 and 1")


def wait_until(condition, seconds=60, pause=0.005):
    give_up = time.monotonic() + seconds
    while not (result := condition()) and time.monotonic() < give_up:
        time.sleep(pause)
    return result


def is_stopped(pid):
    return Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[0] == "T"


def stop(pid):
    """On a busy machine, SIGSTOP takes a while."""
    os.kill(pid, signal.SIGSTOP)
    assert wait_until(lambda: is_stopped(pid))


def with_time_enough(attempt):
    """For a test of a time limit, in which a busy machine may not get as far as what is to be seen.

    Calls `attempt(scale)` with ever larger scales for its times, until that returns something true.
    """
    result = next(filter(None, map(attempt, (1, 4, 16))), None)
    assert result, "more time does not help"
    return result


def read_until(stream, text):
    line = next((line for line in stream if text in line), None)
    assert line, f"no line has {text!r}"
    return line


def expand(cpu_list):
    runs = [run.split("-") for run in cpu_list.split(",")]
    return [cpu for run in runs for cpu in range(int(run[0]), int(run[-1]) + 1)]


def as_rank(rank, size):
    return {"OMPI_COMM_WORLD_LOCAL_RANK": str(rank), "OMPI_COMM_WORLD_LOCAL_SIZE": str(size)}


def cards(count, mode=0, instances=0, lanes=16896, capability=90):
    return {
        "FAKE_NVML": ";".join(
            f"{make_node.gpu_bus(i):x} {make_node.gpu_uuid(i)} 2330 {capability} {lanes} {mode} {instances}"
            for i in range(count)
        )
    }


def reports(output):
    """What the stand-in programs printed, by host and seat."""
    found = [json.loads(line) for line in output.splitlines() if line.startswith("{")]
    return sorted(found, key=lambda report: (report["host"], int(report["env"].get("GPUSEAT_SEAT_INDEX", 0))))


def assert_refused(result, *words, status=125):
    assert result.returncode == status, result.stderr
    assert result.stdout == ""
    assert "; " in result.stderr, "a remedy follows the cause"
    for word in words:
        assert word in result.stderr


class Sandbox:
    def __init__(self):
        # Short, since MPS's sockets live below it.
        self.path = Path(tempfile.mkdtemp(prefix="gs", dir="/tmp"))
        self.runtime = self.path / f"gpuseat-{os.geteuid()}"
        self.env = {
            "PATH": f"{FAKES}:{BUILD}/bin:{WRAPPERS}:/usr/bin:/bin",
            "LD_LIBRARY_PATH": str(FAKES),
            "HOME": str(self.path),
            "GPUSEAT_RUNTIME_DIR": str(self.path),
            "FAKE_MPS_JOURNAL": str(self.path / "journal"),
            "FAKE_NVML_STATE": str(self.path / "load"),
            "GPUSEAT_RESERVE_DIR": str(self.path / "reserve"),
            "GPUSEAT_HISTORY_DIR": str(self.path),
            **dict.fromkeys(
                ["ASAN_OPTIONS", "TSAN_OPTIONS"], f"{SANITIZER_OPTIONS}:log_path={self.path}/sanitizer"
            ),
            # Beside ASan, GCC's UBSan cannot write to a file. ASan then reports the abort there.
            "UBSAN_OPTIONS": "abort_on_error=1",
            "OMPI_ALLOW_RUN_AS_ROOT": "1",
            "OMPI_ALLOW_RUN_AS_ROOT_CONFIRM": "1",
        }
        self.started = []
        self.use_gpus(1)

    def write(self, name, content):
        path = self.path / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return str(path)

    def use_node(self, node):
        xml = make_node.to_xml(make_node.NODES[node] if isinstance(node, str) else node)
        self.env["GPUSEAT_TOPOLOGY"] = self.write("node.xml", xml)

    def use_gpus(self, count, **more):
        """This machine's CPUs, each as a core, with H100s that are near them all."""
        self.use_node(
            make_node.Node(1, 1, CPUS[-1] + 1, 1, make_node.on(make_node.H100, [0] * count), **more)
        )

    def use_driver(self, count):
        """As many H100s, which the stand-in NVML knows too."""
        self.use_gpus(count)
        self.env |= cards(count)

    def set_load(self, *gpus):
        """What the stand-in NVML reports from now on: a line of its state for each GPU."""
        lines = (f"{make_node.gpu_uuid(i)} {state}\n" for i, state in enumerate(gpus))
        os.replace(self.write("load.new", "".join(lines)), self.path / "load")

    def start_sleeper(self, name="app", cpus=None, env=None):
        """A process with this name, to stand on a GPU."""
        program = os.fsencode(self.path) + b"/" + os.fsencode(name)
        if not os.path.lexists(program):
            os.symlink(b"/bin/sleep", program)
        bind = None if cpus is None else lambda: os.sched_setaffinity(0, cpus)
        return self.start([os.fsdecode(program), "600"], env, preexec_fn=bind)

    def use_two_sockets(self):
        """CPU 0 and GPU 0 on one socket, CPU 1 and GPU 1 on the other."""
        self.use_node(make_node.Node(2, 1, 1, 1, make_node.on(make_node.H100, [0, 1])))
        self.env |= cards(2)

    def without_mps(self):
        self.env["PATH"] = str(BUILD / "bin")

    def start(self, command, env=None, **options):
        streams = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
        words = [str(word) for word in command]
        process = subprocess.Popen(
            words, env=self.env | (env or {}), cwd=self.path, text=True, **streams | options
        )
        self.started.append(process)
        return process

    def call(self, command, env=None, text=None, timeout=300, **options):
        process = self.start(command, env, **options | ({} if text is None else {"stdin": subprocess.PIPE}))
        stdout, stderr = process.communicate(text, timeout)
        return subprocess.CompletedProcess(command, process.returncode, stdout, stderr)

    def gpuseat(self, *arguments, **options):
        return self.call([GPUSEAT, *arguments], **options)

    def succeed(self, *arguments, **options):
        result = self.gpuseat(*arguments, **options)
        assert result.returncode == 0, result.stderr
        return result.stdout

    def commands(self):
        return re.findall(r"^  (\w[\w-]*(?: \w+)?)  ", self.succeed("--help"), re.MULTILINE)

    def options(self, command):
        return re.findall(
            r"^  (?:-\w,)?(--(?!help)[\w-]+)", self.succeed(*command.split(), "--help"), re.MULTILINE
        )

    def plan(self, *arguments, **options):
        return json.loads(self.succeed("plan", "--json", *arguments, **options))

    def start_app(self, *flags, steps=("until=go",), env=None):
        """A rank that has reported and now waits for release()."""
        process = self.start([GPUSEAT, "run", *flags, "--", *APP, *steps], env)
        line = process.stdout.readline()
        assert line, process.communicate(timeout=20)[1]
        return process, json.loads(line)

    def release(self):
        self.write("go", "")

    def events(self, kind):
        journal = self.path / "journal"
        lines = journal.read_text().splitlines() if journal.exists() else []
        return [words for words in map(str.split, lines) if words[0] == kind]

    def terminated(self):
        """The pids of the clients whose work MPS was asked to cancel."""
        return [int(event[2]) for event in self.events("terminate_client")]

    def forget_events(self):
        self.write("journal", "")

    def processes(self):
        """The running processes that began in this sandbox, wherever they went, by pid."""
        mark = f"FAKE_MPS_JOURNAL={self.path}/journal".encode()
        found = {}
        for process in Path("/proc").glob("[0-9]*"):
            with contextlib.suppress(OSError):
                if mark in (process / "environ").read_bytes().split(b"\0"):
                    found[int(process.name)] = (process / "comm").read_text(errors="replace").strip()
        return found

    def pid_of(self, name):
        """Of the process with this name, once there is one."""
        pids = wait_until(lambda: [pid for pid, found in self.processes().items() if found == name])
        assert len(pids) == 1, self.processes()
        return pids[0]

    def leftovers(self):
        files = [path.name for path in self.runtime.glob("mps-*") if path.suffix != ".log"]
        return files + list(self.processes().values())

    def assert_clean(self):
        assert wait_until(lambda: not self.leftovers()), self.leftovers()

    def take_sanitizer_reports(self):
        """From files, since keepers, guards and reapers have no standard error to report on."""
        paths = list(self.path.glob("sanitizer.*"))
        texts = [path.read_text() for path in paths]
        for path in paths:
            path.unlink()
        return texts

    def close(self):
        for pid in self.processes():
            with contextlib.suppress(ProcessLookupError):
                os.kill(pid, signal.SIGKILL)
        for process in self.started:
            with process:
                process.kill()
        reports = self.take_sanitizer_reports()
        shutil.rmtree(self.path, ignore_errors=True)
        assert not reports
