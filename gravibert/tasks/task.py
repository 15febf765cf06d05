"""What all tasks share: the optimiser step, validation, the test and what a checkpoint says of its making."""

import math
from abc import ABC, abstractmethod
from collections.abc import Iterator
from dataclasses import replace
from typing import Any, ClassVar

import numpy as np
import pandas as pd
import torch
from lightning import LightningModule
from torch import Tensor, nn
from torch.optim import Optimizer
from torch.optim.lr_scheduler import LRScheduler
from torchmetrics import MeanMetric

from gravibert.console import track
from gravibert.data.corpus import TEST_CHUNK, Batch, Part
from gravibert.errors import require
from gravibert.nn.backbone import Backbone
from gravibert.nn.frontends.base import FrontEnd
from gravibert.nn.hardware import autocast, choose_device, describe, signals_per_pass
from gravibert.nn.heads.latents import latent_loss
from gravibert.nn.heads.regressor import Regressor
from gravibert.report.predictions import Predictions, Results
from gravibert.settings import Train, essential
from gravibert.settings.components import construct
from gravibert.storage.files import stamp
from gravibert.tasks.optim import make_optimizer, resolved
from gravibert.trained.checkpoint import Checkpoint

EXAMPLES = 4000
"""The number of training signals that a front end is fitted to."""

_LATENTS = [f"latent_{index}" for index in range(4)]  # the channels that are kept for the report
_LOUDEST = 1e-14  # no strain in physical units exceeds this
_USUAL_TOKENS = 64  # sizes the pass of a network that has no backbone


