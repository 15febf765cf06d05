"""Self-supervised pretraining on masked latents (section 4.2 of the paper)."""

import math

import numpy as np
from torch import Tensor
from torchmetrics import MeanMetric

from gravibert.data.corpus import Batch
from gravibert.errors import GravibertError
from gravibert.nn.heads.latents import LatentPredictor, latent_loss
from gravibert.nn.heads.masking import hidden_spans
from gravibert.settings import Train
from gravibert.tasks.task import LatentTask

COLLAPSED_VARIANCE = 1e-4  # untrained targets have 0.01 to 1


class Pretraining(LatentTask):
    """Hides spans of the strain, and predicts the tokens that the unhidden strain gives there."""

    network: LatentPredictor

    def __init__(self, settings: Train) -> None:
        super().__init__(settings)
        self.network = LatentPredictor(settings.model, settings.protocol)
        self.target_variance = MeanMetric(nan_strategy=math.nan)

    def latents(self, batch: Batch) -> tuple[Tensor, Tensor]:
        """Predicted and target tokens, under the masks that the batch's seed draws."""
        count, samples = len(batch.strain), self.settings.protocol.samples
        hidden = hidden_spans(count, samples, self.settings.masking, np.random.default_rng(batch.seed))
        return self.network(batch.strain, hidden.to(self.device))

    def loss(self, batch: Batch) -> Tensor:
        predicted, target = self.latents(batch)
        if not self.training and len(target) > 1:
            self.target_variance.update(target.var(dim=0).mean(), len(target))
        return latent_loss(predicted, target)

    def on_validation_epoch_end(self) -> None:
        super().on_validation_epoch_end()
        variance = self.target_variance.compute()
        self.target_variance.reset()
        self.log("val/target_variance", variance, sync_dist=True)
        if variance < COLLAPSED_VARIANCE:
            raise GravibertError(
                f"the latents have collapsed: their variance is {variance:.1e} at step {self.global_step},"
                " so the loss no longer measures anything; lower optim.lr or optim.weight_decay"
            )
