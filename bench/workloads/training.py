"""PyTorch trainings of several kinds. Each is named as KIND:WIDTH:BATCH, with :half for bfloat16."""

import argparse
import threading
import time
from collections.abc import Callable

import torch
from torch import nn


def network(kind: str, width: int) -> tuple[nn.Module, tuple[int, ...]]:
    """With the shape of one sample."""
    if kind == "convolution":
        blocks = [
            nn.Sequential(nn.Conv2d(width, width, 3, padding=1), nn.BatchNorm2d(width), nn.ReLU())
            for _ in range(6)
        ]
        return nn.Sequential(*blocks), (width, 16, 16)
    if kind == "attention":
        layers = [nn.TransformerEncoderLayer(width, 4, 2 * width, batch_first=True) for _ in range(2)]
        return nn.Sequential(*layers), (32, width)
    return nn.Sequential(*(nn.Sequential(nn.Linear(width, width), nn.GELU()) for _ in range(6))), (width,)


def training(name: str) -> Callable[[], None]:
    kind, width, batch, *half = name.split(":")
    model, shape = network(kind, int(width))
    optimiser = torch.optim.Adam(model.cuda().parameters(), 1e-4)
    samples = torch.randn(int(batch), *shape, device="cuda")

    def step() -> None:
        optimiser.zero_grad()
        with torch.autocast("cuda", torch.bfloat16, enabled=bool(half)):
            loss = nn.functional.mse_loss(model(samples), samples)
        loss.backward()
        optimiser.step()
        loss.item()

    return step


class Heartbeat(threading.Thread):
    """As a data loader or a watchdog would be, which must go on while the launches are held."""

    longest_silence = 0.0

    def run(self) -> None:
        while True:
            before = time.monotonic()
            time.sleep(0.05)
            self.longest_silence = max(self.longest_silence, time.monotonic() - before)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="+", help="one after another")
    parser.add_argument("--steps", type=int, default=10**9)
    parser.add_argument("--seconds", type=float, default=86400)
    parser.add_argument("--grow", type=int, default=0, metavar="GIB", help="for the second half of the steps")
    options = parser.parse_args()
    for name in options.names:
        step = training(name)
        step()
        heartbeat = Heartbeat(daemon=True)
        heartbeat.start()
        began, steps, kept = time.monotonic(), 0, []
        while steps < options.steps and time.monotonic() - began < options.seconds:
            if steps == options.steps // 2:
                kept.append(torch.empty(options.grow << 30, dtype=torch.uint8, device="cuda"))
            step()
            steps += 1
        rate = steps / (time.monotonic() - began)
        print(f"steps_per_second={rate:.1f} silence={heartbeat.longest_silence:.2f}")


if __name__ == "__main__":
    main()
