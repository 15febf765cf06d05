"""The verdict on an event's data, which `predict` and `infer` share. It comes before any sampling.

`experiments/events/verdicts.py` measures how often it errs. The thresholds were set on other draws.
"""

from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import compress

import numpy as np
from scipy.special import logsumexp

from gravibert.events.checks.bursts import Bursts, find_bursts, left_over
from gravibert.events.checks.coherence import coherence, echoes
from gravibert.events.checks.noise import noise_findings, noiseless, signal_levels
from gravibert.events.checks.residual import TOLERATED, residual_chance
from gravibert.events.checks.survey import Survey, survey
from gravibert.events.location import REACH, arrivals_in
from gravibert.events.search import BANK, Fit, Span
from gravibert.findings import Finding, require_checks
from gravibert.likelihood.aligned import Segment
from gravibert.physics.parameters import PILED_UP

_SIGNAL = 4.0  # ln B against noise
_LOUD = 15.0**2  # an SNR squared that needs no such test
_CHIRP, _LONE_CHIRP = 2.0, 8.0  # ln B against a glitch; the second where the other detectors see nothing
_LEFT_OVER = 6.0**2
_ECHO = 6.5**2
_ALONE, _UNRELATED, _INVERTED = -6.0, -7.0, -7.0  # ln B of one wave, against each of these
_CONFIRMED = np.log(5)
_RESIDUAL = 5e-5  # the least of 40 p-values


@dataclass
class Verdict:
    """The checks that have failed so far. Unless it is named in `overrule`, a failure rules out an answer."""

    overrule: Collection[str] = ()
    findings: list[Finding] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)

    def __post_init__(self) -> None:
        self.overrule = [self.overrule] if isinstance(self.overrule, str) else self.overrule
        require_checks(self.overrule)

    @property
    def objection(self) -> Finding | None:
        """The first failure that stands."""
        return next((each for each in self.findings if each.check not in self.overrule), None)

    @property
    def reason(self) -> str | None:
        """Why there is no answer, or None if there is one."""
        return self.objection.cause if self.objection else None

    @property
    def overruled(self) -> list[Finding]:
        """The failures that the user has set aside."""
        return [each for each in self.findings if each.check in self.overrule]

    def hear(self, findings: Iterable[Finding]) -> None:
        """Take in failures until one stands, so that the checks after it are never run."""
        findings = iter(findings)
        while not self.objection and (finding := next(findings, None)):
            self.findings.append(finding)


