"""The keyword arguments that `bilby.run_sampler` and bilby_pipe hand to the plug-in."""

from collections.abc import Mapping
from dataclasses import dataclass, field, fields
from typing import Any

from bilby.core.sampler.base_sampler import NestedSampler
from bilby.core.utils import logger

from gravibert.errors import positive, require, suggest
from gravibert.flex.settings import Design, Settings, updated

# The other names that bilby's samplers accept for our options.
_SYNONYMS = (
    dict.fromkeys(NestedSampler.sampling_seed_equiv_kwargs, "seed")
    | dict.fromkeys(NestedSampler.npool_equiv_kwargs, "npool")
    | dict.fromkeys(NestedSampler.check_point_equiv_kwargs, "check_point_delta_t")
)
# Arguments that are ignored with a warning. bilby_pipe passes dynesty's defaults to any sampler, and users'
# scripts often keep such arguments when the sampler is changed.
_FOR_NESTED_SAMPLERS = {
    *NestedSampler.npoints_equiv_kwargs,
    *NestedSampler.walks_equiv_kwargs,
    *("naccept", "nact", "maxmcmc", "sample", "bound", "dlogz"),
    *("print_method", "print_progress", "check_point", "check_point_plot"),
}


def _wide_search() -> Settings:
    """The plug-in's defaults, which search more widely for modes since the likelihood may be anything."""
    return Settings(design=Design(prior_calls=20_000), scouts=16)


@dataclass
class Options:
    """The options of one run of the bilby plug-in.

    Attributes:
        settings: The settings of the FLEX cycle.
        seed: The seed of the run, or `None` to draw one from bilby's generator.
        npool: The number of processes that evaluate the likelihood. `None` means one.
        resume: Whether to go on with an earlier run of the same problem in `outdir`.
        check_point_delta_t: The seconds between saves of the likelihood values during a long batch.
    """

    settings: Settings = field(default_factory=_wide_search)
    seed: int | None = None
    npool: int | None = None
    resume: bool = True
    check_point_delta_t: float = 600.0

    def __post_init__(self) -> None:
        require((self.seed or 0) >= 0, f"flex.seed must be zero or more, not {self.seed}")
        positive(self, "flex.", "npool")


def read_options(arguments: Mapping[str, Any]) -> Options:
    """Check the keyword arguments that bilby hands to the sampler, and turn them into `Options`.

    Args:
        arguments: Fields of `Options`, under our names or bilby's. Fields of `Settings` may be given directly
            too, and they override those in `settings`. A value of `None` leaves the default.

    Raises:
        InputError: If a name is unknown, or a value is not allowed.
    """
    own, engine = ({each.name for each in fields(kind)} for kind in (Options, Settings))
    if ignored := [key for key in arguments if key in _FOR_NESTED_SAMPLERS]:
        logger.warning(f"FLEX ignores these arguments of nested samplers: {', '.join(ignored)}")
    given = {
        _SYNONYMS.get(key, key): value
        for key, value in arguments.items()
        if key not in ignored and value is not None
    }
    for key in given:
        require(key in own | engine, f"there is no setting 'flex.{key}'{suggest(key, own | engine)}")
    settings = updated(_wide_search(), given.pop("settings", {}))
    settings = updated(settings, {key: value for key, value in given.items() if key in engine})
    return updated(Options(settings), {key: value for key, value in given.items() if key in own})
