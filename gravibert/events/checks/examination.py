"""What the checks of the data get to look at: a segment, the best fit to it, and statistics they share."""

from dataclasses import replace
from functools import cached_property

import numpy as np
from scipy.special import logsumexp

from gravibert.events.checks.bursts import Bursts, find_bursts
from gravibert.events.checks.noise import noiseless, signal_levels
from gravibert.events.location import MAX_OFFSET
from gravibert.events.search import Fit, Span
from gravibert.events.survey import Survey, survey
from gravibert.likelihood.aligned import Segment


class Examination:
    """A segment and the best fit to it. Each costly statistic is computed when a check first asks for it.

    Args:
        segment: The data as they will be analysed.
        fit: The best fit of the search.
        span: The merger times that the prior allows, in seconds from `gps`.
        lightest: The least chirp mass that can be analysed.

    Attributes:
        segment: The data, with a detector's PSD raised if its noise is surely louder than that. Otherwise
            the checks would take the excess for signals and glitches.
        fit: The best fit, with its SNRs under that PSD.
        given_segment: The data under their own PSD, for the checks of the PSD itself.
        given_fit: The best fit under that PSD.
        noiseless: Whether the strain is a simulation without noise.
        notes: Remarks that do not rule out an answer. A check may append to them.
    """

    def __init__(self, segment: Segment, fit: Fit, span: Span, lightest: float) -> None:
        self.given_segment, self.given_fit = segment, fit
        self.span, self.lightest = span, lightest
        excess = np.array(
            [max(each.ratio * np.exp(-2 * each.error), 1) for each in signal_levels(segment, fit)]
        )
        self.segment = replace(
            segment, psd=np.where(segment.heard, segment.psd * excess[:, None], segment.psd)
        )
        self.fit = replace(fit, powers=fit.powers / excess)
        self.noiseless = noiseless(segment, fit)
        self.notes = list(segment.notes)
        if self.noiseless and segment.curves:
            self.notes.append("the strain holds no noise, so it is taken for a simulation under these curves")

    @cached_property
    def survey(self) -> Survey:
        """A rough posterior and evidence, whatever the prior."""
        return survey(self.segment, self.fit)

    @cached_property
    def residual_bursts(self) -> Bursts:
        """The bursts in what the best fit leaves."""
        return find_bursts(self.segment, self.segment.strain - self.fit.signal, self.fit.time)

    @cached_property
    def burst_log_evidences(self) -> np.ndarray:
        """Each detector's ln B for a burst in place of the chirp.

        A burst that is still there once the chirp is taken out does not speak against the chirp, so its
        evidence is divided out.
        """
        bursts = find_bursts(self.segment, self.segment.strain, self.fit.time)
        remaining = np.logaddexp(0, self.residual_bursts.log_evidences - np.log(2 * MAX_OFFSET))
        return bursts.log_evidences - remaining - np.log(len(remaining))

    def beats_a_burst(self, margin: float) -> bool:
        """Whether ln B for a merger exceeds that for a burst in any one detector by `margin`."""
        needed = logsumexp(self.burst_log_evidences) + margin
        # ln B is at most half the best SNR squared, so a loud glitch fails before the survey is made.
        return self.fit.power / 2 > needed and self.survey.log_evidence > needed
