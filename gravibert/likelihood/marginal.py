"""The likelihood of the masses and spins alone, with the seven other parameters integrated out.

Distance and phase are integrated with a table. Time, sky position, inclination and polarisation are
integrated by importance sampling, with a proposal that is built from each template's own overlaps. The
estimate of `L` is noisy but unbiased. A sampler that weights its samples by it therefore stays exact, and the
noise only lowers its efficiency.
"""

from functools import partial

import numpy as np
from scipy.stats import hmean, qmc

from gravibert.likelihood.aligned import TIME_STEP, Likelihood
from gravibert.likelihood.arrivals import draw_arrivals, draw_arrivals_from
from gravibert.likelihood.distance import DistancePhase, draw_columns
from gravibert.likelihood.polarisation import draw_polarisations
from gravibert.physics.detectors import Direction, phasor
from gravibert.physics.templates import Parameters

# The frequency in Hz that is divided out of the overlaps, so that they vary slowly enough to interpolate.
_CARRIER = 100.0
# The smallest number of importance samples for one template, which is also the number at the start.
_FEWEST_DRAWS = 256
# The largest number of importance samples for one template.
_MOST_DRAWS = 16384
# The effective sample size that the importance samples of one template should reach.
_USEFUL_DRAWS = 6
# `sharpen` raises the smallest number of samples no further than this.
_HIGHEST_FLOOR = 4096
# The number of samples, over all templates, that are handled at once.
_DRAWS_PER_BATCH = 16384
# Only templates whose `ln L` lies within this of the highest so far influence the number of samples.
_RELEVANT_DEPTH = 8.0


