"""Writes files atomically, and stamps each with its format and version."""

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
    """Write a file so that it appears either complete or not at all.

    Args:
        path: The file to create or replace. Missing folders are created.

    Yields:
        A temporary path to write to. It replaces `path` if the block ends without an exception, and is
            deleted otherwise.

    Raises:
        GravibertError: If the disk is full.
    """
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f".partial-{uuid.uuid4().hex[:8]}-{path.name}")
    try:
        yield partial
        with partial.open("rb") as file:
            # A network disk may report that it is full only now. This also guards against a power cut.
            os.fsync(file)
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
    """Yield a buffer in memory, which is written to `path` with `atomic` when the block ends.

    Use this with h5py and torch. When they write to a full disk themselves, h5py crashes the process and
    torch hides the cause.
    """
    yield (buffer := io.BytesIO())
    with atomic(path) as partial:
        partial.write_bytes(buffer.getbuffer())


def remove_partial_files(folder: Path, names: str = "*") -> None:
    """Delete the temporary files that `atomic` left behind in processes that were killed.

    Args:
        folder: Where to look. The caller must hold its lock, so that no other process is writing there.
        names: A glob pattern for the names that the files would have had when complete.
    """
    for partial in folder.glob(f".partial-????????-{names}"):
        partial.unlink()


def write_text(path: Path, text: str) -> None:
    """Write text to a file atomically, as UTF-8."""
    with atomic(path) as partial:
        partial.write_text(text, encoding="utf-8")


def write_json(path: Path, content: Mapping[str, Any]) -> None:
    """Write a mapping to a file atomically, as indented JSON."""
    write_text(path, json.dumps(content, indent=2) + "\n")


def read_json(path: Path) -> dict[str, Any]:
    """Read a file that holds a JSON object. Raises `InputError` if its content is damaged."""
    try:
        return dict(json.loads(path.read_bytes()))
    except (TypeError, ValueError) as error:
        raise InputError(f"{path} is damaged: {error}") from None


def stamp(kind: str, version: int = 1) -> dict[str, Any]:
    """The entries that identify a stored file: its format, the format's version and gravibert's version.

    Args:
        kind: What the file is, such as `config` or `waveforms`.
        version: The version of that kind's format.
    """
    return {"format": f"gravibert/{kind}", "format_version": version, "gravibert_version": __version__}


def check_stamp(content: Mapping[str, Any], path: Path, kind: str, version: int = 1) -> None:
    """Raise `InputError` if a file is of another kind, or of a format that is too new to read.

    Args:
        content: The file's entries, among which are those of `stamp`.
        path: The file, which the message names.
        kind: What the file is expected to be.
        version: The newest version of the format that the caller can read.
    """
    require(content.get("format") == f"gravibert/{kind}", f"{path} is not a gravibert {kind} file")
    require(
        content["format_version"] <= version,
        f"{path} was written by the newer gravibert {content.get('gravibert_version')}; upgrade to open it",
    )


def read_stamped(path: Path, kind: str) -> dict[str, Any]:
    """Read a JSON file, and check with `check_stamp` that it is version 1 of this kind."""
    content = read_json(path)
    check_stamp(content, path, kind)
    return content


def digest(settings: object) -> str:
    """Ten hexadecimal digits that identify anything that JSON can hold, whatever the order of its keys.

    Run folders and caches are named with this digest, so it must never change.
    """
    return hashlib.sha256(json.dumps(settings, sort_keys=True).encode()).hexdigest()[:10]


def file_digest(path: Path) -> str:
    """The first ten hexadecimal digits of the SHA-256 of a file's content."""
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()[:10]
