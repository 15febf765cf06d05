"""Makes worker processes end when the process that they work for has ended."""

import multiprocessing
import os
import threading
import time
from functools import cache


@cache
def end_with(parent: int) -> None:
    """Start a thread that ends this process within half a second of its parent's end.

    A parent that is killed with SIGKILL cannot stop its workers itself.

    Args:
        parent: The process id of the parent.
    """

    def watch() -> None:
        while os.getppid() == parent:
            time.sleep(0.5)
        os._exit(1)

    threading.Thread(target=watch, daemon=True).start()


def end_with_launcher() -> None:
    """Apply `end_with` if this process is a worker, as the job of a parallel sweep is."""
    if multiprocessing.parent_process():
        end_with(os.getppid())
