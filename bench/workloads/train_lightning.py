"""A training under Lightning's Trainer."""

import pytorch_lightning as lightning
import torch
from network import LAYERS, SAMPLES, loss_of
from pace import report


class Model(lightning.LightningModule):  # type: ignore[misc]
    def __init__(self) -> None:
        super().__init__()
        self.layers = LAYERS

    def training_step(self, samples: torch.Tensor) -> torch.Tensor:
        self.loss = loss_of(self.layers, samples)
        return self.loss

    def configure_optimizers(self) -> torch.optim.Optimizer:
        return torch.optim.SGD(self.parameters(), lr=10)


model, batches = Model(), [SAMPLES.cuda()] * 50


def fit() -> float:
    quiet = {"logger": False, "enable_checkpointing": False, "enable_progress_bar": False}
    lightning.Trainer(accelerator="gpu", devices=1, max_epochs=1, **quiet).fit(model, iter(batches))
    return float(model.loss.detach())


report(fit)
