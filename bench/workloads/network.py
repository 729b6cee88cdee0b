"""The small network that Lightning and Accelerate train, and its made-up data."""

import torch

torch.manual_seed(1)
WIDTH = 2048
LAYERS = torch.nn.Sequential(
    *(layer for _ in range(4) for layer in (torch.nn.Linear(WIDTH, WIDTH), torch.nn.Tanh()))
)
SAMPLES = torch.randn(4096, WIDTH)


def loss_of(layers: torch.nn.Module, samples: torch.Tensor) -> torch.Tensor:
    return torch.nn.functional.mse_loss(layers(samples), samples.tanh())
