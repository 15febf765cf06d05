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
from gravibert.physics.parameters import Bounds
from gravibert.settings import Flow, Model, Protocol

INFERRED = "chirp_mass", "mass_ratio", "chi_1", "chi_2", "luminosity_distance", "geocent_time"
"""The parameters of the posterior, in their order along a tensor's last axis."""

# The couplings take turns: the first transforms the other parameters given these, and the second the reverse.
_RATIO_AND_SPINS = torch.tensor([name in ("mass_ratio", "chi_1", "chi_2") for name in INFERRED])
_TINY = 1e-6


class Coordinates:
    """A change of variables that opens the bounds that posteriors pile up against.

    | Parameter | Coordinate |
    |---|---|
    | Chirp mass and distance, `x` up to `X` | `logit((x / X)^2) / 2`, which is `ln(x / X)` far below `X` |
    | Mass ratio `q`, from `Q` to 1 | `probit((q - Q) / (1 - Q))` |
    | `chi_eff = (chi_1 + q chi_2) / (1 + q)`, within `+-S` | `atanh(chi_eff / S)` |
    | `chi_2` | `probit` of its place in the range that `chi_eff` and `q` leave it |
    | Time `t`, within `+-T` | `atanh(t / T)` |

    >>> from gravibert.physics.parameters import BOUNDS
    >>> coordinates, source = Coordinates(BOUNDS), torch.tensor([30.0, 0.5, 0.9, -0.2, 9000.0, 0.01])
    >>> torch.allclose(coordinates.bounded(coordinates.unbounded(source)), source, rtol=1e-4)
    True
    """

    def __init__(self, bounds: Bounds) -> None:
        self.heaviest = bounds["chirp_mass"][1]
        self.least_ratio = bounds["mass_ratio"][0]
        self.largest_spin = max(abs(spin) for spin in (*bounds["chi_1"], *bounds["chi_2"]))
        self.furthest = bounds["luminosity_distance"][1]
        self.latest = max(abs(time) for time in bounds["geocent_time"])

    def unbounded(self, parameters: Tensor) -> Tensor:
        """The coordinates of parameters `(..., INFERRED)`."""
        mass, ratio, chi_1, chi_2, distance, time = parameters.unbind(-1)
        spin = conversions.chi_eff(1, ratio, chi_1, chi_2)
        low, high = self._second_spins(spin, ratio)
        coordinates = [
            _open_log(mass, self.heaviest),
            _probit((ratio - self.least_ratio) / (1 - self.least_ratio)),
            _atanh(spin / self.largest_spin),
            _probit((chi_2 - low) / (high - low).clamp(min=_TINY)),
            _open_log(distance, self.furthest),
            _atanh(time / self.latest),
        ]
        return torch.stack(coordinates, dim=-1)

    def bounded(self, coordinates: Tensor) -> Tensor:
        """The inverse of `unbounded`. Mass and distance may still lie below their lower bounds."""
        mass, ratio, spin, rest, distance, time = coordinates.unbind(-1)
        ratio = self.least_ratio + (1 - self.least_ratio) * torch.special.ndtr(ratio)
        spin = self.largest_spin * spin.tanh()
        chi_2 = torch.lerp(*self._second_spins(spin, ratio), torch.special.ndtr(rest))
        chi_1 = spin * (1 + ratio) - ratio * chi_2
        mass = self.heaviest * (2 * mass).sigmoid().sqrt()
        distance = self.furthest * (2 * distance).sigmoid().sqrt()
        return torch.stack([mass, ratio, chi_1, chi_2, distance, self.latest * time.tanh()], dim=-1)

    def _second_spins(self, chi_eff: Tensor, ratio: Tensor) -> tuple[Tensor, Tensor]:
        """The range of `chi_2` that leaves `chi_1` inside its bounds."""
        total, most = chi_eff * (1 + ratio), self.largest_spin
        return ((total - most) / ratio).clamp(min=-most), ((total + most) / ratio).clamp(max=most)


