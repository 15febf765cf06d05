"""Any folder of runs as one table: the settings that differ, and each test score over the seeds."""

import json
import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import pandas as pd

from gravibert.errors import require
from gravibert.report.collection import collect
from gravibert.report.markup import csv_table, markdown_table
from gravibert.report.scores import number
from gravibert.storage.files import digest, write_text
from gravibert.storage.folder import flatten

_EVALUATE = "evaluate"  # stands for the task of a run that only scored a checkpoint
_WHOLE_RUN = "(all)"  # stands for the target of a score that has none, such as the loss
_LEGEND = "A score is the mean ± the standard deviation over the seeds."

Section = dict[str, Any]


class Spread(NamedTuple):
    """The mean of a value over n seeds, and its standard deviation sqrt(sum (x - mean)^2 / (n - 1)).

    Args:
        mean: The mean. It is NaN if any seed gave NaN.
        std: The standard deviation, or `None` for a single seed.
    """

    mean: float
    std: float | None

    @classmethod
    def of(cls, values: Sequence[float]) -> "Spread":
        """Summarise the seeds.

        Args:
            values: One number for each seed.

        >>> print(Spread.of([4, 6]), "|", Spread.of([4]))
        5.00 ± 1.41 | 4.00
        """
        mean = sum(values) / len(values)  # the statistics module raises on NaN
        if len(values) == 1:
            return cls(mean, None)
        return cls(mean, math.hypot(*(value - mean for value in values)) / math.sqrt(len(values) - 1))

    def __str__(self) -> str:
        return number(self.mean) + ("" if self.std is None else f" ± {number(self.std)}")


@dataclass(frozen=True)
class Row:
    """One target's scores in the runs that differ only in their seeds.

    Args:
        settings: The value of each setting that has a column.
        seeds: The number of runs.
        target: What was predicted, such as `mass_1`; or `(all)`, for the scores of the whole run.
        scores: Each score's value in every run that has it.
        folder: Where the first of the runs is.
    """

    settings: list[Any]
    seeds: int
    target: str
    scores: dict[str, list[float]]
    folder: str


@dataclass(frozen=True)
class Comparison:
    """The table of a folder of runs.

    Args:
        settings: The dotted names of the settings that differ between the runs.
        rows: A row for each combination of those settings and each target.
        notes: Sentences that say what was found and what was skipped.
    """

    settings: list[str]
    rows: list[Row]
    notes: list[str]

    @property
    def scores(self) -> list[str]:
        """The names of the scores that any row has."""
        return list(dict.fromkeys(score for row in self.rows for score in row.scores))

    def text(self) -> list[list[str]]:
        """The header and then the rows, as text."""
        scores = self.scores
        header = [*self.settings, "seeds", "target", *(f"test.{score}" for score in scores)]
        body: list[list[Any]] = [
            [*row.settings, row.seeds, row.target, *(_cell(row, score) for score in scores)]
            for row in self.rows
        ]
        return [[_as_text(cell) for cell in line] for line in (header, *body)]

    def frame(self) -> pd.DataFrame:
        """The same rows with their numbers unrounded: `test.SCORE` is the mean, beside `test.SCORE_std`.

        A score that only some of a row's runs have also gets their count, as `test.SCORE_seeds`.
        """
        labels = pd.DataFrame(
            [[*map(_as_value, row.settings), row.seeds, row.target] for row in self.rows],
            columns=[*self.settings, "seeds", "target"],
            dtype=object,
        )
        folders = pd.Series([row.folder for row in self.rows], name="folder", dtype=object)
        return pd.concat([labels, pd.DataFrame(map(_numbers, self.rows)), folders], axis=1)

    def write(self, folder: Path) -> list[Path]:
        """Write `runs.csv` and `runs.md`, and return their paths.

        Args:
            folder: Where they go. It is made if need be.
        """
        csv, markdown = folder / "runs.csv", folder / "runs.md"
        write_text(csv, csv_table(self.frame()))
        write_text(markdown, markdown_table("Runs", self.text(), " ".join([_LEGEND, *self.notes])))
        return [csv, markdown]

    def __str__(self) -> str:
        """Aligned columns. Lines are never cut to the terminal's width, which would hide scores."""
        rows = self.text()
        widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
        lines = ["  ".join(map(str.ljust, row, widths)).rstrip() for row in rows]
        return "\n".join([*lines, "", _LEGEND, *map(_as_text, self.notes)])


def compare(folder: Path) -> Comparison:
    """Gather the finished runs in a folder into one table.

    Args:
        folder: Holds run folders at any depth, of any tasks.
    """
    require(folder.is_dir(), f"results: there is no folder {folder}; give a folder of runs, as results=runs")
    found = collect(folder)
    require(found.runs, " ".join([f"{folder} holds no finished run.", *found.notes()[1:]]))
    groups = _by_settings(found.runs)
    paths = list(_differing([settings for settings, _ in groups]))
    rows = [
        Row([_value_at(settings, path) for path in paths], len(runs), target, scores, runs[0]["folder"])
        for settings, runs in groups
        for target, scores in _by_target(runs).items()
    ]
    rows.sort(key=lambda row: [_order(value) for value in row.settings])
    return Comparison([".".join(path) for path in paths], rows, found.notes())


