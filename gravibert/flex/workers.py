"""Evaluates a function of one point on many points, in this process or in several."""

import multiprocessing
import os
import signal
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from contextlib import contextmanager
from functools import partial

import numpy as np

#: A function of one row of parameter values.
Function = Callable[[np.ndarray], float]
#: A function of many rows, which yields the value of each in order as soon as it is known.
Evaluate = Callable[[np.ndarray], Iterator[float]]

# The most rows that a worker is sent at once. A run that is stopped waits for the tasks that have begun.
_LARGEST_TASK = 32

_function: Function


@contextmanager
def workers(function: Function, processes: int) -> Iterator[Evaluate]:
    """Yield an evaluator of `function`, backed by worker processes that never outlive this one.

    The workers are started in multiprocessing's default way, as bilby's own are.

    Args:
        function: The function of one row. It is sent to each worker only once.
        processes: The number of workers. With 1, none is started and this process does the work.
    """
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
    # Ctrl-C reaches every process, and only the parent should handle it.
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    signal.signal(signal.SIGTERM, signal.SIG_DFL)
    threading.Thread(target=_end_with_parent, daemon=True).start()


def _end_with_parent() -> None:
    if parent := multiprocessing.parent_process():
        parent.join()
        os._exit(1)


def _call(row: np.ndarray) -> float:
    return _function(row)