class Task(LightningModule, ABC):
    """What is trained. A subclass defines `loss`, and usually sets `network` in its `__init__`.

    A checkpoint can serve as `pretrained` if the network has a `Backbone` under the name `backbone`.

    Args:
        settings: The run's. The setting `task_args` gives a subclass any further arguments.

    Attributes:
        network: The module that is trained. If a task sets none, the commands give it a `Regressor`.
        record: What checkpoints say of their making: the settings that can change the result.
        seen: The fingerprints of the labelled rows that it learns from, so that no test takes them.
        needs_clean: Whether batches must carry `clean`, the signals without their noise.
        kind: Which of gravibert's tasks has such a network, and so how a checkpoint can be used.
    """

    network: nn.Module
    needs_clean: ClassVar[bool] = False
    kind: ClassVar[str | None] = None

    def __init__(self, settings: Train) -> None:
        super().__init__()
        self.settings, self.record = settings, essential(settings)
        self.seen = torch.empty(0, dtype=torch.int64)
        self.optim = resolved(settings.optim, choose_device(settings.trainer.accelerator))
        self.automatic_optimization = False  # a step may take several passes, and stays one step
        self.val_loss = MeanMetric(nan_strategy=torch.nan)  # "disable" would also drop the weights

    @abstractmethod
    def loss(self, batch: Batch) -> Tensor:
        """The mean loss of these signals. It is called for training and validation, under autocast."""

    def check(self, batch: Batch) -> None:
        """Refuse data that this task cannot learn from, given one batch of them."""
        samples = self.settings.protocol.samples
        if self.settings.dataset:
            require(
                batch.strain.shape[-1] == samples,
                f"the rows have {batch.strain.shape[-1]} samples, but protocol.samples is {samples}",
            )
            inception = self.settings.model.inception
            require(
                not inception or inception.whiten_below or batch.strain.abs().max() < _LOUDEST,
                "this model reads raw strain, near 1e-22; for other units, choose model=compact",
            )
        require(
            batch.clean is not None or not self.needs_clean,
            "this task needs signals without noise; add an array `clean` to the data set",
        )

    def adapt(self, training: Part, from_scratch: bool) -> None:
        """Fit the preprocessing to the training signals, once, before the first step.

        Args:
            training: The training signals.
            from_scratch: False if the backbone was pretrained, and so must keep what it has fitted.
        """
        for front_end in self._front_ends():
            if len(front_end.whitening):
                front_end.set_whitening(training.whitening)
            if from_scratch and type(front_end).fit is not FrontEnd.fit:
                front_end.fit(*training.examples(EXAMPLES))
        for regressor in (each for each in self.modules() if isinstance(each, Regressor)):
            regressor.scaler.fit(training.parameters)

    def test(self, best: Checkpoint, signals: Part) -> Results:
        """Score the run's best checkpoint on the test signals. By default, the score is the mean loss."""
        losses = [(self.loss(batch).item(), len(batch.strain)) for batch in self.test_batches(best, signals)]
        values, counts = zip(*losses, strict=True)
        return Results({"loss": float(np.average(values, weights=counts)), "signals": len(signals)})

    def test_batches(self, best: Checkpoint, signals: Part) -> Iterator[Batch]:
        """Load a checkpoint, and yield the signals on the device, with gradients and dropout off."""
        self.load_state_dict(best.content["state_dict"])
        self.to(choose_device(self.settings.trainer.accelerator)).eval()
        torch.manual_seed(self.settings.seed)
        with torch.inference_mode(), self.autocast():
            for rows in track(chunks := signals.chunks(TEST_CHUNK), "Testing", len(chunks)):
                yield from self.passes(signals.batch(rows).to(self.device))

    @property
    def backbone(self) -> Backbone:
        """The network's front end and encoder."""
        return next(each for each in self.modules() if isinstance(each, Backbone))

    @property
    def tokens(self) -> int:
        """The length of the sequence that the front end makes of one signal."""
        return max((each.tokens for each in self._front_ends()), default=_USUAL_TOKENS)

    def passes(self, batch: Batch) -> list[Batch]:
        """The batch in even parts that fit in memory."""
        return batch.split(math.ceil(len(batch.strain) / self._pass_size()))

    def autocast(self) -> torch.autocast:
        """The context that the network runs in, for the setting `trainer.precision`."""
        return autocast(self.device, self.settings.trainer.precision)

    def log(self, *arguments: Any, **options: Any) -> None:  # type: ignore[override]
        """Lightning's `log`, while it trains. `loss` is also called to size a pass and to test, unlogged."""
        if self._trainer is not None and self._trainer.state.status == "running":
            super().log(*arguments, **options)

    def setup(self, stage: str) -> None:
        if self.settings.trainer.compile:
            self.network.compile()  # in place, so that checkpoints keep their keys

    def training_step(self, batch: Batch, index: int) -> Tensor:
        """One step of the optimiser, with the gradient summed over as many passes as the memory demands."""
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
        optimizer.step()
        self.log_dict({"train/loss": total, "train/lr": optimizer.param_groups[0]["lr"]})
        return total

    def on_before_optimizer_step(self, optimizer: Optimizer) -> None:
        """Clip the gradient. Under `16-mixed`, only here has it lost its scale factor."""
        nn.utils.clip_grad_norm_(self.parameters(), self.settings.optim.clip, foreach=True)

    def on_validation_start(self) -> None:
        if self.trainer.world_size > 1:  # all validate the BatchNorm statistics that are saved
            for module in self.modules():
                for statistic in (
                    module.buffers() if isinstance(module, nn.modules.batchnorm._BatchNorm) else ()
                ):
                    torch.distributed.broadcast(statistic, src=0)

    def validation_step(self, batch: Batch, index: int) -> None:
        for part in self.passes(batch):
            with self.autocast():
                self.validate(part)

    def validate(self, batch: Batch) -> None:
        """Add one pass of validation signals to the metrics."""
        self.val_loss.update(self.loss(batch), len(batch.strain))

    def on_validation_epoch_end(self) -> None:
        self.log("val/loss", self.val_loss.compute(), sync_dist=True)
        self.val_loss.reset()

    def configure_optimizers(self) -> Any:
        """The optimiser that the settings name, with their scheduler if they name one."""
        settings = self.settings
        if settings.optimizer:
            defaults = {"lr": settings.optim.lr, "weight_decay": settings.optim.weight_decay}
            optimizer = construct("optimizer", settings.optimizer, Optimizer, self.parameters(), **defaults)
        else:
            optimizer = make_optimizer(self, self.optim)
        if not settings.scheduler:
            return optimizer
        arguments = dict(settings.scheduler)
        interval = arguments.pop("interval", "epoch")
        scheduler = construct("scheduler", arguments, LRScheduler, optimizer)
        return [optimizer], [{"scheduler": scheduler, "interval": interval}]

    def on_save_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        trained_with = {
            "hardware": describe(self.device, self.settings.trainer.precision),
            "devices": self.trainer.world_size,
            "micro_batch": self._pass_size(),
            "optimizer": self.settings.optimizer["_target_"] if self.settings.optimizer else self.optim.name,
        }
        checkpoint.update(
            stamp("checkpoint"),
            settings=self.record,
            trained_with=trained_with,
            kind=self.kind,
            seen=self.seen,
        )

    def on_load_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        if not self.settings.optimizer:  # `auto` stays what the first machine chose
            self.optim = replace(self.optim, name=checkpoint["trained_with"]["optimizer"])

    def _front_ends(self) -> list[FrontEnd]:
        return [each for each in self.modules() if isinstance(each, FrontEnd)]

    def _pass_size(self) -> int:
        return min(signals_per_pass(self.settings.trainer, self.tokens, training=True), self.optim.batch_size)


class LatentTask(Task):
    """Pretraining: the network predicts vectors that it, or the data set, also supplies."""

    @abstractmethod
    def latents(self, batch: Batch) -> tuple[Tensor, Tensor]:
        """The predicted vectors and their targets, each `(vectors, channels)`."""

    def loss(self, batch: Batch) -> Tensor:
        return latent_loss(*self.latents(batch))

    def test(self, best: Checkpoint, signals: Part) -> Results:
        """The mean loss, and the first channels of a few vectors for each signal."""
        losses, counts, kept = [], [], []
        for batch in self.test_batches(best, signals):
            predicted, target = self.latents(batch)
            losses.append(latent_loss(predicted, target).item())
            counts.append(len(batch.strain))
            stride = max(len(target) // (4 * len(batch.strain)), 1)
            kept.append(torch.stack([target, predicted])[:, ::stride, : len(_LATENTS)].cpu())
        truth, estimate = (
            pd.DataFrame(each.double().numpy(), columns=_LATENTS) for each in torch.cat(kept, dim=1)
        )
        predictions = Predictions(truth, estimate, pd.DataFrame(signals.example()))
        return Results({"loss": float(np.average(losses, weights=counts))}, predictions)
