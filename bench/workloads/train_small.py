"""A PyTorch training so small that its launches set its pace."""

import torch
from pace import report

torch.manual_seed(1)
model = torch.nn.Sequential(
    *(layer for _ in range(4) for layer in (torch.nn.Linear(64, 64), torch.nn.Tanh()))
).cuda()
optimiser = torch.optim.SGD(model.parameters(), 0.01)
samples = torch.randn(32, 64).cuda()


def step() -> float:
    optimiser.zero_grad()
    loss = torch.nn.functional.mse_loss(model(samples), samples)
    loss.backward()
    optimiser.step()
    return float(loss.item())


report(step)