class Examination:
    """The questions that are put to a segment and the best fit to it.

    Args:
        window: The times that the prior allows, in seconds from `gps`.
        lightest: The least chirp mass that can be analysed.
    """

    def __init__(self, segment: Segment, fit: Fit, window: Span, lightest: float) -> None:
        self._given, self._window, self._lightest = (segment, fit), window, lightest
        # Where the noise is surely louder than its curve, the tests would take it for signals and glitches.
        excess = np.array(
            [max(each.ratio * np.exp(-2 * each.error), 1) for each in signal_levels(segment, fit)]
        )
        self.segment = replace(
            segment, psd=np.where(segment.heard, segment.psd * excess[:, None], segment.psd)
        )
        self.fit, self._notes = replace(fit, powers=fit.powers / excess), list(segment.notes)

    @cached_property
    def survey(self) -> Survey:
        """Where the source lies, whatever the prior."""
        return survey(self.segment, self.fit)

    def verdict(self, overrule: Collection[str]) -> Verdict:
        """Runs the checks in the order that names a fault best."""
        verdict = Verdict(overrule, notes=self._notes)
        verdict.hear(self.segment.findings)
        if not noiseless(*self._given):
            verdict.hear(noise_findings(*self._given))
        elif self.segment.curves:
            self._notes.append(
                "the strain holds no noise, so it is taken for a simulation under these curves"
            )
        checks = self._time, self._signal, self._glitch, self._lighter, self._echo, self._left_over
        for check in (*checks, self._coherence, self._residual):
            verdict.hear(check())
        return verdict

    def _time(self) -> Iterator[Finding]:
        first, last = arrivals_in(self._window)
        if not first - 0.002 <= self.fit.time <= last + 0.002:
            yield Finding(
                "time",
                f"no signal at the time that is analysed, but something of SNR {self.fit.power**0.5:.1f}"
                f" at gps {self.fit.time:+.2f} s; check gps, and any prior on geocent_time",
            )

    def _signal(self) -> Iterator[Finding]:
        if self.fit.power < _LOUD and (log_odds := self.survey.log_evidence - np.log(2 * REACH)) < _SIGNAL:
            yield Finding(
                "signal",
                f"no signal within {REACH} s of gps: the best SNR, {self.fit.power**0.5:.1f}, can come from"
                f" noise (ln B = {log_odds:.1f}, of {_SIGNAL:g} needed). The search covers chirp masses of"
                f" {BANK[0]:g} to {BANK[1]:g}, so it would miss a lighter binary, such as neutron stars",
            )

    @cached_property
    def _bursts(self) -> tuple[np.ndarray, Bursts]:
        """Each detector's ln B for a burst in place of the chirp; and the bursts that the fit leaves.

        A burst that is still there once the chirp is taken out does not speak against the chirp.
        """
        segment, fit = self.segment, self.fit
        before, after = (find_bursts(segment, segment.strain - model, fit.time) for model in (0, fit.signal))
        remaining = np.logaddexp(0, after.log_evidences - np.log(2 * REACH))
        return before.log_evidences - remaining - np.log(len(remaining)), after

    def _beats_a_burst(self, margin: float) -> bool:
        """No evidence exceeds half the best SNR squared, which spares a loud glitch the survey."""
        needed = logsumexp(self._bursts[0]) + margin
        return self.fit.power / 2 > needed and self.survey.log_evidence > needed

    def _glitch(self) -> Iterator[Finding]:
        if not self._beats_a_burst(_CHIRP):
            name = self.segment.detectors[self._bursts[0].argmax()]
            yield Finding(
                "glitch", f"{name} holds a glitch, most likely: a short burst fits as well as a merger"
            )

    def _lighter(self) -> Iterator[Finding]:
        """This comes before the tests of the residual, since the bank may fit a light binary poorly."""
        if self.survey.share("chirp_mass", "minimum", self._lightest) > PILED_UP:
            yield Finding(
                "bounds",
                f"a lighter binary fits, of chirp mass {self.fit.source['chirp_mass']:.3g}, so the posterior"
                " piles up at the prior's minimum chirp_mass; give infer a prior that includes it",
            )

    def _echo(self) -> Iterator[Finding]:
        """The same chirp in another detector at another time, where no burst explains it as well."""
        segment, fit = self.segment, self.fit
        names, loudest = segment.detectors, fit.powers.argmax()
        powers, times = echoes(segment, fit)
        for row in np.flatnonzero(powers > np.maximum(2 * fit.powers, _ECHO + TOLERATED * fit.power)):
            if row == loudest:
                continue
            bursts = find_bursts(segment.of([row]), (segment.strain - fit.signal)[[row]], times[row])
            if powers[row] > bursts.powers.max():
                yield Finding(
                    "coherence",
                    f"the detectors disagree: {names[row]} sees the chirp {times[row] - fit.time:+.3f} s from"
                    f" {names[loudest]}, which no wave can do; check the files' start times",
                )

    def _left_over(self) -> Iterator[Finding]:
        fit, names, bursts = self.fit, self.segment.detectors, self._bursts[1]
        powers = left_over(self.segment, fit, bursts) - TOLERATED * fit.powers
        if powers.max() > _LEFT_OVER:
            yield Finding(
                "glitch",
                f"{names[powers.argmax()]} holds a glitch on the signal, or the signal has a part that an"
                f" aligned-spin model lacks: the best fit leaves a burst of SNR {powers.max() ** 0.5:.1f}",
            )

    def _coherence(self) -> Iterator[Finding]:
        names = self.segment.detectors
        loudest, ratios = names[self.fit.powers.argmax()], coherence(self.segment, self.fit)
        if ratios.over_alone < _CONFIRMED:
            self._notes.append(f"only {loudest} clearly sees this signal, so no other detector confirms it")
        if ratios.over_alone < _ALONE or (ratios.over_alone < 0 and not self._beats_a_burst(_LONE_CHIRP)):
            cause = f"{loudest} holds a glitch, most likely: the others should have seen such a signal"
            yield Finding("coherence", cause)
        if ratios.over_inverted.min() < _INVERTED:
            suspects = np.broadcast_to(ratios.over_inverted < _INVERTED, len(names))
            name = " or ".join(compress(names, suspects))
            yield Finding(
                "coherence", f"the detectors disagree: the strain of {name} seems to have the wrong sign"
            )
        if ratios.over_unrelated < _UNRELATED:
            yield Finding("coherence", "the detectors disagree: no one wave gives these times and amplitudes")

    def _residual(self) -> Iterator[Finding]:
        if (chance := residual_chance(self.segment, self.fit)) < _RESIDUAL:
            yield Finding(
                "residual",
                f"the best fit leaves more than noise (p = {chance:.0e}): the signal may precess or have"
                " higher modes, which this model lacks, or a glitch lies on it",
            )
