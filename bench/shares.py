#!/usr/bin/env python3
"""On a real GPU: wrong elements of half-precision products at the shares that gpuseat accepts or refuses."""

import subprocess

from common import BUILD, GPUSEAT, gpu_name, output, own_runtime


def main() -> int:
    accepted = [
        s
        for s in range(1, 101)
        if subprocess.run([GPUSEAT, "plan", f"--share={s}"], capture_output=True).returncode == 0
    ]
    print(gpu_name())
    wrong = 0
    with own_runtime() as env:
        output([GPUSEAT, "mps", "start"], env)
        try:
            for share in accepted + [share for share in (20, 33, 66) if share not in accepted]:
                flags = [] if share in accepted else ["--share-unchecked"]
                line = output(
                    [GPUSEAT, "run", f"--share={share}", *flags, "--", BUILD / "tests/gpu/half_products"], env
                )
                print(f"{share:3} {'refused ' if flags else 'accepted'} {line}", end="")
                wrong += not flags and not line.endswith(" wrong=0\n")
        finally:
            output([GPUSEAT, "mps", "stop"], env)
    print(f"{wrong} of {len(accepted)} accepted shares gave a wrong element")
    return int(wrong > 0)


if __name__ == "__main__":
    raise SystemExit(main())
