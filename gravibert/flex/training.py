"""Fits the surrogate to the points of the archive."""

import math

import numpy as np
import torch
from scipy.special import softmax
from torch import Tensor

from gravibert.flex.archive import Archive
from gravibert.flex.problem import log_prior
from gravibert.flex.settings import Training
from gravibert.flex.surrogate import InputFeatures, Levels, ResNet, Surrogate
from gravibert.flex.weights import capped, resample

# The change in `ln L` that one unit of the network's output stands for, under the `log` loss.
_UNIT = 4.0
# The surrogate's `ln L` is cut off this far above the highest true value so far.
_HEADROOM = 2.0
_OPTIMISERS = {"adam": torch.optim.Adam, "adamax": torch.optim.Adamax}


def train(
    archive: Archive, training: Training, previous: Surrogate | None, rng: np.random.Generator
) -> Surrogate:
    """Train a surrogate on all the archive's points that the prior allows.

    Args:
        archive: The evaluated points.
        training: The network and the settings of its training.
        previous: The surrogate of the last cycle, if any, which is trained further in place. A guided
            surrogate starts afresh instead, because its input features change with the posterior.
        rng: The source of random numbers.
    """
    problem, values = archive.problem, archive.problem.values(archive.latent)
    allowed = problem.permits(values)
    log_weights = capped(archive.log_weights(), 10 * problem.dimension)
    levels = _levels(archive, log_weights, training, rng)
    if previous is None or training.guided:
        periods = np.array([problem.periods.get(name, 0.0) for name in problem.names])
        encoder = InputFeatures.fit(values, periods, log_weights if training.guided else None, rng)
        surrogate = Surrogate(
            problem.names, encoder, _network(encoder(values[:1]).size, training, rng), levels
        )
    else:
        surrogate = previous
        surrogate.levels.ceiling = levels.ceiling
    deepest = archive.log_likelihood[np.isfinite(archive.log_likelihood)].min() - _UNIT
    targets = surrogate.levels.encode(
        np.maximum(archive.log_likelihood, min(deepest, levels.floor - 3 * _UNIT))
    )
    # The `linear` loss has the published weights, which favour the sparsely sampled regions.
    if training.loss == "linear":
        log_emphasis = (log_prior(archive.latent) - archive.log_proposals) / problem.dimension
    else:
        log_emphasis = -np.log1p(np.minimum(targets, 0) ** 2)
    features = surrogate.encoder(values[allowed])
    _optimise(surrogate.network, features, targets[allowed], log_emphasis[allowed], training, rng)
    return surrogate


def _levels(
    archive: Archive, log_weights: np.ndarray, training: Training, rng: np.random.Generator
) -> Levels:
    top = float(archive.log_likelihood.max())
    # The `linear` loss measures `ln L` from its median, unless `L` could then overflow.
    if training.loss == "linear":
        return Levels(max(float(np.median(archive.log_likelihood)), top - 10), 1.0, top + _HEADROOM)
    posterior = archive.log_likelihood[resample(log_weights, 2000, rng)]
    return Levels(float(np.quantile(posterior, 0.02)), _UNIT, top + _HEADROOM)


def _network(inputs: int, training: Training, rng: np.random.Generator) -> ResNet:
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(int(rng.integers(2**63)))
        return ResNet(inputs, training.width, training.blocks)


def _optimise(
    network: ResNet,
    features: np.ndarray,
    targets: np.ndarray,
    log_emphasis: np.ndarray,
    training: Training,
    rng: np.random.Generator,
) -> None:
    """Train the network in place.

    Each epoch draws about as many points as there are, with replacement and in proportion to their emphasis.
    """
    inputs, outputs = torch.from_numpy(features).float(), torch.from_numpy(targets).float()
    batches, chances = math.ceil(len(targets) / training.batch_size), softmax(log_emphasis)
    optimiser = _OPTIMISERS[training.optimiser](network.parameters(), training.learning_rate, foreach=True)
    period = math.ceil(training.epochs * batches / training.restarts)
    schedule = torch.optim.lr_scheduler.CosineAnnealingWarmRestarts(optimiser, period)
    error = _linear_error if training.loss == "linear" else _log_error
    for _ in range(training.epochs):
        for rows in torch.from_numpy(rng.choice(len(targets), (batches, training.batch_size), p=chances)):
            loss = error(network(inputs[rows]), outputs[rows])
            if training.l1:
                loss = (
                    loss + training.l1 * torch.nn.utils.parameters_to_vector(network.parameters()).abs().sum()
                )
            optimiser.zero_grad()
            loss.backward()
            torch.nn.utils.clip_grad_norm_(network.parameters(), 1.0, foreach=True)
            optimiser.step()
            schedule.step()


def _log_error(output: Tensor, target: Tensor) -> Tensor:
    return torch.nn.functional.smooth_l1_loss(output, target, beta=0.1)


def _linear_error(output: Tensor, target: Tensor) -> Tensor:
    """The published loss: the squared error of `L` itself."""
    heights = torch.stack([output, target])
    likelihoods = torch.where(heights > 0, heights, heights.clamp(-3.5, 0).sinh()).clamp(max=30).exp()
    return torch.nn.functional.mse_loss(*likelihoods)
