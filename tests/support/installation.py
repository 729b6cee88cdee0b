"""What any installation must be able to do, from outside the checkout."""

import json
import os
import shutil

import make_node
from sandbox import APP, CUDA_APP, FAKES, OPEN_MPI, reports

C_PROGRAM = """#include <gpuseat/gpuseat.h>
#include <stdio.h>
int main(void) {
  gpuseat_plan *plan;
  const char *gpus;
  if (gpuseat_plan_create(2, NULL, &plan) || gpuseat_plan_get(plan, 1, "gpus", &gpus)) return 1;
  return printf("gpuseat %s\\n%s\\n", gpuseat_version(), gpus) < 0;
}
"""


def succeed(box, *command, env=None):
    result = box.call(command, env, timeout=1800)
    assert result.returncode == 0, result.stdout[-3000:] + result.stderr[-3000:]
    return result.stdout


def check_main_job(box, prefix):
    box.use_driver(2)
    box.env["PATH"] = f"{prefix}/bin:{FAKES}:/usr/bin:/bin"
    ranks = reports(succeed(box, *OPEN_MPI, "-n", 4, "gpuseat", "run", "--", *APP, "sleep=0.3"))
    assert [(rank["env"]["CUDA_VISIBLE_DEVICES"], rank["state"]) for rank in ranks] == [
        (str(gpu), "ACTIVE") for gpu in (0, 0, 1, 1)
    ]
    box.assert_clean()
    check_batch(box, prefix)


def check_batch(box, prefix):
    """Its tasks must run on this installation's driver library."""
    box.use_driver(1)
    task = [
        "sh",
        "-c",
        f'{CUDA_APP} launch="$1" && realpath "${{LD_LIBRARY_PATH%%:*}}/libcuda.so.1"',
        "sh",
        "{n}",
    ]
    said = succeed(box, prefix / "bin/gpuseat", "batch", "--json", "--grid=n=1..3", "--", *task)
    loaded = [(box.path / task["log"]).read_text().split()[-1] for task in json.loads(said)["tasks"]]
    assert loaded == [str(prefix / "libexec/gpuseat/libgpuseat-driver.so")] * 3
    box.assert_clean()


def check_linking(box, prefix):
    box.use_driver(2)
    box.write("use.c", C_PROGRAM)
    compile_it = "cc use.c -o use $(pkg-config --cflags --libs gpuseat)"
    succeed(box, "sh", "-c", compile_it, env={"PKG_CONFIG_PATH": f"{prefix}/lib/pkgconfig"})
    assert succeed(box, "./use") == succeed(box, f"{prefix}/bin/gpuseat", "--version") + "1\n"

    shutil.copytree(prefix / "share/doc/gpuseat/examples/library", box.path / "project")
    tools = {"PATH": os.environ["PATH"]}
    succeed(box, "cmake", "-S", "project", "-B", "made", f"-DCMAKE_PREFIX_PATH={prefix}", env=tools)
    succeed(box, "cmake", "--build", "made", "--target", "seat_threads", env=tools)
    assert f"uuid={make_node.gpu_uuid(1)}" in succeed(box, "made/seat_threads")


def check_python(box, python, env=None):
    box.use_driver(2)
    box.write(
        "pool.py",
        "import os, gpuseat\n"
        "if __name__ == '__main__':\n"
        "    with gpuseat.Executor(gpus=1, mps=True) as pool:\n"
        "        print(*set(pool.map(os.getenv, ['CUDA_VISIBLE_DEVICES'] * 3)))\n",
    )
    assert succeed(box, python, "-B", "pool.py", env=env) == "1\n"
    box.assert_clean()
