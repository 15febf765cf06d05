"""The rule for every run folder: the same settings resume its run, and other settings are refused."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import yaml
from filelock import FileLock, Timeout

from gravibert.errors import InputError, require
from gravibert.storage.files import check_stamp, remove_partial_files, stamp, write_text

#: The name of the file in which a run folder records its settings.
CONFIG = "config.yaml"


def is_finished(folder: Path, settings: Mapping[str, Any], outputs: Sequence[str]) -> bool:
    """Whether a folder holds the complete run of these settings. Nothing is written.

    Args:
        folder: The run folder, which need not exist.
        settings: The settings that can change the result, as built-in types.
        outputs: The names of the files that the run writes. The last must be written last, because its
            presence marks the run as complete.

    Raises:
        InputError: If the folder holds a run with other settings, or holds outputs but no record of their
            settings.
    """
    require(folder.is_dir() or not folder.exists(), f"run_dir {folder} is a file")
    if not (folder / CONFIG).exists():
        foreign = [name for name in outputs if (folder / name).exists()]
        require(not foreign, f"{folder} already holds {', '.join(foreign)}; choose another run_dir")
        return False
    require_same(folder, differences(read_settings(folder), settings))
    return (folder / outputs[-1]).exists()


def require_same(folder: Path, changes: Sequence[str]) -> None:
    """Raise `InputError` if the run in a folder differs from the one that is asked for.

    Args:
        folder: The run folder, which the message names.
        changes: The differences in words, as `differences` gives them. The first three are shown.
    """
    require(
        not changes,
        f"{folder} holds a run with other settings ({'; '.join(changes[:3])}); choose another run_dir",
    )


@contextmanager
def claim(folder: Path, settings: Mapping[str, Any], outputs: Sequence[str]) -> Iterator[bool]:
    """Take a run folder for this process: lock it, clear partial files away and record the settings.

    Args:
        folder: The run folder, which is created if necessary.
        settings: The settings that can change the result, as built-in types.
        outputs: The names of the files that the run writes, as for `is_finished`.

    Yields:
        Whether the run still has to be done. A finished run is left as it is.

    Raises:
        InputError: If the folder holds another run, or another process is working in it.
    """
    if is_finished(folder, settings, outputs):
        yield False
        return
    folder.mkdir(parents=True, exist_ok=True)
    try:
        held = FileLock(folder / ".lock").acquire(blocking=False)
    except Timeout:
        raise InputError(f"another process is working in {folder}") from None
    with held:
        # Another process may have finished the run just before we took the lock.
        unfinished = not is_finished(folder, settings, outputs)
        if unfinished:
            remove_partial_files(folder)
            write_text(folder / CONFIG, yaml.safe_dump(stamp("config") | dict(settings), sort_keys=False))
        yield unfinished


def read_settings(folder: Path) -> dict[str, Any]:
    """The settings that a run folder has recorded, without the entries of the file's stamp."""
    path = folder / CONFIG
    try:
        content = yaml.safe_load(path.read_bytes())
    except yaml.YAMLError:
        raise InputError(f"{path} is not valid YAML") from None
    check_stamp(content if isinstance(content, dict) else {}, path, "config")
    return {key: value for key, value in content.items() if key not in stamp("config")}


def differences(there: Mapping[str, Any], here: Mapping[str, Any]) -> list[str]:
    """A phrase for each setting in which two nested mappings differ.

    Args:
        there: The settings that a folder has recorded.
        here: The settings that are asked for now.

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
    """Turn nested mappings into one dict, whose keys join the nested keys with `separator`."""
    flat: dict[str, Any] = {}
    for key, value in nested.items():
        if isinstance(value, Mapping):
            flat |= {f"{key}{separator}{inner}": leaf for inner, leaf in flatten(value, separator).items()}
        else:
            flat[key] = value
    return flat
