"""The Python module, from the build directory."""

import json
import os
import re
import signal
import subprocess
import textwrap

import make_node
import pytest
from reservations import attempt, queue, request
from sandbox import BUILD, MPICH, ROOT, cards, needs_two_cpus, read_until, unless_sanitized, wait_until

pytestmark = [unless_sanitized, needs_two_cpus]
PYTHON = ["/usr/bin/python3", "-uB", "-Werror::ResourceWarning"]
PREAMBLE = """import ctypes, dataclasses, json, os, socket, sys, time, warnings
import gpuseat
AT_IMPORT = os.environ.get("GPUSEAT_SEAT_INDEX"), sorted(os.sched_getaffinity(0))
def show(*values): os.write(1, json.dumps(values).encode() + b"\\n")
def start_cuda(): ctypes.CDLL("libcuda.so.1").cuInit(0)
def where(): return os.environ.get("CUDA_VISIBLE_DEVICES"), sorted(os.sched_getaffinity(0))
def refusal(call, *arguments, **options):
    try: call(*arguments, **options)
    except gpuseat.Error as error: return type(error).__name__ + ": " + str(error)
def as_client():
    client = socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET)
    state = None
    if client.connect_ex(os.environ.get("CUDA_MPS_PIPE_DIRECTORY", "none") + "/control") == 0:
        client.send(b"client %d" % os.getpid())
        state = client.recv(100).decode().split()[1]
    client.detach()
    return state
def meet(count):
    open(f"met-{os.getpid()}", "w").close()
    while sum(name.startswith("met-") for name in os.listdir()) < count: time.sleep(0.01)
    return [as_client(), *where(), AT_IMPORT]
def launch_until_all_are_fast(count, rate):
    driver = ctypes.CDLL("libcuda.so.1")
    driver.cuInit(0)
    driver.cuCtxCreate_v4(ctypes.byref(ctypes.c_void_p()), None, 0, 0)
    meet(count)
    while sum(name.startswith("fast-") for name in os.listdir()) < count:
        began = time.time()
        for _ in range(rate): assert driver.cuLaunchKernel(*[None] * 11) == 0
        if time.time() - began < 1: open(f"fast-{os.getpid()}", "w").close()
    return True
def stay(count):
    meet(count)
    show(os.getpid())
    time.sleep(600)
"""


@pytest.fixture(autouse=True)
def two_gpus(box):
    box.use_two_sockets()
    box.env["PYTHONPATH"] = str(BUILD / "python")


def command(box, body, as_file=True):
    text = PREAMBLE + 'if __name__ == "__main__":\n' + textwrap.indent(textwrap.dedent(body), " ")
    return [*PYTHON, box.write("main.py", text)] if as_file else [*PYTHON, "-c", text]


def run(box, body, as_file=True, launcher=()):
    """What the script showed."""
    result = box.call([*launcher, *command(box, body, as_file)])
    assert (result.returncode, result.stderr) == (0, "")
    return [json.loads(line) for line in result.stdout.splitlines()]


def start(box, body):
    return box.start(command(box, body), stdin=subprocess.PIPE)


def heard(process):
    line = process.stdout.readline()
    assert line, process.communicate()[1]
    return json.loads(line)


def go_on(process):
    print(file=process.stdin, flush=True)


def test_a_plan_is_the_commands(box):
    topology = box.write(
        "a node.xml", make_node.to_xml(make_node.Node(2, 1, 4, 1, make_node.on(make_node.H100, [0, 1])))
    )
    ((plan, version),) = run(
        box, 'show(dataclasses.asdict(gpuseat.plan(4, topology="a node.xml", gpus=[1])), gpuseat.__version__)'
    )
    wanted = box.plan("-n4", "--topology", topology, "--gpus=1")
    assert box.succeed("--version") == f"gpuseat {version}\n"
    assert [(seat["gpus"], seat["env"]) for seat in plan["seats"]] == [
        (seat["gpus"], seat["env"]) for seat in wanted["seats"]
    ]
    assert (plan["seats"][0]["cpus"], plan["seats"][0]["mps"]) == ([4, 0], True)
    assert plan["reasons"] == wanted["reasons"]


