"""What a posterior network was trained on. Its checkpoint stores this, so later defaults cannot change it."""

from dataclasses import asdict, dataclass
from typing import Any

from gravibert.data.lvk.window import WINDOW, Window
from gravibert.errors import InputError, require
from gravibert.nn.heads.flow import INFERRED
from gravibert.physics.parameters import BOUNDS, DETECTORS, Bounds
from gravibert.trained.checkpoint import Checkpoint

DOMAIN_KEY = "domain"
"""The checkpoint's entry that holds `Domain.record()`."""

#: The domain of every checkpoint that stores none. These values describe existing files: never change them.
_VERSION_1 = {
    "bounds": {
        "chirp_mass": [15, 130],
        "mass_ratio": [0.125, 1],
        "chi_1": [-0.99, 0.99],
        "chi_2": [-0.99, 0.99],
        "luminosity_distance": [100, 10_000],
        "geocent_time": [-0.1, 0.1],
    },
    "window": {
        "sample_rate": 1024,
        "duration": 1,
        "merger_time": 0.8125,
        "segment_duration": 4,
        "minimum_frequency": 20.0,
        "maximum_frequency": 512.0,
    },
    "detectors": ["H1", "L1", "V1"],
}


@dataclass(frozen=True)
class Domain:
    """The sources and the data that a posterior network knows.

    Attributes:
        bounds: The range of each parameter in the training prior, in the order of `INFERRED`.
        window: How the network's input is cut from the strain.
        detectors: The detector of each row of that input.
    """

    bounds: Bounds
    window: Window
    detectors: tuple[str, ...]

    @classmethod
    def current(cls) -> "Domain":
        """The domain of a network that is trained now."""
        return cls({name: BOUNDS[name] for name in INFERRED}, WINDOW, DETECTORS)

    def record(self) -> dict[str, Any]:
        """The domain as builtins, for a checkpoint."""
        return {
            "bounds": {name: list(bounds) for name, bounds in self.bounds.items()},
            "window": asdict(self.window),
            "detectors": list(self.detectors),
        }


def stored_domain(checkpoint: Checkpoint) -> Domain:
    """The domain in a posterior checkpoint, or that of version 1 if the file holds none.

    Any bounds can be used. A window or a list of detectors that this code cannot cut is refused by name.
    """
    record, path = checkpoint.content.get(DOMAIN_KEY, _VERSION_1), checkpoint.path
    try:
        bounds = {name: (low, high) for name, (low, high) in record["bounds"].items()}
        ordered = all(low < high for low, high in bounds.values())
        domain = Domain(bounds, Window(**record["window"]), tuple(record["detectors"]))
    except (AttributeError, KeyError, TypeError, ValueError) as error:
        raise InputError(f"{path} holds a domain that gravibert cannot use: {error}") from None
    require(
        tuple(bounds) == INFERRED and ordered,
        f"{path} must hold a lower and an upper bound for each of {', '.join(INFERRED)}, not {bounds}",
    )
    for name, ours in asdict(WINDOW).items():
        theirs = getattr(domain.window, name)
        require(
            theirs == ours,
            f"{path} was trained with window.{name}={theirs}, but this gravibert can cut only {ours}",
        )
    require(
        domain.detectors == DETECTORS,
        f"{path} was trained with detectors={list(domain.detectors)},"
        f" but this gravibert can cut windows only for {list(DETECTORS)}",
    )
    return domain
