"""Checks whether windows of strain resemble a model's training data, and says why a window does not.

Each limit is a quantile of what Gaussian noise gives, widened by the fraction of a signal that the templates
may fail to match.
"""

import math
from collections.abc import Callable, Container, Iterable

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from gravibert.errors import require, suggest
from gravibert.physics import noise
from gravibert.physics.padding import unpadded_lengths
from gravibert.settings import Protocol
from gravibert.trained.scope.record import Scope
from gravibert.trained.scope.residuals import NoiseModel, Residuals
from gravibert.trained.scope.search import Found, TemplateBank, Values, whole_bank

#: The names of the checks, in the order in which they are reported. A fault that one of them finds can also
#: make the later ones fail.
CHECKS = "noise", "glitch", "signal", "placement", "masses", "snr"

#: For the index of each window that fails, the message of each failed check by the check's name.
Faults = dict[int, dict[str, str]]
# The result of one check: whether each window fails, and a function that gives the message for a window.
_Failures = tuple[NDArray[np.bool_], Callable[[int], str]]

# The number of windows that are checked at once.
_CHUNK = 256
# The allowed deviation of a matched filter's SNR, which has unit variance. Noise exceeds it on each side once
# in 1,400 windows.
_SNR_SIGMAS = 3.2
# The squared SNR that the choice of the best template, time and phase gains from the noise.
_FIT_GAIN = 6.0
# The squared SNR by which noise favours a wrong source or time once in 1,000 windows.
_BY_CHANCE = 14.0
# The allowed deviation of the SNR for the signals that fit worst. It can be small because they are rare.
_RARE_SIGMAS = 1.5
# This many SNR samples count as one independent trial, since neighbouring times and templates see much the
# same noise.
_SAMPLES_A_TRIAL = 8
# Below this fraction of the curve's amplitude, the message suggests that the strain has no noise.
_NO_NOISE = 0.5


def check_names(overrule: str | Iterable[str]) -> list[str]:
    """The checks that a user named, as a list in the order of `CHECKS`.

    Args:
        overrule: One name or several. An unknown name raises `InputError`.
    """
    require(isinstance(overrule, Iterable), f"overrule takes a list of checks: {', '.join(CHECKS)}")
    names = [overrule] if isinstance(overrule, str) else list(map(str, overrule))
    for name in names:
        require(name in CHECKS, f"overrule takes {', '.join(CHECKS)}, not '{name}'{suggest(name, CHECKS)}")
    return [name for name in CHECKS if name in names]


