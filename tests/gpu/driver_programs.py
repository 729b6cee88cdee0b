"""Programs for check_driver.py, by name. Each prints a result, which the library must not change."""

import os
import sys
import time


def train(wrap=lambda model: model, batches=None):
    import torch

    torch.manual_seed(1)
    model = torch.nn.Sequential(torch.nn.Linear(64, 64), torch.nn.Tanh(), torch.nn.Linear(64, 1)).cuda()
    optimiser, forward = torch.optim.SGD(model.parameters(), 0.1), wrap(model)
    for batch in torch.randn(100, 32, 64) if batches is None else batches:
        optimiser.zero_grad()
        loss = (forward(batch.cuda()) - 1).square().mean()
        loss.backward()
        optimiser.step()
    return loss.item()


def eager():
    return train()


def compiled():
    import torch

    return train(torch.compile)


def graphs():
    import torch

    return train(lambda model: torch.cuda.make_graphed_callables(model, (torch.ones(32, 64).cuda(),)))


def workers():
    import torch

    data = torch.arange(3200 * 64.0).reshape(-1, 64).sin()
    return train(batches=torch.utils.data.DataLoader(data, 32, num_workers=2, pin_memory=True))


def profiled():
    import torch

    with torch.profiler.profile() as profile:
        loss = train()
    assert any(event.device_type.name == "CUDA" for event in profile.events())
    return loss


def jax():
    import jax

    assert jax.default_backend() == "gpu"
    step, plate = jax.jit(lambda plate: jax.numpy.tanh(plate @ plate) + 1), jax.numpy.eye(256)
    for _ in range(100):
        plate = step(plate)
    return float(plate.sum())


def cupy():
    import cupy

    cupy.cuda.set_allocator(cupy.cuda.malloc_managed)
    return sum(float((cupy.arange(1000.0) * step).sum()) for step in range(100))


def cooperative():
    import cupy

    source = 'extern "C" __global__ void add(float* all, float more) { all[blockIdx.x] += more; }'
    add, values = cupy.RawKernel(source, "add", enable_cooperative_groups=True), cupy.zeros(32, cupy.float32)
    for step in range(100):
        add((32,), (1,), (values, cupy.float32(step)))
    return float(values.sum())


def numba():
    import numpy

    numpy.row_stack = numpy.vstack  # which Numba needs, and NumPy 2.5 lacks
    from numba import cuda

    @cuda.jit
    def add(values):
        values[cuda.grid(1)] += 1

    values = cuda.to_device(numpy.zeros(256))
    for _ in range(100):
        add[2, 128](values)
    return values.copy_to_host().sum()


def too_much():
    """More than any card has, from which PyTorch's caller recovers."""
    import torch

    try:
        torch.empty(2**40, dtype=torch.uint8, device="cuda")
    except torch.OutOfMemoryError:
        return "recovered"


def late_code():
    """Uses kernels for the first time once the file $FULL is there, and needs no more memory of its own."""
    import torch

    values = torch.rand(2**20, device="cuda", dtype=torch.float64)
    torch.empty(2**30, dtype=torch.uint8, device="cuda")
    [torch.empty(2**19, dtype=torch.uint8, device="cuda") for _ in range(64)]
    print("ready", flush=True)
    while not os.path.exists(os.environ["FULL"]):
        time.sleep(0.01)
    for step in (torch.cumsum, torch.logcumsumexp, torch.softmax, lambda *given: torch.sort(*given)[0]):
        values = step(values, 0)
    return f"sum={torch.special.erfinv(values).lgamma().isnan().sum() + values.sum():.3f}"


def torch_part():
    """In GiB: the card by two calls, what is free, and what it can have before and after giving it back."""
    import torch

    def fill():
        blocks = []
        try:
            while len(blocks) < 12:
                blocks.append(torch.ones(2**30, dtype=torch.uint8, device="cuda"))
        except torch.OutOfMemoryError:
            pass
        return len(blocks)

    first = fill()
    torch.cuda.synchronize()
    torch.cuda.empty_cache()
    free, total = torch.cuda.mem_get_info()
    sizes = [total, torch.cuda.get_device_properties(0).total_memory, free]
    return " ".join(map(str, [*(size >> 30 for size in sizes), first, fill()]))


def jax_part():
    """The GiB that JAX takes for itself."""
    import jax

    jax.numpy.ones(8).block_until_ready()
    return round(jax.devices("gpu")[0].memory_stats()["bytes_limit"] / 2**30)


if __name__ == "__main__":
    print(globals()[sys.argv[1]]())