def _by_settings(runs: list[Section]) -> list[tuple[Section, list[Section]]]:
    """The runs that differ only in their seeds, with the settings that they share."""
    groups = defaultdict(list)
    for run in runs:
        groups[digest(_comparable(run["settings"]))].append(run)
    result = []
    for group in groups.values():
        shared = _comparable(group[0]["settings"])
        if len({_seeds(run["settings"]) for run in group}) == len(group):
            result.append((shared, group))
        else:  # the same seed on two checkpoints of one run, such as its best and its last, is no repeat
            by_file = defaultdict(list)
            for run in group:
                by_file[_value_at(run["settings"], ("inputs", "checkpoint"))].append(run)
            result += [(shared | {"checkpoint_digest": key}, each) for key, each in by_file.items()]
    return result


def _comparable(record: Section) -> Section:
    """A run's settings without its seed. A checkpoint is known by its own settings, and not by its file."""
    settings = {"task": _EVALUATE} | record
    settings.pop("seed", None)
    settings.pop("checkpoint", None)
    if parent := _parent(record):
        settings["checkpoint"] = _comparable(parent)
    if isinstance(inputs := record.get("inputs"), dict):
        of_parent = ("checkpoint", "checkpoint_settings") if parent else ()
        settings["inputs"] = {key: value for key, value in inputs.items() if key not in of_parent}
    return settings


def _parent(record: Section) -> Section | None:
    """The settings of the checkpoint that a run started from, or scored."""
    parent = _value_at(record, ("inputs", "checkpoint_settings"))
    return parent if isinstance(parent, dict) else None


def _seeds(record: Section) -> tuple[str, ...]:
    """The seed of a run, and those of the checkpoints behind it."""
    parent = _parent(record)
    return str(record.get("seed")), *(_seeds(parent) if parent else ())


def _differing(sections: list[Section]) -> Iterator[tuple[str, ...]]:
    """The path of each setting that differs. A section that only some runs have is one difference."""
    for key in dict.fromkeys(key for section in sections for key in section):
        # An evaluation has no settings of training, which is not a difference in each of them.
        values = [each.get(key) for each in sections if key in each or each.get("task") != _EVALUATE]
        inner = [value for value in values if isinstance(value, dict)]
        if len(inner) < len(values) and any(digest(value) != digest(values[0]) for value in values):
            yield (key,)
        yield from ((key, *path) for path in _differing(inner))


def _value_at(settings: Section, path: Sequence[str]) -> Any:
    value: Any = settings
    for key in path:
        value = value.get(key) if isinstance(value, dict) else None
    return value


def _by_target(runs: list[Section]) -> dict[str, dict[str, list[float]]]:
    """The numbers under `test`, by target and score, with a value from each run that has one."""
    targets: dict[str, dict[str, list[float]]] = {}
    for run in runs:
        for score, content in run["test"].items():
            for target, value in (
                flatten(content) if isinstance(content, dict) else {_WHOLE_RUN: content}
            ).items():
                if isinstance(value, int | float):
                    targets.setdefault(target, {}).setdefault(score, []).append(value)
    return targets or {_WHOLE_RUN: {}}


def _cell(row: Row, score: str) -> str:
    if not (values := row.scores.get(score)):
        return ""
    is_count = all(isinstance(value, int) and value == values[0] for value in values)
    text = str(values[0] if is_count else Spread.of(values))
    return text if len(values) == row.seeds else f"{text} ({len(values)} of {row.seeds})"


def _numbers(row: Row) -> dict[str, float | None]:
    numbers: dict[str, float | None] = {}
    for score, values in row.scores.items():
        numbers[f"test.{score}"], numbers[f"test.{score}_std"] = Spread.of(values)
        if len(values) < row.seeds:
            numbers[f"test.{score}_seeds"] = len(values)
    return numbers


def _as_value(setting: Any) -> Any:
    """A setting as one cell. Of a section, the cell says only that it is there."""
    if isinstance(setting, dict):
        return "yes"
    return json.dumps(setting, ensure_ascii=False) if isinstance(setting, list) else setting


def _as_text(value: Any) -> str:
    """A cell on one line, with control characters spelled out so that a terminal does not act on them."""
    text = "" if value is None else str(_as_value(value))
    return "".join(each if each.isprintable() else repr(each)[1:-1] for each in text)


def _order(setting: Any) -> tuple[bool, float | str]:
    """Numbers sort by their size, before anything else sorts by its text."""
    return (False, setting) if isinstance(setting, int | float) else (True, _as_text(setting))
