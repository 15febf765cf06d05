"""Neural posterior estimation: the flow learns the density of the parameters, given a window."""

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


class Posterior(Task):
    """Whatever is done to a window because of its data alone leaves its posterior as it is.

    So windows are dropped by their observed SNR. And each weight, which undoes the tilt of the draw, is
    multiplied by the tilt that the trigger suggests, which keeps it near 1.
    """

    network: PosteriorNetwork
    kind = "posterior"

    def __init__(self, settings: Train) -> None:
        super().__init__(settings)
        assert settings.flow is not None and settings.observing is not None
        self.network = PosteriorNetwork(settings.model, settings.protocol, settings.flow)
        self.observing = settings.observing

    def loss(self, batch: Batch) -> Tensor:
        trigger, features = self.network.filters.search(batch.strain)
        parameters, tilt = batch.parameters[:, :-1], batch.parameters[:, -1]
        weights = trigger.within(self.observing) * (self._apparent_tilt(trigger) - tilt).exp()
        log_prob = self.network.log_prob(trigger, features, parameters)
        return -(weights * log_prob).sum() / weights.sum().clamp(min=1)

    def test(self, best: Checkpoint, signals: Part) -> Results:
        """The intervals of the posteriors, and the P-P test of their ranks."""
        return posterior_results(best, signals)

    def _apparent_tilt(self, trigger: Trigger) -> Tensor:
        """The harmonic mean over the templates, each by its likelihood."""
        tilts = log_tilt(self.network.filters.sources[:, 0], trigger.snr[:, None].clamp(min=1) - 0.5)
        return -torch.logsumexp((trigger.snrs.square() / 2).log_softmax(dim=1) - tilts, dim=1)
