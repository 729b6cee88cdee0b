"""The library between a program and the driver, and the page that it shares with the engine."""

import os
import platform
import signal
import subprocess
from pathlib import Path

import pytest
from pages import PIPES, Task
from sandbox import BUILD, CUDA_APP, FAKES, GPUSEAT, ROOT, stop, unless_sanitized, wait_until

CONSOLE = BUILD / "tests/page-console"
LIBRARY = "libexec/gpuseat/libgpuseat-driver.so"
LINKED = FAKES / "linked-cuda-app"


@pytest.fixture(autouse=True)
def one_card(box):
    box.use_driver(1)
    box.env["FAKE_CUDA_CARDS"] = str(box.path)


def start(box, *command, env=None):
    return Task(box.start([CONSOLE, *command], env, **PIPES))


def run(box, *command, env=None):
    status, said, page = start(box, *command, env=env).finish()
    assert status == 0, said
    return said.split(), page


def neighbour(box, *steps):
    process = box.start([CUDA_APP, *steps, "say=ready", "until=never"])
    assert process.stdout.readline() == "ready\n"
    return process


def under_order(box, order, *steps):
    task = start(box, "sh", "-c", 'until [ -e go ]; do sleep 0.01; done; exec "$@"', "-", CUDA_APP, *steps)
    task.order(order)
    box.release()
    return task


def with_company(box, *steps):
    return under_order(box, "company", *steps)


@pytest.mark.parametrize(
    "program", [[CUDA_APP], [CUDA_APP, "by=libcuda.so.1"], [CUDA_APP, "by=libcuda.so"], [LINKED, "by=link"]]
)
def test_launches_are_counted_however_the_driver_is_found(box, program):
    _, page = run(box, *program, "launch=5", "graph=3", "host=2")
    assert [page[key] for key in ("processes", "contexts", "kernels", "graphs")] == [1, 1, 5, 3]
    assert page["launched"] and page["held"] == 0


def test_a_later_drivers_functions_get_all_their_arguments(box):
    said, page = run(box, CUDA_APP, "novel=4", "future=1024", "info")
    assert (page["kernels"], said[0]) == (4, "15360")


def test_what_an_earlier_driver_lacks_stays_missing(box):
    said, _ = run(
        box, CUDA_APP, "has=cuCtxCreate_v3", "has=cuLaunchKernelEx", "has=cuCtxGetFlags", "has=cuInit"
    )
    assert said == ["no", "no", "yes", "yes"]


def test_threads_forks_and_later_programs_count_together(box):
    _, page = run(box, "sh", "-c", f"{CUDA_APP} threads=8 fork alloc=1 launch=1 && exec {CUDA_APP} launch=2")
    assert (page["processes"], page["kernels"]) == (2, 8003)


@unless_sanitized
def test_a_tool_that_replaces_dlsym_is_not_asked_for_the_drivers_functions(box):
    source = """
        #include <dlfcn.h>
        #include <string.h>
        static int (*next)(void*);
        static int hook(void* kernel) { return next(kernel); }
        void* dlsym(void* library, const char* name) {
          void* (*real)(void*, const char*) = dlvsym(RTLD_NEXT, "dlsym", "GLIBC_2.34");
          if (strcmp(name, "cuLaunchKernel") != 0) return real(library, name);
          next = real(library, name);
          return hook;
        }"""
    subprocess.run(
        ["cc", "-D_GNU_SOURCE", "-shared", "-fPIC", box.write("tool.c", source)], cwd=box.path, check=True
    )
    assert run(box, "env", "LD_PRELOAD=./a.out", CUDA_APP, "by=libcuda.so.1", "launch=3")[1]["kernels"] == 3


@pytest.mark.parametrize("change", [f"LD_LIBRARY_PATH={FAKES}", "GPUSEAT_SEAT_PAGE=${GPUSEAT_SEAT_PAGE}1"])
def test_a_program_that_misses_the_library_or_its_page_runs_as_it_would_bare(box, change):
    _, page = run(box, "sh", "-c", f"{change} {CUDA_APP} launch=5")
    assert (page["processes"], page["kernels"], page["launched"]) == (0, 0, False)


def test_without_a_driver_no_library_poses_as_one(box):
    if "libcuda.so" in subprocess.run(["/sbin/ldconfig", "-p"], capture_output=True, text=True).stdout:
        pytest.skip("this machine has a driver")
    assert run(box, "printenv", "LD_LIBRARY_PATH", env={"LD_LIBRARY_PATH": "/none"})[0] == ["/none"]


