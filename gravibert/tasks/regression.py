"""Supervised training (eq. 18), from scratch or from a pretrained backbone."""

from typing import Any

from torch import Tensor
from torchmetrics import CatMetric

from gravibert.data.corpus import Batch, Part
from gravibert.errors import require
from gravibert.nn.heads.regressor import Regressor
from gravibert.report.metrics import accuracy
from gravibert.report.predictions import Results
from gravibert.settings import Train
from gravibert.tasks.task import Task
from gravibert.trained.checkpoint import Checkpoint
from gravibert.trained.predictor import Predictor
from gravibert.trained.testing import regression_results
from gravibert.trained.training_data import KEY, summary_of


class Regression(Task):
    """Predicts the targets from the strain. For another loss, subclass it and override `loss`."""

    network: Regressor
    kind = "regress"

    def __init__(self, settings: Train) -> None:
        super().__init__(settings)
        require(
            settings.targets or not settings.labelled,
            f"say which arrays of {settings.dataset} to learn, as in 'targets=[mass_1,mass_2]'",
        )
        self.network = Regressor(settings.model, settings.protocol, len(settings.target_names))
        self.outputs, self.truths = CatMetric("disable"), CatMetric("disable")
        self.trained_on: dict[str, Tensor] | None = None

    def loss(self, batch: Batch) -> Tensor:
        """The squared error of the scaled targets; or the pinball loss, for a model with quantiles."""
        return self.network.loss(self.network(batch.strain), batch.parameters)

    def check(self, batch: Batch) -> None:
        super().check(batch)
        names, shape = self.settings.target_names, tuple(batch.parameters.shape[1:])
        require(
            shape == (len(names),),
            f"the data set gives parameters of shape {shape} for each signal, but the targets are {names}",
        )

    def adapt(self, training: Part, from_scratch: bool) -> None:
        super().adapt(training, from_scratch)
        self.trained_on = summary_of(training)

    def test(self, best: Checkpoint, signals: Part) -> Results:
        """Scores the checkpoint through the same object that `gravibert.load` gives."""
        return regression_results(Predictor(best, self.settings.trainer), signals, self.settings.mc_passes)

    def validate(self, batch: Batch) -> None:
        outputs: list[Tensor] = []
        with self.network.register_forward_hook(lambda _, __, output: outputs.append(output)):
            super().validate(batch)
        self.outputs.update(outputs[0] if len(outputs) == 1 else self.network(batch.strain))
        self.truths.update(batch.parameters)

    def on_validation_epoch_end(self) -> None:
        super().on_validation_epoch_end()
        outputs, truths, scaler = self.outputs.compute(), self.truths.compute(), self.network.scaler
        self.outputs.reset()
        self.truths.reset()
        for kind, values in accuracy(scaler.inverse(outputs[:, 0]), truths).items():
            names = (f"val/{kind}/{name}" for name in self.settings.target_names)
            self.log_dict(dict(zip(names, values, strict=True)), sync_dist=True)
        if self.network.quantiles is not None:
            self.network.quantiles.calibrate(outputs, scaler(truths))

    def on_save_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        super().on_save_checkpoint(checkpoint)
        checkpoint[KEY] = self.trained_on

    def on_load_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        super().on_load_checkpoint(checkpoint)
        self.trained_on = checkpoint.get(KEY)
