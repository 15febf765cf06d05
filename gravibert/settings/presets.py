"""The names of `conf/`, such as `detector="lv"` or `model="fast"`, for settings that Hydra did not make."""

from dataclasses import fields, is_dataclass
from pathlib import Path
from typing import Any, get_args, get_type_hints

import yaml

from gravibert.errors import require

_PACKAGE = Path(__file__).parents[1]
CONF = _PACKAGE / "conf" if (_PACKAGE / "conf").is_dir() else _PACKAGE.parent / "conf"  # wheel, or checkout


def apply_presets(settings: object, *groups: str) -> None:
    """Replace each of these settings that names a file in its group by what the file holds.

    A detector or approximant that has no file stands for itself. A file may bring a second section, as
    `protocol=lvk` brings `observing`; one that was given is kept.
    """
    for group in groups:
        if not isinstance(name := getattr(settings, group), str):
            continue
        types = get_type_hints(type(settings))
        files = {path.stem: path for path in sorted((CONF / group).glob("*.yaml"))}
        if name not in files:
            require(_plain(types[group]) is str, f"no {group} '{name}'; choose from {', '.join(files)}")
            continue
        content = yaml.safe_load(files[name].read_bytes())
        for key, value in (content if group in content else {group: content}).items():
            if key == group or (key in types and getattr(settings, key) is None):
                setattr(settings, key, _typed(value, _plain(types[key])))


def with_extra(kind: type, values: dict[str, Any]) -> dict[str, Any]:
    """For a dataclass with a field `extra`: these values, with those that it has no field for put there."""
    known = {each.name for each in fields(kind)}
    if "extra" not in known:
        return values
    extra = values.get("extra", {}) | {key: value for key, value in values.items() if key not in known}
    return {key: value for key, value in values.items() if key in known} | {"extra": extra}


def _plain(annotation: Any) -> Any:
    """`T`, of `T` or of `T | None`."""
    return get_args(annotation)[0] if type(None) in get_args(annotation) else annotation


def _typed(value: Any, kind: Any) -> Any:
    """A value from YAML as Hydra types it, so that both give a run the same name."""
    if value is None:
        return None
    if isinstance(kind, type) and is_dataclass(kind):
        types = get_type_hints(kind)
        return kind(
            **{key: _typed(each, _plain(types[key])) for key, each in with_extra(kind, value).items()}
        )
    return float(value) if kind is float else value