def test_a_process_seats_itself_once(box):
    ((mask, cpus), (state, text, rank), (again,)) = run(
        box,
        """
        seat = gpuseat.seat(1, 2, mps=True, env={"SAID": "a b;$c {gpu}"})
        show(*where())
        show(as_client(), os.environ["SAID"], seat.local_rank)
        show(refusal(gpuseat.seat))
        """,
    )
    assert (mask, cpus, state, text, rank) == ("1", [1], "ACTIVE", "a b;$c 1", 1)
    assert "seated already" in again
    box.assert_clean()


def test_ranks_find_their_own_seats(box):
    assert sorted(run(box, "gpuseat.seat(); show(*where())", launcher=[*MPICH, "-n", 2])) == [
        ["0", [0]],
        ["1", [1]],
    ]


def test_a_call_after_cuda_has_started_says_so(box):
    body = (
        "start_cuda(); show(*map(refusal, [gpuseat.seat, gpuseat.reserve, gpuseat.Executor, gpuseat.plan]))"
    )
    ((*refused, planned),) = run(box, body, as_file=False)
    assert all(
        text.startswith("CudaStartedError: CUDA has started") and "restart" in text for text in refused
    )
    assert planned is None
    assert run(box, "start_cuda(); show(*gpuseat.Executor(1).map(abs, [-3]))") == [[3]]


def test_bad_options_and_warnings_are_pythons(box):
    refusals = {
        "gpuseat.seat, colour=1": "'--colour' is not an option",
        "gpuseat.seat, 2, 2": "local",
        "gpuseat.reserve, 3": "more than the 2",
        "gpuseat.reserve, [0, 1]": "among=",
        "gpuseat.reserve, gpu_mem=10": "a number and a unit",
        "gpuseat.Executor, time_limit=5": "without a reservation",
        "gpuseat.Executor, 2, 'thread'": "use 'spawn' or 'fork'",
    }
    (said,) = run(box, f"show({', '.join(f'refusal({call})' for call in refusals)})")
    for text, words in zip(said, refusals.values(), strict=True):
        assert words in text
    box.without_mps()
    result = box.call(command(box, "gpuseat.Executor(2, gpus=0).shutdown()"))
    assert "main.py" in result.stderr and "SeatWarning" in result.stderr and "MPS" in result.stderr
    box.assert_clean()


def test_a_reservation_lasts_for_its_block(box):
    request(box, 1, "--gpus=0")
    python = start(
        box,
        """
        import subprocess
        before = dict(os.environ), where()
        with gpuseat.reserve(gpus=1) as held:
            helper = subprocess.Popen(["sleep", "600"])
            show(held.id, *where(), refusal(gpuseat.reserve))
            input()
        show(before == (dict(os.environ), where()))
        input()
        """,
    )
    name, mask, cpus, again = heard(python)
    assert (mask, cpus) == ("1", [1])
    assert name in again
    assert "main.py" in next(one for one in queue(box)["holders"] if one["id"] == name)["command"]
    assert attempt(box, 1).returncode == 125
    go_on(python)
    assert heard(python) == [True]
    assert len(queue(box)["holders"]) == 1
    assert attempt(box, 1).stdout == "1\n"


def test_a_part_is_under_mps_with_its_memory_and_cuda_outlasts_it(box):
    (state, limit), (warned,) = run(
        box,
        """
        with warnings.catch_warnings(record=True) as caught, gpuseat.reserve(gpu_mem="10G", among=[1]):
            show(as_client(), os.environ["CUDA_MPS_PINNED_DEVICE_MEM_LIMIT"])
            start_cuda()
        show(str(caught[-1].message))
        """,
    )
    assert (state, limit) == ("ACTIVE", "0=10G")
    assert "restart the notebook's kernel" in warned
    box.assert_clean()


