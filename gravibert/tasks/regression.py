"""Supervised training (eq. 18), from scratch or from a pretrained backbone."""

from typing import Any

from torch import Tensor
from torchmetrics import CatMetric

from gravibert.data.corpus import Batch, Part
from gravibert.data.signals import Signals
from gravibert.nn.heads.regressor import Regressor
from gravibert.physics.parameters import PARAMETERS
from gravibert.report.metrics import accuracy
from gravibert.settings import Train
from gravibert.tasks.task import Task
from gravibert.trained.scope.record import KEY, measure_scope


class Regression(Task):
    network: Regressor

    def __init__(self, settings: Train, record: dict[str, Any] | None = None) -> None:
        super().__init__(settings, record)
        self.network = Regressor(settings.model, settings.protocol)
        self.outputs, self.truths = CatMetric("disable"), CatMetric("disable")
        self.trained_on: dict[str, Tensor] | None = None

    def adapt(self, training: Part, from_scratch: bool) -> None:
        super().adapt(training, from_scratch)
        assert isinstance(training, Signals)
        self.network.scaler.fit(training.parameters)
        self.trained_on = measure_scope(training).stored()

    def on_save_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        super().on_save_checkpoint(checkpoint)
        checkpoint[KEY] = self.trained_on

    def on_load_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        super().on_load_checkpoint(checkpoint)
        self.trained_on = checkpoint.get(KEY)

    def loss(self, batch: Batch) -> Tensor:
        outputs = self.network(batch.strain)
        if not self.training:
            self.outputs.update(outputs)
            self.truths.update(batch.parameters)
        return self.network.loss(outputs, batch.parameters)

    def on_validation_epoch_end(self) -> None:
        super().on_validation_epoch_end()
        outputs, truths, scaler = self.outputs.compute(), self.truths.compute(), self.network.scaler
        self.outputs.reset()
        self.truths.reset()
        for kind, values in accuracy(scaler.inverse(outputs[:, 0]), truths).items():
            self.log_dict(
                {f"val/{kind}/{name}": value for name, value in zip(PARAMETERS, values, strict=True)},
                sync_dist=True,
            )
        if self.network.quantiles is not None:
            self.network.quantiles.calibrate(outputs, scaler(truths))
