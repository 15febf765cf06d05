"""What a checkpoint says of its training data, beyond the SNR and the ranges in its settings."""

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

KEY = "trained_on"  # in a checkpoint

_PROBES = 150  # signals that the templates are tried on
_NEIGHBOURHOOD = 1.4  # the factor in chirp mass within which a probe speaks for other signals
#: Approximants for which the table's own waveforms can stand in as probes.
_LIKE_THE_TABLE = "seobnrv4", "imrphenomd", "imrphenompv2", "imrphenomxas", "imrphenomxp", "imrphenomt"


@dataclass(frozen=True)
class Scope:
    snr: float
    whitening: Tensor  # the noise curve, as `noise.whitening_filter` gives it
    chirp_masses: Values
    mismatches: (
        Values  # near each chirp mass: the most of a training signal's SNR squared that templates miss
    )

    def mismatch(self, chirp_masses: Values) -> Values:
        """An upper limit on that share, with room for signals that fit worse than any probe did."""
        return np.minimum(1.25 * np.interp(chirp_masses, self.chirp_masses, self.mismatches) + 0.01, 1)

    def stored(self) -> dict[str, Tensor]:
        return {name: torch.as_tensor(getattr(self, name)) for name in _STORED}


_STORED = "whitening", "chirp_masses", "mismatches"


def measure_scope(training: Signals) -> Scope:
    """The scope of a model that is trained on these signals."""
    mass_1, mass_2 = training.waveforms.binaries[:, :2].T
    rows = _probes(mass_1 * mass_2 / np.cbrt(mass_1 + mass_2))  # a power of the chirp mass
    lengths = training.waveforms.lengths[rows]
    return _measured(training.protocol, training.snr, training.whitening, training.signal(rows), lengths)


def scope_of(checkpoint: Checkpoint, own_whitening: Tensor) -> Scope | None:
    """The scope that a checkpoint stores, or else as much of it as can be made again.

    `own_whitening` is the filter in the network's front end, which ends at its lowpass or is empty.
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
        lost = 0.1  # of the SNR squared, which may lie above the lowpass
    if approximant_key(checkpoint.settings["approximant"]) not in _LIKE_THE_TABLE:
        log.warning("%s holds no measure of its signals, so only gross faults are found", checkpoint.path)
        lost = 1.0
    scope = _measured(protocol, snr, whitening, *_stand_ins(protocol))
    return replace(scope, mismatches=scope.mismatches + lost)


def _named_whitening(checkpoint: Checkpoint) -> Tensor | None:
    """The filter of the curve that the settings name, if its file is still what it was."""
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
    """Signals like the training's, and their unpadded lengths. They are other sources than the templates."""
    sources = spread(protocol, inside=True, seed=1)
    sources = sources.take(_probes(sources.chirp_masses))
    waves, mergers = zip(*waveforms(sources, protocol, fade=False), strict=True)
    ends = np.array(mergers) + RINGDOWN * sources.time_units
    return 1e-22 * torch.stack(waves).real, (ends * protocol.sample_rate).astype(int).clip(
        max=protocol.samples
    )


def _probes(masses: Values) -> NDArray[np.int64]:
    """Rows that lie evenly in the logarithm of a mass, so that the rare light sources are among them."""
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
