#!/usr/bin/env python3
"""Writes topol.tpr, a box of water for GROMACS, from the files that come with the gmx on PATH."""

import argparse
import subprocess
from pathlib import Path

TOPOLOGY = """#include "oplsaa.ff/forcefield.itp"
#include "oplsaa.ff/spce.itp"
[ system ]
water
[ molecules ]
"""
DYNAMICS = """dt = 0.002
nsteps = -1
nstlog = 10000
coulombtype = pme
tcoupl = v-rescale
tc-grps = system
tau-t = 1
ref-t = 300
ld-seed = 1
gen-vel = yes
gen-seed = 1
"""
CELL_NM = 1.86206  # of GROMACS's 216 molecules


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cells", type=int, default=3, help="each way; 3 makes about 17,000 atoms")
    edge = parser.parse_args().cells * CELL_NM
    Path("topol.top").write_text(TOPOLOGY)
    Path("grompp.mdp").write_text(DYNAMICS)
    for step in (f"solvate -cs spc216.gro -box {edge} -p topol.top -o conf.gro", "grompp -maxwarn 1"):
        subprocess.run(["gmx", "-quiet", "-nobackup", *step.split()], check=True)


if __name__ == "__main__":
    main()
