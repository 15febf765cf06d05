"""The check `filter`: the band in which a detector's strain can be analysed, or why there is none."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from gravibert.data.strain.passband import Passband, is_noiseless, passband_of
from gravibert.data.strain.ringing import Phase, Ringing, ringing_of
from gravibert.data.strain.series import Strain, noiseless
from gravibert.errors import require
from gravibert.findings import Finding

_REACH = 14  # seconds on each side of the segment, whose spectrum is examined
_HIGHEST = 1500.0  # Hz; open data are low-passed above this
_ALIKE = 1.5  # the edges of one filter differ by less than this factor between detectors
_ADVICE = (
    "give the strain unfiltered, or use overrule=[filter] if you know that the filter has zero phase and a"
    " flat passband; gwpy's default filters take up to 37% of the amplitude there"
)


class Outcome(NamedTuple):
    """Which frequencies are analysed, and what is said about it."""

    band: np.ndarray
    findings: list[Finding]
    notes: list[str]


@dataclass(frozen=True)
class Filtering:
    """What one detector's strain shows of a filter, and the frequencies that are wanted from it."""

    detector: str
    frequencies: np.ndarray
    passband: Passband
    ringing: Ringing

    def outcome(self, network: Sequence["Filtering"], overruled: bool) -> Outcome:
        """To overrule a doubt about the spared band leaves that band. Otherwise it gives the whole band."""
        spared = self.passband.holds(self.frequencies)
        whole = np.ones_like(spared)
        if not spans_an_octave(self.frequencies[spared]):
            return Outcome(whole, _failed(f"{self._left}, which is too little; give it unfiltered"), [])
        if doubt := self._doubt(network):
            notes = [f"{self._left}, so only that band is analysed"] * (overruled and not spared.all())
            return Outcome(
                spared if overruled else whole, _failed(f"{self.detector}'s strain {doubt}; {_ADVICE}"), notes
            )
        if overruled and not spared.all():
            return Outcome(whole, _failed(self._left), [])
        if spared.all():
            notes = [f"{self.detector}'s strain was high-passed below the band"] * self.passband.high_passed
        else:
            notes = [f"{self._left}, so only that band is analysed"]
        return Outcome(spared, [], notes)

    @property
    def _rolls_off(self) -> bool:
        return self.passband.high_passed or self.passband.high < np.inf

    @property
    def _left(self) -> str:
        band, (first, last) = self.passband, self.frequencies[[0, -1]]
        low, high = max(band.low, first), min(band.high, last)
        done = "was filtered" if self._rolls_off or band.notches else "is empty at low frequencies"
        if low >= high:
            return f"{self.detector}'s strain {done}, leaving no band"
        notches = "".join(f", less {start:.0f} to {end:.0f} Hz" for start, end in band.notches if end < high)
        return f"{self.detector}'s strain {done}, leaving {low:.0f} to {high:.0f} Hz{notches}"

    def _doubt(self, network: Sequence["Filtering"]) -> str | None:
        """Why even the spared band may not be as it was recorded.

        A high-pass filter's phase mimics other masses and spins far above its corner. That of a low-pass
        filter is a mere delay in the band that it spares, and so harmless if all the detectors share it.
        """
        band, (phase, lasts) = self.passband, self.ringing
        unshared = band.high < min(max(each.passband.high for each in network) / _ALIKE, self.frequencies[-1])
        if phase is Phase.CAUSAL and (lasts or self._rolls_off or band.notches):
            return "rings at its start alone, as after a causal filter, which shifts the signal's phase"
        if phase is Phase.UNKNOWN and (band.high_passed or unshared):
            kind = "high-pass" if band.high_passed else "low-pass"
            return f"was filtered ({kind}), and its ends do not show whether that shifted the signal's phase"
        if band.may_ripple:
            return (
                "was filtered, perhaps with a passband that is not flat, which puts the source too far away"
            )
        if lasts and not (self._rolls_off or band.notches):
            return "rings at its ends, as after a high-pass filter whose passband may not be flat"
        return None


def filtering_of(
    strain: Strain, run: slice, rows: slice, frequencies: np.ndarray, usable: float, has_curve: bool
) -> Filtering:
    """The segment's `rows` lie in a `run` of samples without gaps, which are good up to `usable` Hz.

    Strain without noise shows no filter, and can be analysed only under a given curve.
    """
    reach, highest = _REACH * strain.rate, min(usable, max(_HIGHEST, frequencies[-1]))
    nearby = strain.values[max(run.start, rows.start - reach) : min(run.stop, rows.stop + reach)]
    if is_noiseless(nearby, strain.rate, highest):
        require(has_curve, noiseless(strain.source))
        return Filtering(strain.detector, frequencies, Passband(), Ringing())
    passband = passband_of(nearby, strain.rate, highest)
    return Filtering(strain.detector, frequencies, passband, ringing_of(strain.values[run], strain.rate))


def spans_an_octave(frequencies: np.ndarray) -> bool:
    return len(frequencies) > 0 and frequencies[-1] >= 2 * frequencies[0]


def _failed(cause: str) -> list[Finding]:
    return [Finding("filter", cause)]
