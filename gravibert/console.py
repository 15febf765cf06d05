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

# Without a terminal, a download logs one line each time that this many bytes have arrived.
_LOGGED_BYTES = 20 * 10**6


def progress_bar(visible: bool = True, more: Sequence[ProgressColumn] = ()) -> Progress:
    """A progress bar on standard error, which is erased when it ends and is drawn only on a terminal.

    Args:
        visible: Whether to draw the bar at all.
        more: Columns to show after rich's default ones.
    """
    console = Console(stderr=True)
    columns = *Progress.get_default_columns(), *more
    return Progress(*columns, console=console, transient=True, disable=not (visible and console.is_terminal))


def track(items: Iterable[T], description: str, total: int) -> Iterator[T]:
    """Yield the items unchanged, while a progress bar counts them.

    Args:
        items: What to iterate over.
        description: The label of the bar.
        total: The number of items.
    """
    with progress_bar() as bar:
        yield from bar.track(items, total=total, description=description)


def transfer(chunks: Iterable[bytes], name: str, done: int, total: int | None) -> Iterator[bytes]:
    """Yield the chunks of a download unchanged, while a progress bar shows their size and speed.

    Without a terminal, a line is logged every 20 MB instead.

    Args:
        chunks: The bytes as they arrive.
        name: The label of the bar.
        done: The number of bytes that an earlier attempt has already fetched.
        total: The size of the whole file in bytes, or `None` if it is unknown.
    """
    with progress_bar(more=[DownloadColumn(), TransferSpeedColumn()]) as bar:
        task = bar.add_task(name, completed=done, total=total)
        for chunk in chunks:
            yield chunk
            bar.advance(task, len(chunk))
            done += len(chunk)
            if bar.disable and (done % _LOGGED_BYTES < len(chunk) or done == total):
                log.info("%s: %.1f%s MB", name, done / 1e6, f" of {total / 1e6:.1f}" if total else "")


def print_table(rows: Sequence[Sequence[str]], title: str, caption: str | None = None) -> None:
    """Print a table on standard output.

    Args:
        rows: The text of the cells. The first row is the header.
        title: The line above the table.
        caption: The line below the table, if any.
    """
    table = Table(*rows[0], title=title, caption=caption, box=box.SIMPLE_HEAD, padding=(0, 1, 0, 0))
    table.title_justify = table.caption_justify = "left"
    table.columns[0].no_wrap = True
    for row in rows[1:]:
        table.add_row(*row)
    Console(markup=False, highlight=False).print(table)


def duration(seconds: float) -> str:
    """A time span as text, in the largest unit of which it holds at least two.

    >>> duration(42), duration(600), duration(3e4), duration(1e7)
    ('42 s', '10 minutes', '8 hours', '116 days')
    """
    for unit, length in ("days", 86400), ("hours", 3600), ("minutes", 60):
        if seconds >= 2 * length:
            return f"{seconds / length:.0f} {unit}"
    return f"{seconds:.0f} s"
