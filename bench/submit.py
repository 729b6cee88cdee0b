#!/usr/bin/env python3
"""How soon `gpuseat submit` returns, beside task-spooler's `tsp`, each behind a job that runs."""

import os
import statistics
import subprocess
import time

from common import DESCRIBED_NODE, GPUSEAT, output, own_runtime, spread

SUBMITTERS = {"tsp": ["tsp"], "gpuseat submit": [GPUSEAT, "submit", "--gpus=0", *DESCRIBED_NODE, "--"]}


def main() -> None:
    times: dict[str, list[float]] = {name: [] for name in SUBMITTERS}
    with own_runtime() as runtime:
        place = runtime["GPUSEAT_RUNTIME_DIR"]
        env = {**os.environ, **runtime, "XDG_STATE_HOME": place, "TMPDIR": place, "TS_SOCKET": f"{place}/tsp"}
        first = ["sh", "-c", f"until [ -e {place}/go ]; do sleep 1; done"]
        try:
            for turn in range(201):
                for name, command in SUBMITTERS.items():
                    began = time.monotonic()
                    subprocess.run(
                        [*command, *(["true"] if turn else first)],
                        env=env,
                        stdout=subprocess.DEVNULL,
                        check=True,
                    )
                    times[name].append(1000 * (time.monotonic() - began))
                    time.sleep(0.02)
        finally:
            output(["touch", f"{place}/go"])
            output([GPUSEAT, "queue", "wait"], env)
            output(["tsp", "-w"], env)
            output(["tsp", "-K"], env)
    for name, values in times.items():
        ratio = statistics.median(values) / statistics.median(times["tsp"])
        print(f"{name:15} {spread(values[1:], 2)} ms  {ratio:.2f} x")


if __name__ == "__main__":
    main()
