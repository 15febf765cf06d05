"""Every check that an event's answer must pass: its name, its question and, for the data, its test.

To add a check, write a function that takes an `Examination` and yields a sentence for each fault, and give it
a line in `CHECKS` at the end of this file. `predict` and `infer` then run it, and `overrule=` takes its name.

`experiments/events/verdicts.py` measures how often the checks err. The thresholds were set on other draws.
"""

from collections.abc import Callable, Collection, Iterator
from itertools import compress
from typing import NamedTuple

import numpy as np

from gravibert.errors import require, suggest
from gravibert.events.checks.bursts import find_bursts, left_over
from gravibert.events.checks.coherence import coherence, echoes
from gravibert.events.checks.examination import Examination
from gravibert.events.checks.noise import copies, noise_faults
from gravibert.events.checks.residual import TOLERATED, residual_chance
from gravibert.events.location import MAX_OFFSET, arrivals_in
from gravibert.events.search import BANK
from gravibert.physics.parameters import PILED_UP

_SIGNAL = 4.0  # the least ln B of a merger against noise
_LOUD = 15.0**2  # an SNR squared that needs no such test
_CHIRP = 2.0  # the least ln B of a merger against a glitch
_LONE_CHIRP = 8.0  # the same, if the other detectors see nothing
_LEFT_OVER = 6.0**2  # the highest SNR squared of a burst that the best fit may leave
_ECHO = 6.5**2  # the SNR squared from which a second copy of the chirp counts
_ALONE = -6.0  # the least ln B of one wave against a chirp in the loudest detector alone
_UNRELATED = -7.0  # the same, against unrelated chirps
_INVERTED = -7.0  # the same, against a detector with the wrong sign
_CONFIRMED = np.log(5)  # the ln B from which the other detectors confirm the loudest
_RESIDUAL = 5e-5  # the threshold on the least of 40 p-values


class Check(NamedTuple):
    """One question that is put to an event.

    Attributes:
        name: What `overrule=` and `summary.json` call it. Related questions may share a name.
        question: The answer is yes if the check passes.
        faults: Yields a sentence for each fault in the data, with its cause and what to do. It is None if
            the question is answered at another step, which then makes a `Finding` of this name.
    """

    name: str
    question: str
    faults: Callable[[Examination], Iterator[str]] | None = None


def _copied_strain(data: Examination) -> Iterator[str]:
    if not data.noiseless:
        yield from copies(data.given_segment, data.given_fit)


def _wrong_noise(data: Examination) -> Iterator[str]:
    if not data.noiseless:
        yield from noise_faults(data.given_segment, data.given_fit)


def _wrong_time(data: Examination) -> Iterator[str]:
    first, last = arrivals_in(data.span)
    if not first - 0.002 <= data.fit.time <= last + 0.002:
        yield (
            f"no signal at the time that is analysed, but something of SNR {data.fit.power**0.5:.1f}"
            f" at gps {data.fit.time:+.2f} s; check gps, and any prior on geocent_time"
        )


def _no_signal(data: Examination) -> Iterator[str]:
    if data.fit.power < _LOUD and (log_odds := data.survey.log_evidence - np.log(2 * MAX_OFFSET)) < _SIGNAL:
        yield (
            f"no signal within {MAX_OFFSET} s of gps: the best SNR, {data.fit.power**0.5:.1f}, can come from"
            f" noise (ln B = {log_odds:.1f}, of {_SIGNAL:g} needed). The search covers chirp masses of"
            f" {BANK[0]:g} to {BANK[1]:g}, so it would miss a lighter binary, such as neutron stars"
        )


def _burst_in_place(data: Examination) -> Iterator[str]:
    if not data.beats_a_burst(_CHIRP):
        name = data.segment.detectors[data.burst_log_evidences.argmax()]
        yield f"{name} holds a glitch, most likely: a short burst fits as well as a merger"


def _too_light(data: Examination) -> Iterator[str]:
    if data.survey.share("chirp_mass", "minimum", data.lightest) > PILED_UP:
        yield (
            f"a lighter binary fits, of chirp mass {data.fit.source['chirp_mass']:.3g}, so the posterior"
            " piles up at the prior's minimum chirp_mass; give infer a prior that includes it"
        )


