"""Do a posterior's samples fit the data as well as the search's best fit, which knows no prior?

Each margin is a difference in SNR squared, which is twice one in ln L.
"""

from collections.abc import Iterator

import pandas as pd

from gravibert.events.location import arrivals_in
from gravibert.events.priors.file import Priors
from gravibert.events.search import Fit, Search, Span
from gravibert.findings import Finding

CHECKED = 192
"""The samples that are filtered against the data."""

_BEYOND = 15.0
_MISSED = 25.0  # inside the prior, the best of a few samples may lie this far below the very best
_INCOHERENT = 30.0  # the search gives each detector its own time, phase and amplitude


def best_sample(search: Search, samples: pd.DataFrame, window: Span) -> Fit:
    """The best fit among the masses and spins of the first samples."""
    return search.best_of(samples[:CHECKED], arrivals_in(window))


def outside(answer: Fit, best: Fit, priors: Priors) -> Iterator[Finding]:
    """A source far outside the prior leaves a faint, false posterior anywhere inside it."""
    for name in "chirp_mass", "mass_ratio":
        prior, value = priors[name], best.source[name]
        if best.power - answer.power > _BEYOND and not prior.minimum <= value <= prior.maximum:
            yield Finding(
                "bounds",
                f"a {name} near {value:.3g} fits better ({_snrs(answer.power, best)}) than the prior's"
                f" {prior.minimum:g} to {prior.maximum:g}; give infer a prior that includes it",
            )


def network_misses(answer: Fit, best: Fit) -> Iterator[Finding]:
    """The network answers whatever it is shown."""
    if best.power - answer.power > min(_BEYOND + 0.03 * best.power, _MISSED):
        cause = (
            f"the network's answer fits poorly: a matched filter finds {_snrs(answer.power, best)}; use infer"
        )
        yield Finding("network", cause)


def posterior_misses(log_likelihood: float, best: Fit) -> Iterator[Finding]:
    """`log_likelihood` is the highest among the samples. A prior that fixes the sky wrongly fails here."""
    if best.power - 2 * log_likelihood > _INCOHERENT + 0.01 * best.power:
        yield Finding(
            "residual",
            f"no source within the prior fits: a matched filter finds {_snrs(2 * log_likelihood, best)}",
        )


def _snrs(power: float, best: Fit) -> str:
    return f"SNR {best.power**0.5:.1f}, against {max(power, 0) ** 0.5:.1f}"
