"""What a checkpoint records of its training data, beyond the SNR and the ranges in its settings."""

import logging
from dataclasses import dataclass, replace

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.nn import functional as F

from gravibert.data.signals import Signals
from gravibert.errors import InputError
from gravibert.physics import noise
from gravibert.physics.curves import find_curve, read_curve
from gravibert.physics.waveforms import approximant_key
from gravibert.settings import Protocol
from gravibert.storage.files import file_digest
from gravibert.trained.checkpoint import Checkpoint
from gravibert.trained.scope.chirps import RINGDOWN, spread, waveforms
from gravibert.trained.scope.search import Values, whole_bank

log = logging.getLogger(__name__)

#: The entry of a checkpoint that holds its scope.
KEY = "trained_on"

# The largest number of signals on which the match of the templates is measured.
_PROBES = 150
# A probe's mismatch is taken to apply to all signals within this factor of its chirp mass.
_NEIGHBOURHOOD = 1.4
# The approximants that are so close to SEOBNRv4 that the table's own waveforms can serve as their probes.
_LIKE_THE_TABLE = "seobnrv4", "imrphenomd", "imrphenompv2", "imrphenomxas", "imrphenomxp", "imrphenomt"


@dataclass(frozen=True)
class Scope:
    """What the checks need to know of a model's training data.

    Attributes:
        snr: The optimal SNR of the training signals.
        whitening: The noise curve, as the filter from `noise.whitening_filter`.
        chirp_masses: The chirp masses at which `mismatches` are known, in increasing order.
        mismatches: Near each of them, the largest fraction of a training signal's squared SNR that the
            templates failed to recover.
    """

    snr: float
    whitening: Tensor
    chirp_masses: Values
    mismatches: Values

    def mismatch(self, chirp_masses: Values) -> Values:
        """An upper limit on the mismatch at these chirp masses.

        It is 1.25 times the measured mismatch plus 0.01, and at most 1. That leaves room for signals that fit
        worse than any probe did.
        """
        return np.minimum(1.25 * np.interp(chirp_masses, self.chirp_masses, self.mismatches) + 0.01, 1)

    def stored(self) -> dict[str, Tensor]:
        """The tensors that a checkpoint keeps under `KEY`. The SNR is already among its settings."""
        return {name: torch.as_tensor(getattr(self, name)) for name in _STORED}


_STORED = "whitening", "chirp_masses", "mismatches"


def measure_scope(training: Signals) -> Scope:
    """Measure the scope of a model that is trained on these signals, by searching for some of them."""
    mass_1, mass_2 = training.waveforms.binaries[:, :2].T
    # This is the chirp mass to the power 5/3.
    rows = _probes(mass_1 * mass_2 / np.cbrt(mass_1 + mass_2))
    lengths = training.waveforms.lengths[rows]
    return _measured(training.protocol, training.snr, training.whitening, training.signal(rows), lengths)


def scope_of(checkpoint: Checkpoint, own_whitening: Tensor) -> Scope | None:
    """The scope that a checkpoint stores or, if it stores none, as much of it as can be reconstructed.

    Args:
        checkpoint: The checkpoint of a regression model.
        own_whitening: The filter in the network's front end, which is used if the noise curve's file is gone
            or has changed. It ends at the front end's lowpass frequency, and is empty if the front end does
            not whiten.

    Returns:
        The scope, or `None` if the noise curve cannot be recovered at all.
    """
    snr = float(checkpoint.settings["snr"])
    if stored := checkpoint.content.get(KEY):
        return Scope(snr, stored["whitening"], stored["chirp_masses"].numpy(), stored["mismatches"].numpy())
    protocol, whitening = checkpoint.protocol, _named_whitening(checkpoint)
    lost = 0.0
    if whitening is None:
        if not len(own_whitening):
            log.warning(
                "%s does not hold its noise curve, and %s is gone or changed, so strain cannot be checked",
                checkpoint.path,
                checkpoint.settings["detector"],
            )
            return None
        whitening = F.pad(own_whitening, (0, protocol.samples // 2 + 1 - len(own_whitening)))
        # This fraction of the squared SNR may lie above the lowpass frequency.
        lost = 0.1
    if approximant_key(checkpoint.settings["approximant"]) not in _LIKE_THE_TABLE:
        log.warning("%s holds no measure of its signals, so only gross faults are found", checkpoint.path)
        lost = 1.0
    scope = _measured(protocol, snr, whitening, *_stand_ins(protocol))
    return replace(scope, mismatches=scope.mismatches + lost)


def _named_whitening(checkpoint: Checkpoint) -> Tensor | None:
    """The filter of the noise curve that the settings name, or `None` if its file is gone or has changed."""
    protocol, settings = checkpoint.protocol, checkpoint.settings
    try:
        path = find_curve(settings["detector"])
        digest = file_digest(path)
    except (InputError, OSError):
        return None
    if settings.get("inputs", {}).get("detector", digest) != digest:
        return None
    return noise.whitening_filter(read_curve(path), protocol.sample_rate, protocol.samples, protocol.highpass)


def _stand_ins(protocol: Protocol) -> tuple[Tensor, NDArray[np.int64]]:
    """Signals from the table that resemble the training signals, and their unpadded lengths.

    They are drawn with another seed than the templates, so that they do not match those perfectly.
    """
    sources = spread(protocol, inside=True, seed=1)
    sources = sources.take(_probes(sources.chirp_masses))
    waves, mergers = zip(*waveforms(sources, protocol, fade=False), strict=True)
    ends = np.array(mergers) + RINGDOWN * sources.time_units
    return 1e-22 * torch.stack(waves).real, (ends * protocol.sample_rate).astype(int).clip(
        max=protocol.samples
    )


def _probes(masses: Values) -> NDArray[np.int64]:
    """Rows whose masses lie evenly in the logarithm, so that the rare light sources are among them."""
    order = masses.argsort()
    wanted = np.geomspace(masses.min(), masses.max(), _PROBES)
    return np.unique(order[np.searchsorted(masses[order], wanted).clip(max=len(order) - 1)])


def _measured(
    protocol: Protocol, snr: float, whitening: Tensor, clean: Tensor, lengths: NDArray[np.int64]
) -> Scope:
    white = noise.whiten(clean, whitening)
    found = whole_bank(protocol, whitening).search(white / noise.optimal_snr(white)[:, None], lengths)
    missed = 1 - found.snr**2 + found.misplaced + found.outside
    chirp_masses = np.unique(found.chirp_mass)
    near = abs(np.log(chirp_masses[:, None] / found.chirp_mass)) < np.log(_NEIGHBOURHOOD)
    return Scope(snr, whitening, chirp_masses, (near * missed).max(axis=1))