@pytest.mark.parametrize("ending", [signal.SIGINT, signal.SIGKILL])
def test_a_wait_can_be_given_up(box, ending):
    request(box, 2)
    python = start(
        box,
        """
        show(refusal(gpuseat.reserve, wait=0), refusal(gpuseat.reserve, wait=0.05))
        try: gpuseat.reserve()
        except KeyboardInterrupt: input()
        """,
    )
    assert all("not free" in text for text in heard(python))
    read_until(python.stderr, "waits for 1 GPU")
    python.send_signal(ending)
    assert wait_until(lambda: not queue(box)["waiters"])


@pytest.mark.parametrize("how", ["cancel", "limit", "kill"])
def test_a_reservation_and_its_process_end_together(box, how):
    python = start(
        box, f"show(gpuseat.reserve(time_limit={2 if how == 'limit' else 600}).id); time.sleep(600)"
    )
    (name,) = heard(python)
    if how == "cancel":
        box.succeed("queue", "cancel", name)
    if how == "kill":
        python.kill()
    assert python.wait(60) == -(signal.SIGKILL if how == "kill" else signal.SIGTERM)
    box.assert_clean()


@pytest.mark.parametrize("as_file", [True, False], ids=["script", "notebook"])
def test_workers_are_seated_under_mps(box, as_file):
    workers, (unchanged,) = run(
        box,
        """
        warnings.simplefilter("ignore", gpuseat.SeatWarning)
        before = dict(os.environ), where()
        with gpuseat.Executor(4) as pool:
            show(*pool.map(meet, [4] * 4))
        show(before == (dict(os.environ), where()))
        """,
        as_file,
    )
    assert sorted(worker[:3] for worker in workers) == [["ACTIVE", str(gpu), [gpu]] for gpu in (0, 0, 1, 1)]
    if as_file:
        assert sorted(worker[3] for worker in workers) == [[str(seat), [seat // 2]] for seat in range(4)]
    box.assert_clean()


def test_few_tasks_go_to_different_gpus_and_new_workers_take_old_seats(box):
    first, recycled, (usual,) = run(
        box,
        """
        warnings.simplefilter("ignore", gpuseat.SeatWarning)
        with gpuseat.Executor(4) as pool:
            show(*pool.map(meet, [2] * 2))
        with gpuseat.Executor(1, max_tasks_per_child=1, gpus=1) as pool:
            show(*[pool.submit(where).result()[0] for _ in range(2)])
        show(len(gpuseat.Executor().seats))
        """,
    )
    assert sorted(worker[2] for worker in first) == [[0], [1]]
    assert (recycled, usual) == (["1", "1"], 2)
    box.assert_clean()


@pytest.mark.parametrize("wait", [True, False])
def test_a_pool_gives_its_reservation_back_after_its_last_task(box, wait):
    python = start(
        box,
        f"""
        pool = gpuseat.Executor(reserve=2)
        future = pool.submit(meet, 2)
        show()
        pool.shutdown({wait})
        show(future.result()[1])
        input()
        """,
    )
    heard(python)
    assert wait_until(lambda: list(box.path.glob("met-*")))
    assert attempt(box, 1).returncode == 125
    box.write("met-test", "")
    assert heard(python) == ["0"]
    assert wait_until(lambda: not queue(box)["holders"], 0 if wait else 60)


@pytest.mark.parametrize("victim", ["parent", "worker"])
def test_when_one_is_killed_the_workers_are_stopped_through_mps(box, victim):
    python = start(box, "list(gpuseat.Executor(2, gpus=0).map(stay, [2, 2]))")
    (first,), (second,) = heard(python), heard(python)
    os.kill(python.pid if victim == "parent" else first, signal.SIGKILL)
    assert victim == "parent" or "BrokenProcessPool" in python.communicate(timeout=60)[1]
    box.assert_clean()
    assert second in box.terminated()


def test_a_second_thread_is_refused_while_the_first_waits_or_holds(box):
    holder = request(box, 2)
    python = start(
        box,
        """
        from concurrent.futures import ThreadPoolExecutor
        before = dict(os.environ), where()
        with ThreadPoolExecutor() as threads:
            first = threads.submit(gpuseat.reserve)
            input()
            show(refusal(gpuseat.reserve), refusal(gpuseat.seat))
            with first.result():
                show(threads.submit(refusal, gpuseat.reserve).result())
        show((dict(os.environ), where()) == before)
        """,
    )
    assert wait_until(lambda: queue(box)["waiters"])
    go_on(python)
    assert ["another thread is in gpuseat.reserve()" in text for text in heard(python)] == [True, True]
    holder.kill()
    assert "holds reservation" in heard(python)[0]
    assert heard(python) == [True]


@pytest.mark.parametrize("method", ["spawn", "fork"])
@pytest.mark.parametrize("call", ["pool.submit(", "ProcessPoolExecutor.submit(pool, "], ids=["seen", "raced"])
def test_an_executor_ends_with_its_reservation(box, method, call):
    python = start(
        box,
        f"""
        from concurrent.futures import BrokenExecutor, ProcessPoolExecutor
        with gpuseat.Executor(1, "{method}", reserve=1) as pool:
            show()
            input()
            try: show({call}os.getpid).result())
            except BrokenExecutor: show("broken")
        """,
    )
    heard(python)
    box.succeed("queue", "cancel", queue(box)["holders"][0]["id"])
    go_on(python)
    assert heard(python) == ["broken"]
    assert python.wait(60) == 0


def test_the_values_of_env_are_in_no_arguments(box):
    python = start(
        box,
        """
        with gpuseat.reserve(env={"KEY": "open,sesame", "CARD": "{gpu}"}):
            show(os.environ["KEY"], os.environ["CARD"], os.environ.get("GPUSEAT_ENV"))
            input()
        """,
    )
    assert heard(python) == ["open,sesame", "0", None]
    assert "KEY" not in box.call(["ps", "-ww", "-o", "args", *box.processes()]).stdout


def test_a_script_without_a_main_guard_is_told_so(box):
    box.write("bare.py", "import gpuseat\nprint(list(gpuseat.Executor(1, reserve=2).map(abs, [1])))")
    assert "put the script's work under" in box.call([*PYTHON, "bare.py"]).stderr
    box.assert_clean()


@pytest.mark.parametrize(
    "example",
    re.findall(r"^```python\n(.*?)^```", (ROOT / "docs/python.md").read_text(), re.M | re.S),
    ids=lambda text: str(len(text)),
)
def test_the_manuals_examples(box, example):
    (box.path / "examples").symlink_to(ROOT / "examples")
    result = box.call([*PYTHON, box.write("example.py", example)])
    assert result.returncode == 0, result.stderr
    assert result.stdout.strip() or "print" not in example
    box.assert_clean()


@pytest.mark.parametrize("as_file", [True, False], ids=["spawned", "forked"])
def test_workers_take_turns_where_fewer_at_once_get_more_done(box, as_file):
    box.use_node(make_node.Node(1, 1, 2, 1, make_node.on(make_node.H100, [0])))
    (box.path / "cards").mkdir()
    # Side by side each makes 20 launches a second, and by turns 150.
    box.env |= cards(1) | {"FAKE_CUDA_CARDS": str(box.path / "cards"), "FAKE_CUDA_CURVE": "1:300,2:40"}
    body = "with gpuseat.Executor(2) as pool: show(*pool.map(launch_until_all_are_fast, [2, 2], [60, 60]))"
    assert run(box, body, as_file) == [[True, True]]


def test_a_fork_servers_context_gives_seated_workers(box):
    body = """
        import multiprocessing
        with gpuseat.Executor(2, multiprocessing.get_context("forkserver")) as pool:
            show(sorted(seen[-1][0] for seen in pool.map(meet, [2, 2])))
    """
    assert run(box, body) == [[["0", "1"]]]
