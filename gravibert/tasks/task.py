"""What all tasks share: the optimiser step, validation loss and the checkpoint's stamp."""

import math
from abc import ABC, abstractmethod
from dataclasses import replace
from typing import Any

import torch
from lightning import LightningModule
from torch import Tensor, nn
from torchmetrics import MeanMetric

from gravibert.data.corpus import Batch, Part
from gravibert.nn.backbone import Backbone
from gravibert.nn.hardware import autocast, choose_device, describe, signals_per_pass
from gravibert.nn.heads.latents import latent_loss
from gravibert.settings import Train, essential
from gravibert.storage.files import stamp
from gravibert.tasks.optim import make_optimizer, resolved

EXAMPLES = 4000  # training signals that a front end is fitted to


class Task(LightningModule, ABC):
    """A subclass sets `network`, which has a `backbone`, and defines `loss`."""

    network: nn.Module

    def __init__(self, settings: Train, record: dict[str, Any] | None = None) -> None:
        """`record` is what checkpoints say of their making: by default, the settings."""
        super().__init__()
        self.settings, self.record = settings, record or essential(settings)
        self.optim = resolved(settings.optim, choose_device(settings.trainer.accelerator))
        self.automatic_optimization = False  # a step may take several passes, and stays one step
        self.val_loss = MeanMetric(nan_strategy=torch.nan)  # "disable" would also drop the weights

    @property
    def backbone(self) -> Backbone:
        assert isinstance(self.network.backbone, Backbone)
        return self.network.backbone

    @abstractmethod
    def loss(self, batch: Batch) -> Tensor: ...

    def adapt(self, training: Part, from_scratch: bool) -> None:
        """Fit the preprocessing to the training part."""
        self.backbone.extractor.set_whitening(training.whitening)
        if from_scratch:
            self.backbone.extractor.fit(*training.examples(EXAMPLES))

    def setup(self, stage: str) -> None:
        if self.settings.trainer.compile:
            self.network.compile()  # in place, so that checkpoints keep their keys

    def passes(self, batch: Batch) -> list[Batch]:
        """The batch in even parts that fit in memory."""
        return batch.split(math.ceil(len(batch.strain) / self._pass_size()))

    def _pass_size(self) -> int:
        return signals_per_pass(self.settings.trainer, self.backbone.extractor.tokens, training=True)

    def autocast(self) -> torch.autocast:
        return autocast(self.device, self.settings.trainer.precision)

    def training_step(self, batch: Batch, index: int) -> Tensor:
        torch.manual_seed(batch.seed)  # dropout, too, follows from the seed and the step
        optimizer: Any = self.optimizers()
        optimizer.zero_grad()
        total = torch.zeros((), device=self.device)
        for part in (parts := self.passes(batch)):
            with optimizer.toggle_model(sync_grad=part is parts[-1]):  # devices may need unequal passes
                with self.autocast():
                    loss = self.loss(part) * (len(part.strain) / len(batch.strain))
                self.manual_backward(loss)
            total += loss.detach()
        nn.utils.clip_grad_norm_(self.parameters(), self.settings.optim.clip, foreach=True)
        optimizer.step()
        self.log_dict({"train/loss": total, "train/lr": optimizer.param_groups[0]["lr"]})
        return total

    def on_validation_start(self) -> None:
        if self.trainer.world_size > 1:  # all validate the BatchNorm statistics that are saved
            for module in self.modules():
                for statistic in module.buffers() if isinstance(module, nn.BatchNorm2d) else ():
                    torch.distributed.broadcast(statistic, src=0)

    def validation_step(self, batch: Batch, index: int) -> None:
        for part in self.passes(batch):
            with self.autocast():
                self.val_loss.update(self.loss(part), len(part.strain))

    def on_validation_epoch_end(self) -> None:
        self.log("val/loss", self.val_loss.compute(), sync_dist=True)
        self.val_loss.reset()

    def configure_optimizers(self) -> torch.optim.Optimizer:
        return make_optimizer(self.network, self.optim)

    def on_save_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        trained_with = {
            "hardware": describe(self.device, self.settings.trainer.precision),
            "devices": self.trainer.world_size,
            "micro_batch": min(self._pass_size(), self.optim.batch_size),
            "optimizer": self.optim.name,
        }
        checkpoint.update(stamp("checkpoint"), settings=self.record, trained_with=trained_with)

    def on_load_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        self.optim = replace(self.optim, name=checkpoint["trained_with"]["optimizer"])  # on any hardware


class LatentTask(Task):
    """Pretraining: the network predicts vectors that it, or the data set, also supplies."""

    @abstractmethod
    def latents(self, batch: Batch) -> tuple[Tensor, Tensor]:
        """The predicted vectors and their targets."""

    def loss(self, batch: Batch) -> Tensor:
        return latent_loss(*self.latents(batch))
