"""Pretraining with the clean signal as target. It needs simulations, though not their parameters."""

from typing import Any

from torch import Tensor

from gravibert.data.corpus import Batch, Part
from gravibert.nn.heads.shapes import ShapePredictor
from gravibert.settings import Train
from gravibert.tasks.task import EXAMPLES, LatentTask


class Denoising(LatentTask):
    network: ShapePredictor

    def __init__(self, settings: Train, record: dict[str, Any] | None = None) -> None:
        super().__init__(settings, record)
        self.network = ShapePredictor(settings.model, settings.protocol)

    def adapt(self, training: Part, from_scratch: bool) -> None:
        super().adapt(training, from_scratch)
        self.network.fit(training.examples(EXAMPLES).clean, training.whitening)

    def latents(self, batch: Batch) -> tuple[Tensor, Tensor]:
        return self.network(batch.strain, batch.clean)
