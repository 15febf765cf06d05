"""The record of every point at which the true likelihood has been evaluated."""

from collections.abc import Mapping

import numpy as np

from gravibert.flex.mixture import Mixture
from gravibert.flex.problem import Extras, Problem, log_prior


class Archive:
    """The surrogate's training set, which is also an importance sample of the posterior.

    Each point that was proposed from a mixture counts as a draw from the sum of all the mixtures so far,
    weighted by their numbers of draws. This is the balance heuristic of multiple importance sampling, and it
    keeps every point useful at every temperature. The weights do not use the surrogate's values, so they can
    be used to check it.

    Args:
        problem: The likelihood and the prior.

    Attributes:
        calls: The number of times that the likelihood has been evaluated.
        latent: The points in latent coordinates, with shape `(points, parameters)`.
        log_likelihood: The `ln L` of each point. It is `-inf` where the prior's constraints are not met.
        log_proposals: At each point, the logarithm of the density of `proposals` times the number of proposed
            points.
        proposed: Whether each point was drawn by `propose`. Only such points have an importance weight.
        proposals: The weighted sum of all the mixtures that points were proposed from.
    """

    _ARRAYS = ("latent", "log_likelihood", "log_proposals", "proposed")

    def __init__(self, problem: Problem) -> None:
        self.problem = problem
        self.calls = 0
        self.latent = np.empty((0, problem.dimension))
        self.log_likelihood = np.empty(0)
        self.log_proposals = np.empty(0)
        self.proposed = np.empty(0, bool)
        self.proposals = Mixture.standard(problem.dimension)

    def propose(self, mixture: Mixture, size: int, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
        """Draw points from a mixture, evaluate them, and add them to the importance sample.

        Args:
            mixture: The proposal, in latent coordinates.
            size: The number of points.
            rng: The source of random numbers.

        Returns:
            The new points in latent coordinates, and their `ln L`.
        """
        earlier = int(self.proposed.sum())
        self.proposals = Mixture.blend((earlier, self.proposals), (size, mixture)) if earlier else mixture
        self.log_proposals = np.logaddexp(self.log_proposals, np.log(size) + mixture.log_density(self.latent))
        latent = mixture.sample(size, rng)
        return latent, self.add(latent, proposed=True)[0]

    def add(self, latent: np.ndarray, proposed: bool = False) -> tuple[np.ndarray, Extras]:
        """Evaluate the likelihood at more points, and keep them.

        Args:
            latent: The points in latent coordinates.
            proposed: Whether they were drawn from `proposals`. Only `propose` should set this.

        Returns:
            The `ln L` of each point, and the likelihood's further columns. Those have a row only for each
                point that the prior's constraints allow.
        """
        values = self.problem.values(latent)
        allowed = self.problem.permits(values)
        log_likelihood, extras = np.full(len(latent), -np.inf), Extras()
        if allowed.any():
            log_likelihood[allowed], extras = self.problem.evaluate(values[allowed])
        self.calls += int(allowed.sum())
        self.proposed = np.append(self.proposed, np.full(len(latent), proposed))
        self.latent = np.vstack([self.latent, latent])
        self.log_likelihood = np.append(self.log_likelihood, log_likelihood)
        log_proposals = np.log(self.proposed.sum()) + self.proposals.log_density(latent)
        self.log_proposals = np.append(self.log_proposals, log_proposals)
        return log_likelihood, extras

    def log_weights(self, beta: float = 1.0, cap: float = np.inf) -> np.ndarray:
        """The logarithms of the importance weights for the density `prior min(L, exp(cap))^beta`.

        The weights sum to an estimate of that density's integral, which by default is the evidence before any
        normalisation for constraints. A point that was not proposed has the weight zero.

        Args:
            beta: The inverse temperature.
            cap: The value at which `ln L` is cut off.
        """
        log_weights = (
            beta * np.minimum(self.log_likelihood, cap) + log_prior(self.latent) - self.log_proposals
        )
        return np.where(self.proposed, log_weights, -np.inf)

    def state(self) -> dict[str, np.ndarray]:
        """The archive's content as plain arrays, which a checkpoint can store."""
        blend = {name: getattr(self.proposals, name) for name in Mixture.__dataclass_fields__}
        return {name: getattr(self, name) for name in self._ARRAYS} | blend | {"calls": np.array(self.calls)}

    def restore(self, state: Mapping[str, np.ndarray]) -> None:
        """Replace the archive's content with arrays that `state` gave."""
        for name in self._ARRAYS:
            setattr(self, name, state[name])
        self.proposals = Mixture(*(state[name] for name in Mixture.__dataclass_fields__))
        self.calls = int(state["calls"])
