"""The backbone under a normalising flow: a posterior for each window of a detector network's strain.

The flow is a mixture of Gaussians, which costs one pass for any number of samples, bent by affine
couplings. It works in unbounded coordinates, centred on what the matched filters found.
"""

import torch
import zuko
from torch import Tensor, nn
from torch.distributions import Distribution

from gravibert.nn.backbone import Backbone, hidden_layers
from gravibert.nn.frontends.coincident import CoincidentFilters, Trigger
from gravibert.physics import conversions
from gravibert.physics.parameters import BOUNDS
from gravibert.settings import Flow, Model, Protocol

_HEAVIEST, _SPIN, _FURTHEST = (BOUNDS[name][1] for name in ("chirp_mass", "chi_1", "luminosity_distance"))
_RATIO, _LATEST = BOUNDS["mass_ratio"][0], BOUNDS["geocent_time"][1]
_SHAPE = torch.tensor([False, True, True, True, False, False])  # mass ratio and spins, which bend the rest
_TINY = 1e-6


class PosteriorNetwork(nn.Module):
    """Parameters are the last axis of a tensor, in the order of `BOUNDS`."""

    def __init__(self, model: Model, protocol: Protocol, flow: Flow) -> None:
        super().__init__()
        self.backbone = Backbone(model, protocol)
        self.hidden, width = hidden_layers(model)
        couplings = [
            zuko.flows.GeneralCouplingTransform(
                len(BOUNDS), width, _SHAPE ^ bool(index % 2), hidden_features=flow.widths, activation=nn.GELU
            )
            for index in range(flow.couplings)
        ]
        mixture = zuko.mixtures.GMM(len(BOUNDS), width, flow.components, epsilon=1e-3, hidden_features=())
        self.flow = zuko.lazy.Flow(couplings, mixture)

    @property
    def filters(self) -> CoincidentFilters:
        assert isinstance(self.backbone.extractor, CoincidentFilters)
        return self.backbone.extractor

    def forward(self, trigger: Trigger, features: list[Tensor]) -> Tensor:
        """The flow's context, from what `filters.search` gives."""
        tokens = self.backbone.projection(self.filters.read(trigger.best, features))
        return self.hidden(self.backbone.encoder.summarise(tokens, None)).float()

    def log_prob(self, trigger: Trigger, features: list[Tensor], parameters: Tensor) -> Tensor:
        """In the flow's own coordinates."""
        context, (centre, scale) = self(trigger, features), self._frame(trigger)
        with torch.autocast(context.device.type, enabled=False):
            return self.flow(context).log_prob((unbounded(parameters) - centre) / scale)

    def posterior(self, trigger: Trigger, features: list[Tensor]) -> tuple[Distribution, Tensor, Tensor]:
        """The flow, and the centre and scale that take its draws to `unbounded` coordinates."""
        return self.flow(self(trigger, features)), *self._frame(trigger)

    def _frame(self, trigger: Trigger) -> tuple[Tensor, Tensor]:
        """Roughly where the posterior lies, and how wide it is."""
        mass, _, spin, _ = self.filters.sources[trigger.best].T
        zero, one = torch.zeros_like(mass), torch.ones_like(mass)
        time = (trigger.time / _LATEST).clamp(-0.8, 0.8)
        centre = [
            _open_log(mass.clamp(max=0.85 * _HEAVIEST), _HEAVIEST),
            zero,
            spin,
            zero,
            _open_log((trigger.distance / 2).clamp(1, 0.85 * _FURTHEST), _FURTHEST),
            time.atanh(),
        ]
        timing = (0.12 + mass / 400) / (1 - time.square())
        scale = [mass / 250 * (15 / trigger.snr).sqrt(), one, 0.4 * one, one, 0.7 * one, timing]
        return torch.stack(centre, dim=-1), torch.stack(scale, dim=-1)


def unbounded(parameters: Tensor) -> Tensor:
    """Coordinates without the bounds that posteriors pile up against. The spins become `chi_eff` and a rest.

    >>> source = torch.tensor([30.0, 0.5, 0.9, -0.2, 9000.0, 0.01])
    >>> torch.allclose(bounded(unbounded(source)), source, rtol=1e-4)
    True
    """
    mass, ratio, chi_1, chi_2, distance, time = parameters.unbind(-1)
    spin = conversions.chi_eff(1, ratio, chi_1, chi_2)
    low, high = _second_spins(spin, ratio)
    coordinates = [
        _open_log(mass, _HEAVIEST),
        _probit((ratio - _RATIO) / (1 - _RATIO)),
        _atanh(spin / _SPIN),
        _probit((chi_2 - low) / (high - low).clamp(min=_TINY)),
        _open_log(distance, _FURTHEST),
        _atanh(time / _LATEST),
    ]
    return torch.stack(coordinates, dim=-1)


def bounded(coordinates: Tensor) -> Tensor:
    """The inverse of `unbounded`. Only the lower bounds of mass and distance, remain to be cut."""
    mass, ratio, spin, rest, distance, time = coordinates.unbind(-1)
    ratio, spin = _RATIO + (1 - _RATIO) * torch.special.ndtr(ratio), _SPIN * spin.tanh()
    chi_2 = torch.lerp(*_second_spins(spin, ratio), torch.special.ndtr(rest))
    mass, distance = _HEAVIEST * (2 * mass).sigmoid().sqrt(), _FURTHEST * (2 * distance).sigmoid().sqrt()
    chi_1 = spin * (1 + ratio) - ratio * chi_2
    return torch.stack([mass, ratio, chi_1, chi_2, distance, _LATEST * time.tanh()], dim=-1)


def _second_spins(chi_eff: Tensor, ratio: Tensor) -> tuple[Tensor, Tensor]:
    """The range of `chi_2` that leaves `chi_1` inside its bounds."""
    total = chi_eff * (1 + ratio)
    return ((total - _SPIN) / ratio).clamp(min=-_SPIN), ((total + _SPIN) / ratio).clamp(max=_SPIN)


def _open_log(value: Tensor, bound: float) -> Tensor:
    """`ln(value / bound)` far below the bound, and infinite at it."""
    return (value / bound).square().logit(_TINY) / 2


def _atanh(share: Tensor) -> Tensor:
    return share.clamp(_TINY - 1, 1 - _TINY).atanh()


def _probit(share: Tensor) -> Tensor:
    return torch.special.ndtri(share.clamp(_TINY, 1 - _TINY))
