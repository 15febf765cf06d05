"""FLEX's files: a JSON header and plain arrays in one `.npz`, read without unpickling."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any
from zipfile import BadZipFile

import numpy as np

from gravibert.errors import InputError
from gravibert.storage.files import atomic, check_stamp, stamp


def save(path: Path, kind: str, header: Mapping[str, Any], arrays: Mapping[str, Any]) -> None:
    """Write one of FLEX's files atomically.

    Args:
        path: The file.
        kind: The kind of file, for its stamp.
        header: Any entries that JSON can hold.
        arrays: The arrays by name. None may be called `header`.
    """
    with atomic(path) as partial, partial.open("wb") as file:
        np.savez(file, header=json.dumps(stamp(kind) | dict(header)), **arrays)


def load(path: Path, kind: str) -> tuple[dict[str, Any], dict[str, np.ndarray]]:
    """Read a file that `save` wrote, and return its header and its arrays.

    Raises:
        InputError: If the file is damaged, is not of this `kind`, or has a newer format.
    """
    try:
        with path.open("rb") as file:
            arrays = dict(np.lib.npyio.NpzFile(file, allow_pickle=False))
        header = json.loads(str(arrays.pop("header")))
    except (BadZipFile, KeyError, ValueError):
        raise InputError(f"{path} is damaged, or is not a gravibert {kind} file") from None
    check_stamp(header, path, kind)
    return header, arrays