class MarginalLikelihood:
    """An estimate of the log-likelihood ratio of masses and spins, with all else marginalised.

    The prior is isotropic in sky position and orientation, and uniform in time within the likelihood's
    window.

    The number of importance samples for each template adapts to the event. It is doubled or halved between
    batches, to keep their effective sample size at six or more for templates near the highest `ln L` so far.
    The relative variance of the estimate of `L` is at most the reciprocal of that size.

    Args:
        likelihood: The likelihood that is integrated.
        distance_phase: The integral over distance and phase, which holds the prior on distance.
        rng: The source of random numbers.
        sky: The direction to the source in the network's frame, if it is known. The sky position is then
            fixed and not integrated over.

    Attributes:
        draws: The present number of importance samples for each template.
    """

    def __init__(
        self,
        likelihood: Likelihood,
        distance_phase: DistancePhase,
        rng: np.random.Generator,
        sky: Direction | None = None,
    ) -> None:
        self.likelihood, self.distance_phase = likelihood, distance_phase
        self.draws = self._floor = _FEWEST_DRAWS
        self._draw_arrivals = draw_arrivals if sky is None else partial(draw_arrivals_from, sky)
        self._rng = rng
        self._best, self._recent = -np.inf, list[float]()
        self._sobol = qmc.Sobol(5, seed=rng).random(_MOST_DRAWS).T.astype(np.float32, order="C")
        steps = np.arange(len(likelihood.times))
        carrier = np.exp(2j * np.pi * _CARRIER * TIME_STEP * steps)[:, None]
        self._scale = float(np.abs(likelihood.filters).max())
        filters = likelihood.filters * carrier / self._scale
        self._filters = filters.transpose(0, 2, 1).astype(np.complex64, order="C")
        positions = likelihood.network.positions
        self._baselines = (positions[1:] - positions[0]) / TIME_STEP

    def __call__(self, parameters: Parameters) -> tuple[np.ndarray, dict[str, np.ndarray]]:
        """Estimate `ln L` for each binary, and draw its other parameters once from their posterior.

        Args:
            parameters: The `INTRINSIC` parameters of each binary.

        Returns:
            The estimates, and a dict of `ra`, `dec`, `psi`, `theta_jn`, `geocent_time`, `dh` and `hh`.
                `DistancePhase.draw` turns the last two into a distance and a phase. Two values of `psi` that
                lie a quarter turn apart differ only in the sign of the signal, and only one of them is ever
                drawn.
        """
        size, start, batches = len(parameters["chirp_mass"]), 0, []
        while start < size:
            rows = slice(start, start + _DRAWS_PER_BATCH // self.draws)
            waveforms = self.likelihood.templates({k: v[rows] for k, v in parameters.items()})
            batches.append(self._integrate(waveforms))
            start = rows.stop
        drawn = {name: np.concatenate([batch[name] for batch in batches]) for name in batches[0]}
        return drawn["log_likelihood"].astype(float), self._on_the_sky(drawn)

    def sharpen(self) -> None:
        """Lower the noise from now on, by quadrupling the smallest number of samples, up to 4,096.

        The adaptation alone can fail for a loud source that is seen edge-on. Most sets of samples then miss
        the rare ones that dominate the integral, so their effective sample size looks better than it is.
        """
        self._floor = min(4 * self._floor, _HIGHEST_FLOOR)
        self.draws = max(self.draws, self._floor)

    def _integrate(self, waveforms: np.ndarray) -> dict[str, np.ndarray]:
        """The estimate of `ln L` for each waveform, with one importance sample chosen by its weight."""
        series = (waveforms * self._scale).astype(np.complex64) @ self._filters
        norms = self.likelihood.norms(waveforms).astype(np.float32)[..., None] + 1e-12
        uniform = self._uniform(len(waveforms))
        first, direction, weight = self._draw_arrivals(
            np.abs(series) ** 2 / (2 * norms), self._baselines, uniform[:3]
        )
        patterns, delays = self.likelihood.network.response(direction)
        steps = first.astype(np.float32) + (delays - delays[0]) / TIME_STEP
        drawn = draw_polarisations(patterns, _overlaps_at(series, steps), norms, uniform[3:])
        time = self.likelihood.times[0] + first * TIME_STEP - delays[0]
        low, high = self.likelihood.window
        weight *= drawn.weight * ((low <= time) & (time <= high)) * (TIME_STEP / (high - low))
        log_terms = self.distance_phase(drawn.dh, drawn.hh) + np.log(np.maximum(weight, 1e-300))
        peak = log_terms.max(axis=1)
        terms = np.exp(np.maximum(log_terms - peak[:, None], -40).astype(np.float32))
        log_likelihood = peak + np.log(terms.mean(axis=1))
        self._adapt(log_likelihood, terms.sum(axis=1) ** 2 / np.sum(terms**2, axis=1))
        chosen = np.arange(len(terms)), draw_columns(terms, self._rng)
        columns = {"time": time, **vars(direction), **vars(drawn)}
        return {"log_likelihood": log_likelihood} | {k: v[chosen] for k, v in columns.items()}

    def _uniform(self, rows: int) -> np.ndarray:
        """One Sobol sequence, shifted at random for each template."""
        shifted = self._sobol[:, None, : self.draws] + self._rng.random((5, rows, 1), np.float32)
        return shifted - np.floor(shifted)

    def _adapt(self, log_likelihood: np.ndarray, effective: np.ndarray) -> None:
        """Set the number of samples for later batches. Changing it for this batch would bias its estimate."""
        self._best = max(self._best, log_likelihood.max())
        self._recent.extend(effective[log_likelihood > self._best - _RELEVANT_DEPTH])
        if len(self._recent) >= 32:
            typical, self._recent = hmean(self._recent), []
            if typical < _USEFUL_DRAWS:
                self.draws = min(2 * self.draws, _MOST_DRAWS)
            elif typical > 2.2 * _USEFUL_DRAWS:
                self.draws = max(self.draws // 2, self._floor)

    def _on_the_sky(self, drawn: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
        gps = self.likelihood.segment.start_time + drawn["time"]
        direction = Direction(drawn["cos_zenith"].astype(float), drawn["azimuth"].astype(float))
        return {
            **self.likelihood.network.to_equatorial(direction, drawn["psi"], gps),
            "theta_jn": np.arccos(drawn["cos_tilt"].astype(float)),
            "geocent_time": gps,
            "dh": drawn["dh"],
            "hh": drawn["hh"].astype(float),
        }


def _overlaps_at(series: np.ndarray, steps: np.ndarray) -> np.ndarray:
    """Cubic interpolation of `series[detector, template]`, with the carrier put back."""
    width = series.shape[-1]
    cell = np.clip(np.floor(steps), 1, width - 3)
    x = np.clip(steps - cell, 0, 1)
    index = cell.astype(np.intp) + np.arange(0, series.size, width).reshape(*steps.shape[:2], 1)
    before, start, end, after = (series.take(index + shift) for shift in (-1, 0, 1, 2))
    bend = x * (x - 1) / 6
    smooth = (
        before * (bend * (2 - x))
        + start * (1 - x + 3 * bend * (x - 1))
        + end * (x - 3 * bend * x)
        + after * (bend * (1 + x))
    )
    return smooth * phasor(-2 * np.pi * _CARRIER * TIME_STEP * steps)
