"""Neural posterior estimation: the flow learns the density of the parameters, given a window."""

from typing import Any

import torch
from torch import Tensor

from gravibert.data.corpus import Batch, Part
from gravibert.data.lvk.mergers import log_tilt
from gravibert.nn.frontends.coincident import Trigger
from gravibert.nn.heads.flow import PosteriorNetwork
from gravibert.report.predictions import Results
from gravibert.settings import Train
from gravibert.tasks.ranking import posterior_results
from gravibert.tasks.task import Task
from gravibert.trained.checkpoint import Checkpoint
from gravibert.trained.domain import DOMAIN_KEY, Domain


class PosteriorEstimation(Task):
    """Trains a `PosteriorNetwork` on simulated mergers, by maximum likelihood.

    Dropping or weighting a window by a function of its data alone does not change its posterior. The loss
    uses that twice. It drops the windows whose observed SNR is out of range. And it multiplies each weight,
    which undoes the tilt of the training draw, by the tilt that the data suggest, so weights stay near 1.
    """

    network: PosteriorNetwork
    kind = "posterior"

    def __init__(self, settings: Train) -> None:
        super().__init__(settings)
        assert settings.flow is not None and settings.observing is not None
        self.domain = Domain.current()
        self.network = PosteriorNetwork(settings.model, settings.protocol, settings.flow, self.domain.bounds)
        self.observing = settings.observing

    def loss(self, batch: Batch) -> Tensor:
        """`-sum(w ln q(parameters | window)) / sum(w)`, with the flow's density `q` and the weights `w`."""
        trigger, features = self.network.filters.search(batch.strain)
        parameters, tilt = batch.parameters[:, :-1], batch.parameters[:, -1]
        weights = trigger.within(self.observing) * (self._apparent_tilt(trigger) - tilt).exp()
        log_prob = self.network.log_prob(trigger, features, parameters)
        return -(weights * log_prob).sum() / weights.sum().clamp(min=1)

    def test(self, best: Checkpoint, signals: Part) -> Results:
        """The intervals of the posteriors, and the P-P test of their ranks."""
        return posterior_results(best, signals)

    def on_save_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        """Store the bounds, the window and the detectors, without which the weights cannot be read."""
        super().on_save_checkpoint(checkpoint)
        checkpoint[DOMAIN_KEY] = self.domain.record()

    def _apparent_tilt(self, trigger: Trigger) -> Tensor:
        """The logarithm of the harmonic mean of the templates' tilts, weighted by their likelihoods."""
        tilts = log_tilt(self.network.filters.sources[:, 0], trigger.snr[:, None].clamp(min=1) - 0.5)
        return -torch.logsumexp((trigger.snrs.square() / 2).log_softmax(dim=1) - tilts, dim=1)