class PosteriorNetwork(nn.Module):
    """Matched filters, a transformer and a flow: the density of `INFERRED`, given a window.

    Args:
        model: The backbone, whose front end must be `CoincidentFilters`, and the hidden layers after it.
        protocol: The window's length and sample rate.
        flow: The size of the flow.
        bounds: Those of the training prior. The weights mean nothing under any others.
    """

    def __init__(self, model: Model, protocol: Protocol, flow: Flow, bounds: Bounds) -> None:
        super().__init__()
        self.coordinates = Coordinates(bounds)
        self.backbone = Backbone(model, protocol)
        self.hidden, width = hidden_layers(model)
        size = len(INFERRED)
        couplings = [
            zuko.flows.GeneralCouplingTransform(
                size,
                width,
                _RATIO_AND_SPINS ^ bool(index % 2),
                hidden_features=flow.widths,
                activation=nn.GELU,
            )
            for index in range(flow.couplings)
        ]
        mixture = zuko.mixtures.GMM(size, width, flow.components, epsilon=1e-3, hidden_features=())
        self.flow = zuko.lazy.Flow(couplings, mixture)

    @property
    def filters(self) -> CoincidentFilters:
        """The front end. Its `search` gives the `trigger` and the `features` that the methods below take."""
        assert isinstance(self.backbone.extractor, CoincidentFilters)
        return self.backbone.extractor

    def forward(self, trigger: Trigger, features: list[Tensor]) -> Tensor:
        """The flow's context for each window."""
        tokens = self.backbone.projection(self.filters.read(trigger.best, features))
        return self.hidden(self.backbone.encoder.summarise(tokens, None)).float()

    def log_prob(self, trigger: Trigger, features: list[Tensor], parameters: Tensor) -> Tensor:
        """The log density of `parameters` `(n, INFERRED)`, in the flow's centred and scaled coordinates.

        It differs from the density in physical units by a Jacobian, which no weight affects.
        """
        context, (centre, scale) = self(trigger, features), self._frame(trigger)
        with torch.autocast(context.device.type, enabled=False):
            return self.flow(context).log_prob((self.coordinates.unbounded(parameters) - centre) / scale)

    def posterior(self, trigger: Trigger, features: list[Tensor]) -> tuple[Distribution, Tensor, Tensor]:
        """The flow, a centre and a scale. A draw `z` stands for `coordinates.bounded(centre + scale * z)`."""
        return self.flow(self(trigger, features)), *self._frame(trigger)

    def _frame(self, trigger: Trigger) -> tuple[Tensor, Tensor]:
        """Roughly where the posterior lies, and how wide it is."""
        heaviest, furthest = self.coordinates.heaviest, self.coordinates.furthest
        mass, _, spin, _ = self.filters.sources[trigger.best].T
        zero, one = torch.zeros_like(mass), torch.ones_like(mass)
        time = (trigger.time / self.coordinates.latest).clamp(-0.8, 0.8)
        centre = [
            _open_log(mass.clamp(max=0.85 * heaviest), heaviest),
            zero,
            spin,
            zero,
            _open_log((trigger.distance / 2).clamp(1, 0.85 * furthest), furthest),
            time.atanh(),
        ]
        timing = (0.12 + mass / 400) / (1 - time.square())
        scale = [mass / 250 * (15 / trigger.snr).sqrt(), one, 0.4 * one, one, 0.7 * one, timing]
        return torch.stack(centre, dim=-1), torch.stack(scale, dim=-1)


def _open_log(value: Tensor, bound: float) -> Tensor:
    """`ln(value / bound)` far below the bound, and infinite at it."""
    return (value / bound).square().logit(_TINY) / 2


def _atanh(share: Tensor) -> Tensor:
    return share.clamp(_TINY - 1, 1 - _TINY).atanh()


def _probit(share: Tensor) -> Tensor:
    return torch.special.ndtri(share.clamp(_TINY, 1 - _TINY))
