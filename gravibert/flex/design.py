"""The design, which chooses the training points from proposals that close in on the posterior.

The published method anneals: it fits kernel density estimates (KDEs) to `prior L^(1/T)` as the temperature
`T` falls. When a narrow peak stands on a wide plateau, that density jumps abruptly from the plateau to the
peak, and parts of the peak get lost.

The default method instead fits Gaussian mixtures to `prior min(L, cap)` as the cap rises, much as nested
sampling does. Its weights are bounded, and each stage shrinks the volume by about the same factor.
"""

from collections.abc import Callable, Iterator

import numpy as np
from scipy.special import logsumexp

from gravibert.errors import require
from gravibert.flex.archive import Archive
from gravibert.flex.mixture import Mixture, fit_kde, fit_mixture
from gravibert.flex.problem import Problem, to_latent
from gravibert.flex.settings import Design
from gravibert.flex.weights import capped, effective_size, resample


def fill(archive: Archive, design: Design, rng: np.random.Generator, start: np.ndarray | None = None) -> None:
    """Fill an empty archive with draws from the prior, and then with the stages of the design.

    Args:
        archive: The archive, which holds the problem.
        design: The method, and its numbers of likelihood calls.
        rng: The source of random numbers.
        start: Points of the unit cube that may lie near the posterior. Two stages' worth of calls go there.

    Raises:
        InputError: If nearly all the first draws have zero likelihood or break the constraints.
    """
    search, size = Mixture.standard(archive.problem.dimension), _stage_size(archive, design)
    if archive.problem.focus is not None:
        search = Mixture.blend((1, search), (1, _around(archive.problem.focus, rng)))
    archive.propose(search, design.prior_calls, rng)
    require(
        np.isfinite(archive.log_likelihood).sum() > 2 * archive.problem.dimension,
        f"the likelihood or the constraints rule out nearly all of {design.prior_calls} draws from the prior",
    )
    if start is not None:
        guess = _around(start, rng)
        archive.propose(Mixture.blend((3, guess.widened(1.1)), (1, guess.widened(1.8))), 2 * size, rng)
    stages = (design.calls - len(archive.latent)) // size
    for proposal in (_annealed if design.method == "kde" else _nested)(archive, size, stages, rng):
        archive.propose(proposal, size, rng)


def refine(
    archive: Archive, design: Design, learned: Mixture, missed: np.ndarray, rng: np.random.Generator
) -> None:
    """Add one more stage to the archive after a failed cycle.

    The stage draws from the archive's own posterior, from the surrogate's, and from where the surrogate
    missed mass. Each of the heaviest missed points gets a Gaussian kernel of its own. Its draws show whether
    that point marks an important region, or only had a large weight by chance.

    Args:
        archive: The archive to add to.
        design: The settings that give the size of a stage.
        learned: The mixture that was fitted to the surrogate's posterior.
        missed: The logarithms of the weights of the missed points, from `guard.missed_weights`.
        rng: The source of random numbers.
    """
    size = _stage_size(archive, design)
    parts = [_proposal(archive, archive.log_weights(0.8), size, rng), learned.widened(1, flatten=0.5)]
    if np.isfinite(missed).any():
        rows, counts = np.unique(resample(missed, 32, rng), return_counts=True)
        nearest = learned.log_terms(archive.latent[rows]).argmax(axis=0)
        parts.append(Mixture(np.sqrt(counts), archive.latent[rows], learned.covariances[nearest] / 4))
    if np.isfinite(missed).sum() > 2 * archive.problem.dimension:
        parts.append(_proposal(archive, missed, size, rng))
    archive.propose(Mixture.blend(*((1, part) for part in parts)), size, rng)


def rough_log_evidence(problem: Problem, rng: np.random.Generator) -> tuple[float, int]:
    """Estimate a problem's evidence from a design of at most 6,000 points, without a surrogate.

    The estimate is not verified, and it is not normalised for the prior's constraints.

    Returns:
        The logarithm of the evidence, and the number of likelihood calls that it took.
    """
    archive = Archive(problem)
    fill(archive, Design(prior_calls=2000, calls=6000), rng)
    return float(logsumexp(archive.log_weights())), archive.calls


def _nested(archive: Archive, size: int, stages: int, rng: np.random.Generator) -> Iterator[Mixture]:
    """Yield proposals under a rising cap, until the posterior's ESS reaches the size of one stage."""
    for _ in range(stages):
        if effective_size(archive.log_weights()) >= size:
            return
        levels = np.unique(archive.log_likelihood[np.isfinite(archive.log_likelihood)])
        cap = _furthest(levels, lambda level: archive.log_weights(cap=level), size)
        yield _proposal(archive, archive.log_weights(cap=cap), size, rng)


def _annealed(archive: Archive, size: int, stages: int, rng: np.random.Generator) -> Iterator[Mixture]:
    """Yield KDEs at geometrically falling temperatures.

    The first temperature is the lowest that the draws from the prior resolve, and 1 is reached halfway
    through the stages.
    """
    first = _furthest(np.geomspace(1e-9, 1, 200), archive.log_weights, size)
    for beta in np.minimum(first ** np.linspace(1, -1, max(stages, 0)), 1):
        yield fit_kde(archive.latent, capped(archive.log_weights(beta), size // 50), rng)


def _furthest(path: np.ndarray, log_weights: Callable[[float], np.ndarray], size: int) -> float:
    """Find by bisection the last value in `path` at which the ESS is still a quarter of a stage's size."""
    low, high = 0, len(path)
    while high - low > 1:
        middle = (low + high) // 2
        resolved = effective_size(capped(log_weights(path[middle]), size // 20)) >= size / 4
        low, high = (middle, high) if resolved else (low, middle)
    return float(path[low])


def _around(unit: np.ndarray, rng: np.random.Generator) -> Mixture:
    return fit_mixture(to_latent(unit), np.zeros(len(unit)), rng)


def _proposal(archive: Archive, log_weights: np.ndarray, size: int, rng: np.random.Generator) -> Mixture:
    """Fit a mixture to the archive. The weights are capped, so that a few points cannot dominate the fit."""
    return fit_mixture(archive.latent, capped(log_weights, size // 20), rng).widened(1.1, flatten=0.5)


def _stage_size(archive: Archive, design: Design) -> int:
    return design.stage_calls or int(np.clip(25 * archive.problem.dimension**2, 400, 4000))
