"""Heat spreading over a plate, in JAX. Under Open MPI its ranks join as JAX's guide has it."""

import os
import sys

import jax
from pace import report

if "OMPI_COMM_WORLD_SIZE" in os.environ:
    # By itself, JAX knows only Open MPI 4.
    jax.distributed.initialize(
        f"127.0.0.1:{sys.argv[1]}",
        coordinator_bind_address=f"127.0.0.1:{sys.argv[1]}",
        cluster_detection_method="ompi",
        shutdown_timeout_seconds=5,
    )


def sweep(_: int, plate: jax.Array) -> jax.Array:
    around = plate[:-2, 1:-1] + plate[2:, 1:-1] + plate[1:-1, :-2] + plate[1:-1, 2:]
    return plate.at[1:-1, 1:-1].set(around / 4)


# JAX would go on without a GPU, and only warn.
with jax.default_device(jax.local_devices(backend="gpu")[0]):
    start = jax.numpy.zeros((2048, 2048)).at[0].set(1)
    sweeps = jax.jit(lambda plate: jax.lax.fori_loop(0, 50, sweep, plate).sum())
    report(lambda: float(sweeps(start)))