def _echo(data: Examination) -> Iterator[str]:
    """The same chirp in another detector at another time, where no burst explains it as well."""
    segment, fit = data.segment, data.fit
    names, loudest = segment.detectors, fit.powers.argmax()
    powers, times = echoes(segment, fit)
    for row in np.flatnonzero(powers > np.maximum(2 * fit.powers, _ECHO + TOLERATED * fit.power)):
        if row == loudest:
            continue
        bursts = find_bursts(segment.of([row]), (segment.strain - fit.signal)[[row]], times[row])
        if powers[row] > bursts.powers.max():
            yield (
                f"the detectors disagree: {names[row]} sees the chirp {times[row] - fit.time:+.3f} s from"
                f" {names[loudest]}, which no wave can do; check the files' start times"
            )


def _burst_on_top(data: Examination) -> Iterator[str]:
    powers = left_over(data.segment, data.fit, data.residual_bursts) - TOLERATED * data.fit.powers
    if powers.max() > _LEFT_OVER:
        name = data.segment.detectors[powers.argmax()]
        yield (
            f"{name} holds a glitch on the signal, or the signal has a part that an"
            f" aligned-spin model lacks: the best fit leaves a burst of SNR {powers.max() ** 0.5:.1f}"
        )


def _incoherent(data: Examination) -> Iterator[str]:
    names = data.segment.detectors
    loudest, ratios = names[data.fit.powers.argmax()], coherence(data.segment, data.fit)
    if ratios.over_alone < _CONFIRMED:
        data.notes.append(f"only {loudest} clearly sees this signal, so no other detector confirms it")
    if ratios.over_alone < _ALONE or (ratios.over_alone < 0 and not data.beats_a_burst(_LONE_CHIRP)):
        yield f"{loudest} holds a glitch, most likely: the others should have seen such a signal"
    if ratios.over_inverted.min() < _INVERTED:
        suspects = np.broadcast_to(ratios.over_inverted < _INVERTED, len(names))
        name = " or ".join(compress(names, suspects))
        yield f"the detectors disagree: the strain of {name} seems to have the wrong sign"
    if ratios.over_unrelated < _UNRELATED:
        yield "the detectors disagree: no one wave gives these times and amplitudes"


def _loud_residual(data: Examination) -> Iterator[str]:
    if (chance := residual_chance(data.segment, data.fit)) < _RESIDUAL:
        yield (
            f"the best fit leaves more than noise (p = {chance:.0e}): the signal may precess or have"
            " higher modes, which this model lacks, or a glitch lies on it"
        )


#: The checks in the order in which they run. The first that fails gives the reason, and ends the checking.
CHECKS = [
    # These are answered while the segment is cut, in `gravibert.data`.
    Check("quality", "Do the file's masks call the data usable?"),
    Check("hardware_injection", "Do the file's masks rule out a hardware injection?"),
    Check("filter", "Is the analysed band free of filtering?"),
    # These are put to the data and the search's best fit, before any sampling.
    Check("copy", "Does each detector have noise of its own?", _copied_strain),
    Check("noise", "Does the noise curve match the data, band by band?", _wrong_noise),
    Check("time", "Is the signal near the given time?", _wrong_time),
    Check("signal", "Is there a signal?", _no_signal),
    Check("glitch", "Does a chirp fit better than a burst?", _burst_in_place),
    # The bank may fit a light binary poorly, so this comes before the questions about the residual.
    Check("bounds", "Is the binary heavy enough to be analysed?", _too_light),
    Check("coherence", "Does the chirp come only at times that one wave allows?", _echo),
    Check("glitch", "Is the chirp free of a burst on top of it?", _burst_on_top),
    Check("coherence", "Do the detectors see the same wave?", _incoherent),
    Check("residual", "Is what the best fit leaves noise?", _loud_residual),
    # These are put to the posterior's samples, in `agreement`.
    Check("bounds", "Does the source lie inside the prior?"),
    Check("network", "Is the signal in the network's range, and do its samples fit the data?"),
    Check("convergence", "Does FLEX's posterior match the true likelihood?"),
    Check("residual", "Does any source within the prior fit as well as the search's best?"),
]


def require_checks(names: Collection[str]) -> None:
    """Refuse a name in `overrule` that no check has."""
    known = list(dict.fromkeys(check.name for check in CHECKS))
    for name in names:
        choices = suggest(name, known) or f"; they are {', '.join(known)}"
        require(name in known, f"overrule: there is no check '{name}'{choices}")
