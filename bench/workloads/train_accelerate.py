"""A training loop under Accelerate."""

import torch
from accelerate import Accelerator
from network import LAYERS, SAMPLES, loss_of
from pace import report

accelerator = Accelerator()
if accelerator.device.type != "cuda":
    raise SystemExit("Accelerate found no GPU")
layers, optimizer = accelerator.prepare(LAYERS, torch.optim.SGD(LAYERS.parameters(), lr=10))
samples = SAMPLES.to(accelerator.device)


def steps() -> float:
    for _ in range(10):
        optimizer.zero_grad()
        loss = loss_of(layers, samples)
        accelerator.backward(loss)
        optimizer.step()
    return float(loss.detach())


report(steps)
