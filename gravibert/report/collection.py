"""Finding the finished runs in a folder, and saying what else is there."""

import os
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from gravibert.errors import InputError, require
from gravibert.storage.files import digest, read_stamped
from gravibert.storage.folder import CONFIG, read_settings

_METRICS = "metrics.json"


@dataclass
class Collection:
    """What a folder of runs holds.

    Args:
        runs: The content of each finished run's `metrics.json`, and its `folder`.
        skipped: How many folders of each other kind there are.
        unreadable: For each file that could not be read, a message that names it.
    """

    runs: list[dict[str, Any]] = field(default_factory=list)
    skipped: Counter[str] = field(default_factory=Counter)
    unreadable: list[str] = field(default_factory=list)

    def notes(self) -> list[str]:
        """Sentences that count the runs, count what was skipped, and name each unreadable file."""
        counts = ", ".join(_counted(count, kind) for kind, count in sorted(self.skipped.items()))
        return [
            f"Found {_counted(len(self.runs), 'finished run')}.",
            *([f"Skipped {counts}."] if counts else []),
            *(f"Left out: {message}." for message in self.unreadable),
        ]


def collect(root: Path) -> Collection:
    """Read every run in a folder, at any depth. A copy of a run, with its settings and seed, counts once.

    Args:
        root: The folder to search. Links are followed. Hidden folders and W&B's logs are passed over.
    """
    found, seen = Collection(), set()
    for folder in _folders(root, found.unreadable):
        try:
            if (folder / _METRICS).exists():
                metrics = _read_metrics(folder / _METRICS)
                if (key := digest(metrics["settings"])) in seen:
                    found.skipped["repeated run"] += 1
                else:
                    seen.add(key)
                    found.runs.append(metrics | {"folder": str(folder)})
            elif (folder / CONFIG).exists():
                found.skipped["event folder" if "gps" in read_settings(folder) else "unfinished run"] += 1
        except (InputError, OSError) as error:
            found.unreadable.append(str(error))
    return found


def _folders(root: Path, unreadable: list[str]) -> Iterator[Path]:
    """Each folder once, however many links lead to it."""
    visited = set()
    walk = os.walk(root, onerror=lambda error: unreadable.append(str(error)), followlinks=True)
    for name, inner, _ in walk:
        if (real := Path(name).resolve()) in visited:
            inner.clear()
            continue
        visited.add(real)
        inner[:] = sorted(each for each in inner if not each.startswith(".") and each != "wandb")
        yield Path(name)


def _read_metrics(path: Path) -> dict[str, Any]:
    try:
        metrics = read_stamped(path, "metrics")
    except (KeyError, TypeError):
        raise InputError(f"{path} is damaged: it has no valid format_version") from None
    for section in "settings", "test":
        require(isinstance(metrics.get(section), dict), f"{path} is damaged: it has no section '{section}'")
    return metrics


def _counted(count: int, noun: str) -> str:
    return f"{count} {noun}{'' if count == 1 else 's'}"
