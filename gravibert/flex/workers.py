"""A likelihood of one point, called on many, in this process or in several."""

import multiprocessing
import os
import signal
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from contextlib import contextmanager
from functools import partial

import numpy as np

Function = Callable[[np.ndarray], float]
Evaluate = Callable[[np.ndarray], Iterator[float]]
"""Yields a function's value at each row, in order, as soon as it is known."""

_LARGEST_TASK = 32
"""In rows. A run that is stopped waits for the tasks that have begun."""

_function: Function


@contextmanager
def workers(function: Function, processes: int) -> Iterator[Evaluate]:
    """Workers are started as bilby's own are, and get the function once. None outlives this process."""
    if processes == 1:
        yield partial(map, function)
        return
    pool = ProcessPoolExecutor(processes, initializer=_start, initargs=(function,))
    try:
        yield lambda rows: pool.map(
            _call, rows, chunksize=min(len(rows) // (4 * processes) + 1, _LARGEST_TASK)
        )
    finally:
        pool.shutdown(cancel_futures=True)


def _start(function: Function) -> None:
    global _function
    _function = function
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C reaches every process, and the parent handles it
    signal.signal(signal.SIGTERM, signal.SIG_DFL)
    threading.Thread(target=_end_with_parent, daemon=True).start()


def _end_with_parent() -> None:
    if parent := multiprocessing.parent_process():
        parent.join()
        os._exit(1)


def _call(row: np.ndarray) -> float:
    return _function(row)
