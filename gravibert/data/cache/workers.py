"""Worker processes that end with the process they work for."""

import multiprocessing
import os
import threading
import time
from functools import cache


@cache
def end_with(parent: int) -> None:
    """End this process soon after its parent has ended. After SIGKILL, nobody else would tell it."""

    def watch() -> None:
        while os.getppid() == parent:
            time.sleep(0.5)
        os._exit(1)

    threading.Thread(target=watch, daemon=True).start()


def end_with_launcher() -> None:
    """The same for a job of a parallel sweep, which is itself a worker."""
    if multiprocessing.parent_process():
        end_with(os.getppid())
