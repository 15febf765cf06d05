"""Every point at which the true likelihood is known."""

from collections.abc import Mapping

import numpy as np

from gravibert.flex.mixture import Mixture
from gravibert.flex.problem import Extras, Problem, log_prior


class Archive:
    """The surrogate's training set, and an importance sample of the posterior in its own right.

    Points that were `proposed` from a mixture count as draws from the blend of all such mixtures
    (Veach and Guibas's balance heuristic), so each stays useful at every temperature. These
    weights owe nothing to the surrogate, which lets them audit it.
    """

    _ARRAYS = ("latent", "log_likelihood", "log_proposals", "proposed")

    def __init__(self, problem: Problem) -> None:
        self.problem = problem
        self.calls = 0
        self.latent = np.empty((0, problem.dimension))
        self.log_likelihood = np.empty(0)
        self.log_proposals = np.empty(0)  # ln of the expected density of proposed points
        self.proposed = np.empty(0, bool)
        self.proposals = Mixture.standard(problem.dimension)

    def propose(self, mixture: Mixture, size: int, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
        """Draw and evaluate more points; return them and their `ln L`."""
        earlier = int(self.proposed.sum())
        self.proposals = Mixture.blend((earlier, self.proposals), (size, mixture)) if earlier else mixture
        self.log_proposals = np.logaddexp(self.log_proposals, np.log(size) + mixture.log_density(self.latent))
        latent = mixture.sample(size, rng)
        return latent, self.add(latent, proposed=True)[0]

    def add(self, latent: np.ndarray, proposed: bool = False) -> tuple[np.ndarray, Extras]:
        """Evaluate points. The further columns cover only those that the prior allows."""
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
        """Importance weights for `prior min(L, exp(cap))^beta`, which sum to its integral."""
        log_weights = (
            beta * np.minimum(self.log_likelihood, cap) + log_prior(self.latent) - self.log_proposals
        )
        return np.where(self.proposed, log_weights, -np.inf)

    def state(self) -> dict[str, np.ndarray]:
        """All that `restore` needs, as plain arrays."""
        blend = {name: getattr(self.proposals, name) for name in Mixture.__dataclass_fields__}
        return {name: getattr(self, name) for name in self._ARRAYS} | blend | {"calls": np.array(self.calls)}

    def restore(self, state: Mapping[str, np.ndarray]) -> None:
        for name in self._ARRAYS:
            setattr(self, name, state[name])
        self.proposals = Mixture(*(state[name] for name in Mixture.__dataclass_fields__))
        self.calls = int(state["calls"])
