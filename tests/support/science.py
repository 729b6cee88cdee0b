"""Real programs, in directories such as conda environments, and small inputs for them."""

import os
from pathlib import Path


def prefixes(variable):
    return [Path(prefix) for prefix in os.environ.get(variable, "").split(":") if prefix]


# Each has bin/mpirun, and bin/lmp or a bin/python with DOLFINx.
LAMMPS = prefixes("GPUSEAT_TEST_LAMMPS")
DOLFINX = prefixes("GPUSEAT_TEST_DOLFINX")

MELT = """lattice fcc 0.8442
region box block 0 4 0 4 0 4
create_box 1 box
create_atoms 1 box
mass 1 1.0
velocity all create $T 87287
pair_style lj/cut 2.5
pair_coeff 1 1 1.0 1.0
run 0
print "result $(temp:%.4g) on $(extract_setting(world_size))"
fix 1 all nve
run ${steps}
"""

# Projects a constant onto linear elements, which give it back exactly.
PROJECTION = """import sys, time, ufl
from dolfinx import fem, mesh
from dolfinx.fem.petsc import LinearProblem
from mpi4py import MPI

square = mesh.create_unit_square(MPI.COMM_WORLD, 16, 16)
space = fem.functionspace(square, ("Lagrange", 1))
u, v = ufl.TrialFunction(space), ufl.TestFunction(space)
value = fem.Constant(square, float(sys.argv[1]))
options = {"ksp_type": "cg", "pc_type": "jacobi", "ksp_rtol": 1e-12}
problem = LinearProblem(u * v * ufl.dx, value * v * ufl.dx, petsc_options=options, petsc_options_prefix="p")
began = time.monotonic()
largest = square.comm.allreduce(problem.solve().x.array.max(), MPI.MAX)
if square.comm.rank == 0:
    print(f"result {largest:.4g} on {square.comm.size}\\nsolves a second: {1 / (time.monotonic() - began):f}")
"""
