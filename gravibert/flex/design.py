"""The design: a series of proposals that close in on the posterior.

The published method anneals, with KDEs of `prior L^(1/T)` as T falls. That jumps abruptly when a narrow peak
stands on a wide plateau, as a loud signal's does, and parts of the peak get lost on the way. The
default instead follows `prior min(L, cap)` as the cap rises, like nested sampling, with Gaussian
mixtures. Its weights are bounded, and each stage shrinks the volume by about the same factor.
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
    """Fill an empty archive. `start` holds points of the unit cube that may lie near the posterior."""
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
    """One more stage: on the archive's posterior, the `learned` one, and what that has `missed`.

    The heaviest missed points each get a kernel, which shows whether they mark a region or were lucky.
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
    """The evidence from a small design alone, unverified, and the likelihood calls that it took."""
    archive = Archive(problem)
    fill(archive, Design(prior_calls=2000, calls=6000), rng)
    return float(logsumexp(archive.log_weights())), archive.calls


def _nested(archive: Archive, size: int, stages: int, rng: np.random.Generator) -> Iterator[Mixture]:
    for _ in range(stages):
        if effective_size(archive.log_weights()) >= size:
            return
        levels = np.unique(archive.log_likelihood[np.isfinite(archive.log_likelihood)])
        cap = _furthest(levels, lambda level: archive.log_weights(cap=level), size)
        yield _proposal(archive, archive.log_weights(cap=cap), size, rng)


def _annealed(archive: Archive, size: int, stages: int, rng: np.random.Generator) -> Iterator[Mixture]:
    """Geometric cooling from the temperature that the prior draws resolve, reaching 1 halfway through."""
    first = _furthest(np.geomspace(1e-9, 1, 200), archive.log_weights, size)
    for beta in np.minimum(first ** np.linspace(1, -1, max(stages, 0)), 1):
        yield fit_kde(archive.latent, capped(archive.log_weights(beta), size // 50), rng)


def _furthest(path: np.ndarray, log_weights: Callable[[float], np.ndarray], size: int) -> float:
    """By bisection, the last point of a path where the archive's ESS is a quarter of a stage."""
    low, high = 0, len(path)
    while high - low > 1:
        middle = (low + high) // 2
        resolved = effective_size(capped(log_weights(path[middle]), size // 20)) >= size / 4
        low, high = (middle, high) if resolved else (low, middle)
    return float(path[low])


def _around(unit: np.ndarray, rng: np.random.Generator) -> Mixture:
    return fit_mixture(to_latent(unit), np.zeros(len(unit)), rng)


def _proposal(archive: Archive, log_weights: np.ndarray, size: int, rng: np.random.Generator) -> Mixture:
    """Capping the weights keeps a few lucky points from taking the fit over."""
    return fit_mixture(archive.latent, capped(log_weights, size // 20), rng).widened(1.1, flatten=0.5)


def _stage_size(archive: Archive, design: Design) -> int:
    return design.stage_calls or int(np.clip(25 * archive.problem.dimension**2, 400, 4000))