def test_all_of_a_tasks_processes_are_held_and_let_go(box):
    program = f"{CUDA_APP} until=go say=before launch=1 say=after"
    task = start(box, "sh", "-c", f"{program} & {program}; wait")
    task.order("hold")
    box.release()
    assert [task.line(), task.line()] == ["before"] * 2
    # For longer than one lease.
    assert task.when(lambda page: page["held"] > 1.5)["kernels"] == 0
    held = task.order("go")["held"]
    status, said, page = task.finish()
    assert (status, said.split(), page["kernels"]) == (0, ["after"] * 2, 2)
    assert page["held"] == pytest.approx(held, abs=0.2)


def attached_to(pid):
    return [
        line for line in Path("/proc/sysvipc/shm").read_text().splitlines() if line.split()[4] == str(pid)
    ]


@pytest.mark.parametrize("end", [signal.SIGKILL, signal.SIGSTOP])
def test_an_engine_that_is_gone_holds_nothing_and_leaves_nothing(box, end):
    task = start(box, CUDA_APP, "until=go", "launch=1", "try=99999", "say=done")
    task.when(lambda page: page["contexts"])
    task.order("hold", "company")
    assert [line.split()[2][-3:] for line in attached_to(task.console.pid)] == ["600"]
    box.release()
    task.when(lambda page: page["held"] > 0)
    task.console.send_signal(end)
    assert [task.line(), task.line()] == ["2", "done"]
    task.console.kill()
    assert wait_until(lambda: not attached_to(task.console.pid))


@pytest.mark.parametrize("kind", ["alloc", "async", "map"])
def test_an_allocation_waits_for_the_room_that_company_has_taken(box, kind):
    other = neighbour(box, "alloc=10000")
    task = with_company(box, "alloc=1000", f"{kind}=8000", "say=done")
    lack = {"error": 2, "is_context": False, "mib": 8000, "held_mib": 1528}
    assert task.when(lambda page: page["waiting"])["waiting"] == [lack]
    assert task.order("retry")["waiting"] == [lack]
    other.kill()
    other.wait()
    task.order("retry")
    assert task.line() == "done"
    _, _, page = task.finish()
    assert (page["waiting"], page["failed_allocations"]) == ([], 0)


@pytest.mark.parametrize("next_order", ["go", "line"])
def test_a_task_in_line_opens_the_card_when_it_is_told_to_or_has_waited_long(box, next_order):
    task = under_order(box, "line", "launch=1", "until=end")
    assert task.when(lambda page: page["opening"])["contexts"] == 0
    task.order(next_order)
    page = task.when(lambda page: page["kernels"] == 1)
    assert (page["opening"], page["held"]) == (False, 0)


def test_a_module_waits_for_room_too(box):
    other = neighbour(box, "alloc=16000")
    box.env["FAKE_CUDA_CODE"] = "1000"
    task = with_company(box, "module")
    assert task.when(lambda page: page["waiting"])["waiting"][0]["error"] == 2
    other.kill()
    other.wait()
    task.order("retry")
    status, _, page = task.finish()
    assert (status, page["failed_allocations"]) == (0, 0)


def test_a_context_waits_for_a_place_on_the_server(box):
    box.env["FAKE_CUDA_CLIENTS"] = "1"
    other = neighbour(box)
    task = with_company(box, "say=done")
    [lack] = task.when(lambda page: page["waiting"])["waiting"]
    assert (lack["error"], lack["is_context"]) == (808, True)
    other.kill()
    other.wait()
    task.order("alone")
    assert task.line() == "done"


def test_what_the_engine_lets_fail_fails_once_and_the_program_recovers(box):
    task = with_company(box, "try=20000", "try=30000", "try=100")
    for failures, mib in enumerate([20000, 30000]):
        page = task.when(lambda page: page["waiting"])
        assert (page["waiting"][0]["mib"], page["failed_allocations"]) == (mib, failures)
        task.order("fail")
        assert task.line() == "2"
    status, said, page = task.finish()
    assert (status, said, page["last_failure"]["mib"]) == (0, "0\n", 30000)


def test_a_task_alone_fails_at_once_and_the_page_says_why(box):
    status, said, page = start(box, CUDA_APP, "alloc=20000").finish()
    assert (status, page["failed_allocations"], page["last_failure"]["error"]) == (1, 1, 2)
    assert "out of memory" in said


def test_a_call_that_was_killed_as_it_waited_is_soon_forgotten(box):
    task = with_company(box, "alloc=20000")
    task.when(lambda page: page["waiting"])
    stop(box.pid_of("cuda-app"))
    os.kill(box.pid_of("cuda-app"), signal.SIGKILL)
    assert task.when(lambda page: not page["waiting"])["failed_allocations"] == 0


