"""The tables as Markdown, LaTeX, CSV and one HTML page."""

import re
from pathlib import Path

import pandas as pd

from gravibert.paper.cells import Table
from gravibert.paper.figures import Drawing
from gravibert.report.markup import csv_table, markdown_table
from gravibert.report.page import write_page
from gravibert.storage.files import atomic, write_text

_LATEX = {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}", "±": r"$\pm$"}
_LATEX |= {"<": r"\textless{}", ">": r"\textgreater{}", "|": r"\textbar{}", "[": "{[}"}


def write(folder: Path, tables: list[Table], drawings: list[Drawing]) -> None:
    """Write `tables.md`, `tables.tex`, `tables.csv` and `tables.html`, and a PNG file for each figure.

    Args:
        folder: Where they go. It is made if need be.
        tables: The tables, in order.
        drawings: The figures, in order.
    """
    for drawing in drawings:
        with atomic(folder / drawing.file_name) as partial:
            drawing.figure.savefig(partial, dpi=130)
    pictures = [f"![Figure {each.key}]({each.file_name})\n\n{each.caption}\n" for each in drawings]
    write_text(folder / "tables.md", "\n".join([*map(markdown, tables), *pictures]))
    write_text(folder / "tables.tex", "% Needs booktabs and adjustbox.\n" + "\n".join(map(latex, tables)))
    write_text(folder / "tables.csv", csv_table(pd.concat([table.records() for table in tables])))
    shown = [(table, grid(table)) for table in tables]
    write_page(
        folder / "tables.html", "tables.html", title="GraviBERT, reproduced", tables=shown, drawings=drawings
    )


def grid(table: Table) -> list[list[str]]:
    """A table's header and rows as text. Each row starts with its name.

    Args:
        table: The table.
    """
    text = table.text().reset_index()
    return [["", *text.columns[1:]], *text.to_numpy().tolist()]


def markdown(table: Table) -> str:
    """A table in Markdown, with its title and note.

    Args:
        table: The table.
    """
    return markdown_table(table.title, grid(table), table.note)


def latex(table: Table) -> str:
    """A table in LaTeX, with its title and note. It needs the packages booktabs and adjustbox.

    Args:
        table: The table.
    """
    header, *rows = (" & ".join(map(_escape, row)) + r" \\" for row in grid(table))
    columns = "l" + "r" * table.text().shape[1]
    body = [
        rf"\begin{{tabular}}{{{columns}}}",
        r"\toprule",
        header,
        r"\midrule",
        *rows,
        r"\bottomrule",
        r"\end{tabular}",
    ]
    fitted = [r"\begin{adjustbox}{max width=\textwidth}", *body, r"\end{adjustbox}"]
    title, note = rf"\textbf{{{_escape(table.title)}}}\par", rf"\par{{\small {_escape(table.note)}}}"
    unbroken = [r"\begin{minipage}{\textwidth}\centering", title, *fitted, note, r"\end{minipage}"]
    return "\n".join([r"\begin{center}", *unbroken, r"\end{center}", ""])


def _escape(text: str) -> str:
    return re.sub(r"[\\~^±&%$#_{}<>|\[]", lambda match: _LATEX.get(match[0], rf"\{match[0]}"), text)
