"""Progress bars and tables on the terminal."""

import logging
from collections.abc import Iterable, Iterator, Sequence
from typing import TypeVar

from rich import box
from rich.console import Console
from rich.progress import DownloadColumn, Progress, ProgressColumn, TransferSpeedColumn
from rich.table import Table

log = logging.getLogger(__name__)

T = TypeVar("T")

_LOGGED_BYTES = 20 * 10**6


def progress_bar(visible: bool = True, more: Sequence[ProgressColumn] = ()) -> Progress:
    """A bar on standard error that leaves no trace, and stays out of log files."""
    console = Console(stderr=True)
    columns = *Progress.get_default_columns(), *more
    return Progress(*columns, console=console, transient=True, disable=not (visible and console.is_terminal))


def track(items: Iterable[T], description: str, total: int) -> Iterator[T]:
    """Pass `items` through, under a progress bar."""
    with progress_bar() as bar:
        yield from bar.track(items, total=total, description=description)


def transfer(chunks: Iterable[bytes], name: str, done: int, total: int | None) -> Iterator[bytes]:
    """Pass a download through, `done` bytes into it. Without a terminal, a line every 20 MB is its bar."""
    with progress_bar(more=[DownloadColumn(), TransferSpeedColumn()]) as bar:
        task = bar.add_task(name, completed=done, total=total)
        for chunk in chunks:
            yield chunk
            bar.advance(task, len(chunk))
            done += len(chunk)
            if bar.disable and (done % _LOGGED_BYTES < len(chunk) or done == total):
                log.info("%s: %.1f%s MB", name, done / 1e6, f" of {total / 1e6:.1f}" if total else "")


def print_table(rows: Sequence[Sequence[str]], title: str, caption: str | None = None) -> None:
    """Print rows of text, the first of them the header."""
    table = Table(*rows[0], title=title, caption=caption, box=box.SIMPLE_HEAD, padding=(0, 1, 0, 0))
    table.title_justify = table.caption_justify = "left"
    table.columns[0].no_wrap = True
    for row in rows[1:]:
        table.add_row(*row)
    Console(markup=False, highlight=False).print(table)


def duration(seconds: float) -> str:
    """A time span in the unit that suits it.

    >>> duration(42), duration(600), duration(3e4), duration(1e7)
    ('42 s', '10 minutes', '8 hours', '116 days')
    """
    for unit, length in ("days", 86400), ("hours", 3600), ("minutes", 60):
        if seconds >= 2 * length:
            return f"{seconds / length:.0f} {unit}"
    return f"{seconds:.0f} s"