def test_the_stand_in_card_gives_no_more_than_its_curve(box):
    said, _ = run(box, CUDA_APP, "work=0.5", env={"FAKE_CUDA_CURVE": "2:200"})
    assert 1 <= int(said[0].removeprefix("launches=")) <= 51


def loader_path(box, *flags):
    return box.succeed("run", *flags, "--", "printenv", "LD_LIBRARY_PATH").strip()


def test_it_is_loaded_only_for_a_job_and_once_however_seats_nest(box):
    nested = ["--sync=yield", "--", GPUSEAT, "run"]
    for flags in [], ["--sync=yield", "--interpose=off"], [*nested, "--interpose=off"]:
        assert loader_path(box, *flags) == str(FAKES)
    links, rest = loader_path(box, *nested, "--sync=block").split(":")
    assert (rest, Path(links, "libgpuseat-nvidia.so").readlink()) == (str(FAKES), FAKES / "libcuda.so.1")


def test_the_driver_is_the_one_that_the_programs_own_path_leads_to(box):
    (box.path / "compat").mkdir()
    (box.path / "compat/libcuda.so.1").symlink_to(FAKES / "libcuda.so.1")
    links, rest = loader_path(box, "--sync=yield", "--env=LD_LIBRARY_PATH=compat::/x y").split(":", 1)
    assert rest == "compat::/x y"
    assert Path(links, "libgpuseat-nvidia.so").readlink() == box.path / "compat/libcuda.so.1"


def test_ranks_inside_a_task_keep_its_page_and_their_daemon_does_not(box):
    task = start(box, GPUSEAT, "run", "-n2", "--", CUDA_APP, "launch=2", "until=go")
    assert task.when(lambda page: page["kernels"] == 4)["processes"] == 2
    variables = Path(f"/proc/{box.pid_of('gpuseat-keeper')}/environ").read_text()
    assert "SEAT_PAGE" not in variables and "interposer" not in variables
    box.release()
    assert task.finish()[0] == 0


def test_the_library_brings_nothing_into_a_program_but_its_hooks():
    def read(*command):
        return subprocess.run([*command, BUILD / LIBRARY], capture_output=True, text=True, check=True).stdout

    assert [name for name in read("nm", "-Dj", "--defined-only").split() if name[:2] != "cu"] == [
        "InitializeInjection"
    ]
    needed = {line.split()[1] for line in read("objdump", "-p").splitlines() if "NEEDED" in line}
    assert needed - {"libdl.so.2", "libpthread.so.0"} == {"libc.so.6", "libgpuseat-nvidia.so"}


@unless_sanitized
@pytest.mark.skipif(platform.machine() == "aarch64", reason="all the other tests show it")
def test_it_works_on_arm(box):
    def build(*command):
        subprocess.run(command, cwd=box.path, check=True, stdout=subprocess.DEVNULL)

    cross = "aarch64-linux-gnu"
    compilers = [f"-DCMAKE_C_COMPILER={cross}-gcc", f"-DCMAKE_CXX_COMPILER={cross}-g++"]
    build(
        "cmake",
        "-S",
        ROOT / "src/driver",
        "-GNinja",
        "-DCMAKE_UNITY_BUILD=ON",
        "-DGPUSEAT_WERROR=ON",
        *compilers,
    )
    build("ninja")
    (box.path / "arm").mkdir()
    (box.path / "arm/libcuda.so.1").symlink_to(box.path / LIBRARY)
    fakes, compiler = ROOT / "tests/fakes", [f"{cross}-g++", "-std=c++20"]
    shared = ["-shared", "-fPIC", "-Wl,-Bsymbolic,-soname,libcuda.so.1", "-oarm/libgpuseat-nvidia.so"]
    build(*compiler, *shared, fakes / "cuda.cpp", fakes / "cuda_work.cpp")
    build(*compiler, "-oapp", fakes / "cuda_app.cpp")

    steps = ["novel=2", "threads=2", "has=cuCtxCreate_v3", "until=go", "novel=1", "graph=1", "try=99999"]
    task = start(box, "qemu-aarch64", "-L", f"/usr/{cross}", "-E", "LD_LIBRARY_PATH=arm", "./app", *steps)
    assert task.line() == "no"
    task.order("hold", "company")
    box.release()
    assert task.when(lambda page: page["held"] > 0)["kernels"] == 2002
    task.order("go")
    task.when(lambda page: page["waiting"])
    task.order("fail")
    status, said, page = task.finish()
    assert (status, said, page["kernels"], page["graphs"]) == (0, "2\n", 2003, 1)