class Checks:
    """The checks of whether strain lies within what one regression model was trained on.

    Args:
        protocol: The protocol of the training data.
        scope: The SNR and noise curve of the training data. If it is `None`, nothing can be checked.
        raw: Whether the network reads unwhitened strain, and so sees what lies below the highpass frequency.

    Attributes:
        unchecked: The names of the checks that cannot be made, which are all of them or none.
    """

    def __init__(self, protocol: Protocol, scope: Scope | None, raw: bool) -> None:
        """Build the bank of templates and the model of the noise, if there is a scope."""
        self.protocol, self.raw, self.unchecked = protocol, raw, [] if scope else list(CHECKS)
        if scope:
            self.scope, self.noise = scope, NoiseModel(protocol, scope.whitening)
            self.bank = whole_bank(protocol, scope.whitening)
            trials = self.bank.filters.numel() / _SAMPLES_A_TRIAL
            # This is the SNR that the search finds in 1% of windows that hold only noise.
            self.ceiling = math.sqrt(2 * math.log(100 * trials))

    def faults(self, windows: Tensor, skip: Container[int]) -> Faults:
        """Check windows of strain, and return the messages for those that fail.

        To save time, a window passes as soon as a small bank explains it. It fails only against the whole
        bank.

        Args:
            windows: The strain, with shape `(windows, samples)`.
            skip: The indices of windows that are not to be checked.
        """
        if self.unchecked:
            return {}
        rows = np.array([row for row in range(len(windows)) if row not in skip], int)
        for bank in self.bank.quick:
            rows = np.array(list(self._faults(windows, rows, bank)), int)
        return self._faults(windows, rows, self.bank)

    def _faults(self, windows: Tensor, rows: NDArray[np.int64], bank: TemplateBank) -> Faults:
        faults: Faults = {}
        for start in range(0, len(rows), _CHUNK):
            some = rows[start : start + _CHUNK]
            for name, (failed, words) in self._outcomes(windows[some], bank).items():
                for index in np.flatnonzero(failed).tolist():
                    faults.setdefault(int(some[index]), {})[name] = f"{name}: {words(index)}"
        return faults

    def _outcomes(self, windows: Tensor, bank: TemplateBank) -> dict[str, _Failures]:
        protocol, trained = self.protocol, self.scope.snr
        lengths = np.full(len(windows), protocol.samples)
        if protocol.padded:
            lengths = unpadded_lengths(windows).numpy()
        white = noise.whiten(windows, self.scope.whitening)
        found = bank.search(white, lengths)
        mismatch = self.scope.mismatch(found.chirp_mass)
        missed = mismatch * np.maximum(found.snr, trained) ** 2
        residuals = self.noise.test(white, found.residual, lengths, missed)
        # A small bank has few templates outside the range, so a slight preference for one is followed up.
        tolerance = _BY_CHANCE + missed + residuals.leaked if bank is self.bank else 0
        # This is the mean SNR that the search finds for the training signal that fits worst.
        weakest = trained * np.sqrt(1 - mismatch)
        seen = found.snr > self.ceiling
        misplaced, outside = seen & (found.misplaced > tolerance), seen & (found.outside > tolerance)
        # Templates outside the training range are sparse, so a source there leaves a residual that must not
        # be called a glitch.
        ill_fitted = outside & ~misplaced & (residuals.burst_snr**2 < found.outside)
        return {
            "noise": self._noise(windows, residuals),
            "glitch": _glitch(residuals, residuals.burst & ~ill_fitted),
            "signal": self._signal(found, weakest),
            "placement": self._placement(found, lengths, misplaced),
            "masses": self._masses(found, outside),
            "snr": self._snr(found, weakest, residuals.leaked),
        }

    def _noise(self, windows: Tensor, residuals: Residuals) -> _Failures:
        below = self._rumbles(windows) if self.raw else np.zeros(len(windows), bool)

        def words(row: int) -> str:
            if not residuals.wrong_band[row]:
                return f"the strain has power below {self.protocol.highpass:g} Hz, where training had none"
            low, high = residuals.band[row]
            causes = "another curve, or scaled or filtered strain"
            if residuals.overall_level[row] < _NO_NOISE:
                causes = f"no noise, {causes}"
            return (
                f"its amplitude at {low:g}-{high:g} Hz is {residuals.level[row]:.3g} times"
                f" that of the training curve; is it {causes}?"
            )

        return residuals.wrong_band | below, words

    def _rumbles(self, windows: Tensor) -> NDArray[np.bool_]:
        """Whether more power lies well below the highpass than leakage from a window's ends explains."""
        power = (torch.fft.rfft(windows) * self.scope.whitening.max()).abs().square()
        below = power[:, : math.ceil(0.75 * self.protocol.highpass * self.protocol.duration)]
        return (below.sum(dim=1) > (0.25 if self.protocol.padded else 0.02) * power.sum(dim=1)).numpy()

    def _signal(self, found: Found, weakest: Values) -> _Failures:
        """Find the windows that hold no signal.

        The threshold is never above what the training signals reach. For a model of signals that are as faint
        as the peaks of noise, a missing signal therefore goes unnoticed.
        """
        threshold = np.minimum(weakest - _RARE_SIGMAS, min(self.ceiling, self.scope.snr - _SNR_SIGMAS))

        def words(row: int) -> str:
            return (
                f"no signal is found: the best template has SNR {found.snr[row]:.1f}, as noise alone can,"
                f" and the model was trained at SNR {self.scope.snr:g}"
            )

        return found.snr < threshold, words

    def _placement(self, found: Found, lengths: NDArray[np.int64], failed: NDArray[np.bool_]) -> _Failures:
        protocol = self.protocol

        def words(row: int) -> str:
            merger = f"the merger is at {found.time[row] % protocol.duration:.2f} s"
            if protocol.padded:
                return (
                    f"{merger} and the data end at {lengths[row] / protocol.sample_rate:.2f} s, but in"
                    f" training they ran from {protocol.highpass:g} Hz to the end of the ringdown"
                )
            middle = self.bank.mergers[0]
            return f"{merger}, and the model was trained on {middle:.2f} ± {protocol.time_shift:g} s"

        return failed, words

    def _masses(self, found: Found, failed: NDArray[np.bool_]) -> _Failures:
        protocol = self.protocol

        def words(row: int) -> str:
            return (
                f"a source of about {found.mass_1[row]:.0f} + {found.mass_2[row]:.0f} M☉ with spins of"
                f" {found.spin[row]:.1f} fits better than any in the training range: {protocol.mass_min:g} to"
                f" {protocol.mass_max:g} M☉, mass ratios from {protocol.min_mass_ratio:g}"
                f" and spins within ±{protocol.spin_max:g}"
            )

        return failed, words

    def _snr(self, found: Found, weakest: Values, leaked: Values) -> _Failures:
        trained = self.scope.snr
        highest = np.sqrt(max((trained + _SNR_SIGMAS) ** 2 + _FIT_GAIN, (self.ceiling + 1) ** 2) + leaked)

        def words(row: int) -> str:
            return f"the signal has SNR {found.snr[row]:.1f}, and the model was trained at SNR {trained:g}"

        return (found.snr < weakest - _SNR_SIGMAS) | (found.snr > highest), words


def _glitch(residuals: Residuals, failed: NDArray[np.bool_]) -> _Failures:
    def words(row: int) -> str:
        return (
            f"the best template leaves a burst of SNR {residuals.burst_snr[row]:.0f} near"
            f" {residuals.burst_time[row]:.2f} s: is it a glitch, filtered strain or an unfamiliar signal?"
        )

    return failed, words
