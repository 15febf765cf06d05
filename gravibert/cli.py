"""What the commands share: Hydra composes typed settings, and a failure is one line."""

import logging
import os
import re
import sys
from collections.abc import Callable, Sequence
from dataclasses import asdict, field, is_dataclass, make_dataclass
from functools import partial
from typing import Any, TypeVar, cast, get_args, get_origin, get_type_hints

import hydra
from hydra.core.config_store import ConfigStore
from hydra.core.hydra_config import HydraConfig
from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.errors import HydraException, MissingConfigException, OverrideParseException
from hydra.types import RunMode
from omegaconf import DictConfig, OmegaConf
from omegaconf.errors import OmegaConfBaseException
from yaml import YAMLError

from gravibert.errors import GravibertError, InputError, suggest
from gravibert.settings.presets import CONF, with_extra

T = TypeVar("T")

_NO_SINGLE_VALUE = re.compile(r"\[.*|null|\$\{[\w.]+\}")  # a list, nothing, or another setting

log = logging.getLogger("gravibert")


def command(name: str, schema: type[T], run: Callable[[T], object]) -> None:
    """Call `run` with the settings of `conf/<name>.yaml` and the command line, once for each job.

    The YAML file lists `<name>_schema` and `command` among its defaults. What `run` returns goes to Hydra's
    sweeper.
    """
    ConfigStore.instance().store(name=f"{name}_schema", node=_opened(schema))
    os.environ["HYDRA_FULL_ERROR"] = "1"  # Hydra then hands its errors on

    @hydra.main(config_path=str(CONF), config_name=name, version_base="1.3")
    def job(config: DictConfig) -> object:
        del sys.argv[1:]  # importing bilby parses them
        sweep = HydraConfig.get().mode == RunMode.MULTIRUN
        if sweep and config.get("run_dir"):  # the jobs cannot share one folder, so each gets its own inside
            config.runs_dir, config.run_dir = config.run_dir, None
        try:
            return run(typed(config, schema))
        except (GravibertError, OSError) as error:
            if not sweep:
                sys.exit(f"error: {_one_line(error)}")
            log.error("Job failed: %s", error)  # the sweep goes on, and ends with its first failure
            raise

    try:
        sys.argv[1:] = _bracketed(sys.argv[1:], schema)
        job()
    except (GravibertError, HydraException, OmegaConfBaseException, YAMLError, OSError) as error:
        sys.exit(f"error: {_one_line(error)}")
    except RuntimeError as error:  # submitit's: no Slurm here, or a job that was rejected or killed
        if not (type(error).__module__.startswith("submitit") or '"srun"' in str(error)):
            raise
        sys.exit(f"error: {error}")
    except KeyboardInterrupt:
        sys.exit(130)


def compose(name: str, schema: type[T], *overrides: str) -> T:
    """The settings that a command makes of these overrides, for a script or a notebook."""
    ConfigStore.instance().store(name=f"{name}_schema", node=_opened(schema))
    try:
        with hydra.initialize_config_dir(str(CONF), version_base="1.3"):
            config = hydra.compose(name, _bracketed(overrides, schema), return_hydra_config=True)
    except HydraException as error:
        raise InputError(_one_line(error)) from None
    HydraConfig.instance().set_config(config)  # the files refer to Hydra's choices
    return typed(OmegaConf.masked_copy(config, [str(key) for key in config if key != "hydra"]), schema)


def overrides() -> list[str]:
    """This job's overrides, as typed."""
    return list(HydraConfig.get().overrides.task)


def typed(config: DictConfig | dict[str, Any], schema: type[T]) -> T:
    """An instance of the dataclass `schema`. Keys that it lacks are refused, even those added with `+`."""
    try:
        plain = cast(dict[str, Any], OmegaConf.to_container(OmegaConf.create(config), resolve=True))
        for name, kind in _open_sections(schema).items():
            if isinstance(plain.get(name), dict):
                plain[name] = with_extra(kind, plain[name])
        return cast(T, OmegaConf.to_object(OmegaConf.merge(OmegaConf.structured(schema), plain)))
    except OmegaConfBaseException as error:
        raise InputError(_one_line(error)) from None


def _open_sections(schema: type) -> dict[str, type]:
    """The sections that take further keys, such as `trainer`, which passes them on to Lightning."""
    return {
        name: hint
        for name, hint in get_type_hints(schema).items()
        if "extra" in getattr(hint, "__dataclass_fields__", ())
    }


def _opened(schema: type) -> type:
    """The schema with its open sections as plain dicts, so that Hydra lets a YAML file add keys to them."""

    def defaults(kind: type) -> dict[str, Any]:
        return {key: value for key, value in asdict(kind()).items() if key != "extra"}

    sections = [
        (name, dict[str, Any], field(default_factory=partial(defaults, kind)))
        for name, kind in _open_sections(schema).items()
    ]
    return make_dataclass(schema.__name__, sections, bases=(schema,)) if sections else schema


def _bracketed(arguments: Sequence[str], schema: type) -> list[str]:
    """The arguments, with one value for a list-valued setting made a list of one, which Hydra insists on."""
    lists = _list_settings(schema)
    sweep = not {"-m", "--multirun", "hydra.mode=MULTIRUN"}.isdisjoint(arguments)

    def bracketed(argument: str) -> str:
        key, equals, text = argument.partition("=")
        if not equals or key.lstrip("+") not in lists:
            return argument
        override = OverridesParser.create().parse_overrides([argument])[0]
        if override.is_sweep_override() and not (sweep and override.is_discrete_sweep()):
            return argument
        values = override.sweep_string_iterator() if override.is_sweep_override() else [text.strip()]
        return (
            f"{key}={','.join(each if _NO_SINGLE_VALUE.fullmatch(each) else f'[{each}]' for each in values)}"
        )

    return [bracketed(argument) for argument in arguments]


def _list_settings(schema: type) -> set[str]:
    """The dotted names of a dataclass's list-valued settings, at any depth."""
    names = set()
    for name, hint in get_type_hints(schema).items():
        for option in (hint, *get_args(hint)):
            if get_origin(option) is list:
                names.add(name)
            elif isinstance(option, type) and is_dataclass(option):
                names.update(f"{name}.{inner}" for inner in _list_settings(option))
    return names


def _one_line(error: BaseException) -> str:
    """The cause of an error, which Hydra spreads over several lines and exceptions."""
    if isinstance(error, MissingConfigException) and error.options:
        return f"no config '{error.missing_cfg_file}'; choose from {', '.join(error.options)}"
    if isinstance(error, OverrideParseException):
        key, _, value = error.override.partition("=")
        hint = f"; a value with = or letters beyond ASCII needs inner quotes, as in \"{key}='...'\"" * bool(
            value
        )
        return f"cannot read {error.override}{hint}"
    if "Key 'experiment' not in" in str(error):
        return "the experiment file must start with the line '# @package _global_'"
    cause: BaseException | None = error
    while cause is not None and not isinstance(cause, OmegaConfBaseException):
        cause = cause.__cause__
    if cause is None or not cause.full_key:
        return " ".join(str(error).split())
    if isinstance(cause, KeyError | AttributeError):
        known = getattr(cause.object_type, "__dataclass_fields__", None)
        if known is None:  # an open section
            hint = (
                suggest(str(cause.key), map(str, cause.parent_node or ()))
                or f"; to add it, write +{cause.full_key}"
            )
            return f"there is no setting '{cause.full_key}'{hint}"
        return f"there is no setting '{cause.full_key}'{suggest(str(cause.key), known)}"
    return f"{cause.full_key}: {str(cause).splitlines()[0]}"
