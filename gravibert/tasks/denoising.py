"""Pretraining with the clean signal as target. It needs simulations, though not their parameters."""

from torch import Tensor

from gravibert.data.corpus import Batch, Part
from gravibert.nn.heads.shapes import ShapePredictor
from gravibert.settings import Train
from gravibert.tasks.task import EXAMPLES, LatentTask


class Denoising(LatentTask):
    """Predicts the amplitude spectrum and the envelope of the signal that lies in the noise."""

    network: ShapePredictor
    needs_clean = True

    def __init__(self, settings: Train) -> None:
        super().__init__(settings)
        self.network = ShapePredictor(settings.model, settings.protocol)

    def adapt(self, training: Part, from_scratch: bool) -> None:
        super().adapt(training, from_scratch)
        self.network.fit(training.examples(EXAMPLES).clean, training.whitening)

    def latents(self, batch: Batch) -> tuple[Tensor, Tensor]:
        return self.network(batch.strain, batch.clean)
