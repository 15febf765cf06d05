"""Files that are whole or absent, and that say what they are."""

import errno
import hashlib
import io
import json
import os
import uuid
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from gravibert import __version__
from gravibert.errors import GravibertError, InputError, require


@contextmanager
def atomic(path: Path) -> Iterator[Path]:
    """Yield a name to write to; the file replaces `path` only once the block has ended well."""
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f".partial-{uuid.uuid4().hex[:8]}-{path.name}")
    try:
        yield partial
        with partial.open("rb") as file:
            os.fsync(file)  # a full network disk may say so only now, and a node may lose power
        partial.replace(path)
    except OSError as error:
        if error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
            raise GravibertError(
                f"the disk is full, so {path} was not written; the same command goes on"
            ) from None
        raise
    finally:
        partial.unlink(missing_ok=True)


@contextmanager
def buffered(path: Path) -> Iterator[io.BytesIO]:
    """`atomic`, by way of memory. On a full disk h5py crashes the process, and torch hides the cause."""
    yield (buffer := io.BytesIO())
    with atomic(path) as partial:
        partial.write_bytes(buffer.getbuffer())


def remove_partial_files(folder: Path, names: str = "*") -> None:
    """What killed writers left. The caller must hold the folder's lock."""
    for partial in folder.glob(f".partial-????????-{names}"):
        partial.unlink()


def write_text(path: Path, text: str) -> None:
    with atomic(path) as partial:
        partial.write_text(text, encoding="utf-8")


def write_json(path: Path, content: Mapping[str, Any]) -> None:
    write_text(path, json.dumps(content, indent=2) + "\n")


def read_json(path: Path) -> dict[str, Any]:
    try:
        return dict(json.loads(path.read_bytes()))
    except (TypeError, ValueError) as error:
        raise InputError(f"{path} is damaged: {error}") from None


def stamp(kind: str, version: int = 1) -> dict[str, Any]:
    """The entries that open every stored file."""
    return {"format": f"gravibert/{kind}", "format_version": version, "gravibert_version": __version__}


def check_stamp(content: Mapping[str, Any], path: Path, kind: str, version: int = 1) -> None:
    """Refuse a file of another kind, or of a format newer than `version`."""
    require(content.get("format") == f"gravibert/{kind}", f"{path} is not a gravibert {kind} file")
    require(
        content["format_version"] <= version,
        f"{path} was written by the newer gravibert {content.get('gravibert_version')}; upgrade to open it",
    )


def read_stamped(path: Path, kind: str) -> dict[str, Any]:
    content = read_json(path)
    check_stamp(content, path, kind)
    return content


def digest(settings: object) -> str:
    """A short, stable key for anything that JSON can hold."""
    return hashlib.sha256(json.dumps(settings, sort_keys=True).encode()).hexdigest()[:10]


def file_digest(path: Path) -> str:
    """A short key for a file's content."""
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()[:10]
