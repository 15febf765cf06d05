"""The rule for every run folder: the same settings resume, other settings are refused."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import yaml
from filelock import FileLock, Timeout

from gravibert.errors import InputError, require
from gravibert.storage.files import check_stamp, remove_partial_files, stamp, write_text

CONFIG = "config.yaml"


def is_finished(folder: Path, settings: Mapping[str, Any], outputs: Sequence[str]) -> bool:
    """Whether `folder` holds this very run, complete. Raises if it holds anything else. Writes nothing.

    `settings` are those that can change the result, as builtins. The last of `outputs` is written last.
    """
    require(folder.is_dir() or not folder.exists(), f"run_dir {folder} is a file")
    if not (folder / CONFIG).exists():
        foreign = [name for name in outputs if (folder / name).exists()]
        require(not foreign, f"{folder} already holds {', '.join(foreign)}; choose another run_dir")
        return False
    require_same(folder, differences(read_settings(folder), settings))
    return (folder / outputs[-1]).exists()


def require_same(folder: Path, changes: Sequence[str]) -> None:
    """Refuse a folder whose run differs from ours in these ways."""
    require(
        not changes,
        f"{folder} holds a run with other settings ({'; '.join(changes[:3])}); choose another run_dir",
    )


@contextmanager
def claim(folder: Path, settings: Mapping[str, Any], outputs: Sequence[str]) -> Iterator[bool]:
    """Yield whether the run is still to do. If so, its settings are recorded and other processes kept out."""
    if is_finished(folder, settings, outputs):
        yield False
        return
    folder.mkdir(parents=True, exist_ok=True)
    try:
        held = FileLock(folder / ".lock").acquire(blocking=False)
    except Timeout:
        raise InputError(f"another process is working in {folder}") from None
    with held:
        unfinished = not is_finished(folder, settings, outputs)  # by another process, a moment ago
        if unfinished:
            remove_partial_files(folder)
            write_text(folder / CONFIG, yaml.safe_dump(stamp("config") | dict(settings), sort_keys=False))
        yield unfinished


def read_settings(folder: Path) -> dict[str, Any]:
    path = folder / CONFIG
    try:
        content = yaml.safe_load(path.read_bytes())
    except yaml.YAMLError:
        raise InputError(f"{path} is not valid YAML") from None
    check_stamp(content if isinstance(content, dict) else {}, path, "config")
    return {key: value for key, value in content.items() if key not in stamp("config")}


def differences(there: Mapping[str, Any], here: Mapping[str, Any]) -> list[str]:
    """Each setting in which two nested mappings differ, in words.

    >>> differences({"optim": {"lr": 1, "steps": 5}}, {"optim": {"lr": 2, "steps": 5}})
    ['optim.lr is 1 there, 2 here']
    """
    old, new = flatten(there), flatten(here)
    return [
        f"{key} is {old.get(key)} there, {new.get(key)} here"
        for key in old | new
        if old.get(key) != new.get(key)
    ]


def flatten(nested: Mapping[str, Any], separator: str = ".") -> dict[str, Any]:
    flat: dict[str, Any] = {}
    for key, value in nested.items():
        if isinstance(value, Mapping):
            flat |= {f"{key}{separator}{inner}": leaf for inner, leaf in flatten(value, separator).items()}
        else:
            flat[key] = value
    return flat
