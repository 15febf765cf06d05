"""The check `filter`, which decides in what band filtered strain can be analysed, if in any."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from gravibert.data.strain.passband import Passband, is_noiseless, passband_of
from gravibert.data.strain.ringing import Phase, Ringing, ringing_of
from gravibert.data.strain.series import Strain, noiseless
from gravibert.errors import require
from gravibert.findings import Finding

# The seconds on each side of the segment whose spectrum is examined.
_REACH = 14
# The spectrum is examined up to this frequency in Hz, unless the analysed band goes higher. Open data are
# low-passed above it.
_HIGHEST = 1500.0
# Two detectors are taken to share a low-pass filter if their edges differ by less than this factor.
_ALIKE = 1.5
_ADVICE = (
    "give the strain unfiltered, or use overrule=[filter] if you know that the filter has zero phase and a"
    " flat passband; gwpy's default filters take up to 37% of the amplitude there"
)


class Outcome(NamedTuple):
    """What the check `filter` decides for one detector.

    Attributes:
        band: Whether each of the wanted frequencies is analysed.
        findings: The check's failure, if it failed.
        notes: What the user should know, even if the check passed.
    """

    band: np.ndarray
    findings: list[Finding]
    notes: list[str]


@dataclass(frozen=True)
class Filtering:
    """What one detector's strain shows of a filter.

    Attributes:
        detector: The name of the detector.
        frequencies: The frequencies in Hz that are wanted for the analysis.
        passband: The band that the spectrum shows to be untouched.
        ringing: What the ends of the series show of the filter's phase.
    """

    detector: str
    frequencies: np.ndarray
    passband: Passband
    ringing: Ringing

    def outcome(self, network: Sequence["Filtering"], overruled: bool) -> Outcome:
        """Decide which frequencies to analyse, and whether the check fails.

        1. If the untouched band spans less than an octave, the check fails, and the whole band is kept.
        2. If even that band may have been distorted, the check fails. Overruling it selects that band.
        3. Otherwise the check passes, and that band is analysed. If it is narrower than the whole band,
           overruling selects the whole band instead, and that is recorded as a failure.

        Args:
            network: The `Filtering` of every detector, including this one.
            overruled: Whether the user has overruled the check.
        """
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
        """A sentence that says what was done to the strain, and which band is left."""
        band, (first, last) = self.passband, self.frequencies[[0, -1]]
        low, high = max(band.low, first), min(band.high, last)
        done = "was filtered" if self._rolls_off or band.notches else "is empty at low frequencies"
        if low >= high:
            return f"{self.detector}'s strain {done}, leaving no band"
        notches = "".join(f", less {start:.0f} to {end:.0f} Hz" for start, end in band.notches if end < high)
        return f"{self.detector}'s strain {done}, leaving {low:.0f} to {high:.0f} Hz{notches}"

    def _doubt(self, network: Sequence["Filtering"]) -> str | None:
        """The reason why even the passband may have been distorted, or `None` if there is none.

        The phase of a high-pass filter mimics other masses and spins, even far above its corner. The phase of
        a low-pass filter amounts to a delay within its passband, which is harmless if all the detectors share
        it.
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
    """Examine one detector's strain for signs of a filter.

    Args:
        strain: The series.
        run: The samples without a gap among which the segment lies.
        rows: The samples of the segment.
        frequencies: The frequencies in Hz that are wanted for the analysis.
        usable: The highest frequency in Hz that the sample rate allows.
        has_curve: Whether the user gave a noise curve. Strain without noise shows no filter, and is refused
            with `InputError` unless it has a curve.
    """
    reach, highest = _REACH * strain.rate, min(usable, max(_HIGHEST, frequencies[-1]))
    nearby = strain.values[max(run.start, rows.start - reach) : min(run.stop, rows.stop + reach)]
    if is_noiseless(nearby, strain.rate, highest):
        require(has_curve, noiseless(strain.source))
        return Filtering(strain.detector, frequencies, Passband(), Ringing())
    passband = passband_of(nearby, strain.rate, highest)
    return Filtering(strain.detector, frequencies, passband, ringing_of(strain.values[run], strain.rate))


def spans_an_octave(frequencies: np.ndarray) -> bool:
    """Whether the last of these increasing frequencies is at least twice the first."""
    return len(frequencies) > 0 and frequencies[-1] >= 2 * frequencies[0]


def _failed(cause: str) -> list[Finding]:
    return [Finding("filter", cause)]
