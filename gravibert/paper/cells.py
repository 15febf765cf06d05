"""A table of our values, each beside the published one and the floor."""

from collections.abc import Sequence
from dataclasses import dataclass

import pandas as pd

from gravibert.report.comparison import Spread
from gravibert.report.scores import number


@dataclass(frozen=True)
class Cell:
    """One result over the seeds, with the values to compare it with.

    Args:
        values: One for each seed. `None` stands for a run that did not reach its target loss.
        floor: The Bayes floor, if the result is an error.
        published: The paper's value, if it gives one.
    """

    values: Sequence[float | str | None]  # one for each seed; None where a target was not reached
    floor: float | None = None
    published: float | str | None = None

    def summary(self) -> tuple[float | str, float | None]:
        """The mean over the seeds and their standard deviation. Where there is no mean, words say why."""
        reached = [value for value in self.values if value is not None]
        if not self.values:
            return "not run", None
        if len(reached) < len(self.values):
            share = f" in {len(self.values) - len(reached)} of {len(self.values)} seeds" if reached else ""
            return f"not reached{share}", None
        if isinstance(reached[0], str):
            return reached[0], None
        return Spread.of([float(value) for value in reached])

    def __str__(self) -> str:
        """
        >>> print(Cell([4.0, 6.0], floor=1.0, published=5.44), "|", Cell([None, 2.0]))
        5.00 ± 1.41 (paper 5.44, floor 1.00) | not reached in 1 of 2 seeds
        """
        value, spread = self.summary()
        text = value if isinstance(value, str) else str(Spread(value, spread))
        beside = [] if self.published is None else [f"paper {self.published}"]
        beside += [] if self.floor is None else [f"floor {number(self.floor)}"]
        return f"{text} ({', '.join(beside)})" if beside else text


Rows = dict[str, dict[str, Cell]]


@dataclass(frozen=True)
class Table:
    """One of the paper's tables.

    Args:
        key: Its name in `published.yaml`, such as `2a`.
        title: Its heading.
        note: The text under it.
        rows: The cells, by the name of their row and then of their column.
    """

    key: str
    title: str
    note: str
    rows: Rows

    def text(self) -> pd.DataFrame:
        """The cells as text, with the names of the rows as the index."""
        cells = {name: {column: str(cell) for column, cell in row.items()} for name, row in self.rows.items()}
        return pd.DataFrame.from_dict(cells, orient="index").rename_axis("Row")

    def records(self) -> pd.DataFrame:
        """A line for each cell, with its mean, spread, published value and floor in columns of their own."""
        lines = [
            (self.key, name, column, *cell.summary(), len(cell.values), cell.published, cell.floor, self.note)
            for name, row in self.rows.items()
            for column, cell in row.items()
        ]
        columns = ["table", "row", "column", "value", "spread", "seeds", "published", "floor", "note"]
        return pd.DataFrame(lines, columns=columns)
