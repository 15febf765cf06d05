"""The checks of a posterior's samples: do they fit the data as well as the search, which knows no prior?

Each margin is a difference in SNR squared, which is twice a difference in ln L.
"""

from collections.abc import Collection, Iterator

from gravibert.events.guess import Guess
from gravibert.events.location import best_sample
from gravibert.events.priors.defaults import Priors, default_priors
from gravibert.events.sampling import FlexRun
from gravibert.events.search import Fit, Search
from gravibert.findings import Finding
from gravibert.trained.amortised import Amortised

_BEYOND = 15.0  # a source outside the prior must beat the samples by this much
_MISSED = 25.0  # inside the prior, the best of a few samples may lie this far below the very best
_INCOHERENT = 30.0  # what the search gains by giving each detector its own time, phase and amplitude


def network_findings(guess: Guess, network: Amortised, search: Search, best: Fit) -> Iterator[Finding]:
    """Why the network's samples should not be believed. A network answers whatever it is shown.

    Args:
        guess: Its samples.
        network: Gives the range of SNRs and the prior that it was trained on.
        search: Filters the samples against the segment.
        best: The best fit of the search over its whole bank.
    """
    low, high = network.observing.min_snr, network.observing.max_snr
    if not low <= guess.snr <= high:
        side = f"below {low:g}" if guess.snr < low else f"above {high:g}"
        yield Finding("network", f"the network's SNR of {guess.snr:.1f} is out of range, {side}; use infer")
    if guess.too_few:
        yield Finding("network", "the signal is out of range: the network's answer lies outside its prior")
    if len(guess.samples):
        answer = best_sample(search, guess.samples, guess.span)
        yield from _outside(answer, best, default_priors(0, network.domain.bounds))
        if best.power - answer.power > min(_BEYOND + 0.03 * best.power, _MISSED):
            yield Finding(
                "network",
                f"the network's answer fits poorly: a matched filter finds {_snrs(answer.power, best)};"
                " use infer",
            )


def flex_findings(run: FlexRun, answer: Fit, best: Fit, movable: Collection[str]) -> Iterator[Finding]:
    """Why FLEX's samples should not be believed.

    Args:
        run: Its last run.
        answer: The best fit among its samples.
        best: The best fit of the search.
        movable: The parameters whose prior the user has not stated. Their bounds may cut off at most half of
            the posterior, whereas a user's bound may cut off nearly all.
    """
    for edge in run.edges:
        if edge.piled_up or (edge.parameter in movable and edge.share_beyond > 0.5):
            yield Finding("bounds", str(edge))
    yield from _outside(answer, best, run.parametrisation.priors)
    if run.flex.reason:
        yield Finding("convergence", f"FLEX did not converge: {run.flex.reason}")
    power = 2 * run.samples["log_likelihood"].max()
    if best.power - power > _INCOHERENT + 0.01 * best.power:  # as when the prior fixes the sky wrongly
        yield Finding(
            "residual", f"no source within the prior fits: a matched filter finds {_snrs(power, best)}"
        )


def _outside(answer: Fit, best: Fit, priors: Priors) -> Iterator[Finding]:
    """A source far outside the prior leaves a faint, false posterior, which need not touch a bound."""
    for name in "chirp_mass", "mass_ratio":
        prior, value = priors[name], best.source[name]
        if best.power - answer.power > _BEYOND and not prior.minimum <= value <= prior.maximum:
            yield Finding(
                "bounds",
                f"a {name} near {value:.3g} fits better ({_snrs(answer.power, best)}) than the prior's"
                f" {prior.minimum:g} to {prior.maximum:g}; give infer a prior that includes it",
            )


def _snrs(power: float, best: Fit) -> str:
    return f"SNR {best.power**0.5:.1f}, against {max(power, 0) ** 0.5:.1f}"
