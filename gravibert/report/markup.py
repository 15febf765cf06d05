"""Tables as Markdown and CSV. Text from a user's files stays text in both: never markup or a formula."""

import re
from collections.abc import Sequence

import pandas as pd

# An underscore between two letters or digits, as in mass_1, is no markup.
_MARKUP = re.compile(r"[\\`*<\[~|&$]|(?<![^\W_])_|_(?![^\W_])")
_FORMULA = re.compile(r"\s*[=+@-]")


def markdown_table(title: str, rows: Sequence[Sequence[str]], note: str) -> str:
    """A table in Markdown, between a heading and a note.

    Args:
        title: The heading.
        rows: The text of each cell, row by row. The first row is the header.
        note: The paragraph under the table.
    """
    header, *body = rows
    lines = [f"| {' | '.join(map(_plain, row))} |" for row in (header, ["---"] * len(header), *body)]
    return "\n".join([f"### {_plain(title)}", "", *lines, "", _plain(note), ""])


def csv_table(table: pd.DataFrame) -> str:
    """A table as CSV. Text that a spreadsheet would compute gets an apostrophe in front.

    Args:
        table: The cells and their column names. The index is left out.
    """
    return table.map(_no_formula).rename(columns=_no_formula).to_csv(index=False)


def _plain(text: str) -> str:
    return _MARKUP.sub(r"\\\g<0>", " ".join(text.split()))


def _no_formula(value: object) -> object:
    return f"'{value}" if isinstance(value, str) and _FORMULA.match(value) else value
