"""Running many commands without paying for the imports of each.

A server imports the libraries once, and forks a process for each command. That process goes on as
`python -m` would, up to the interpreter's own exit. The server computes nothing, so a command inherits no
CUDA context, no thread pool of torch and no state from an earlier command. This is not `multiprocessing`'s
forkserver, whose children skip their exit handlers and change how their own workers are started.
"""

import gc
import os
import runpy
import signal
import subprocess
import sys
from collections.abc import Sequence
from contextlib import suppress
from importlib import import_module
from multiprocessing.connection import Connection, Pipe
from pathlib import Path
from typing import NamedTuple, Self

#: What a training command imports, at its start or on its way. W&B must stay out: importing it makes a
#: temporary folder, which the first command to end would delete for all the others.
TRAINING_MODULES = (
    "gravibert.cli",
    "gravibert.training.fit",
    "matplotlib.backends.backend_agg",
    "torch._dynamo",  # which torch's optimisers import
)


class _Command(NamedTuple):
    arguments: list[str]
    folder: Path
    log: Path | None


class ForkServer:
    """Runs commands one at a time. Use it in a `with` block; the server starts with the first command.

    Commands get the environment variables that this process had at that moment.

    Args:
        modules: What to import before the first command.
    """

    def __init__(self, modules: Sequence[str] = TRAINING_MODULES) -> None:
        self._modules = modules
        self._connection, self._far_end = Pipe()
        self._server: subprocess.Popen[bytes] | None = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        """Wait for the server, which first waits for a command that is still running or stopping."""
        self._connection.close()
        self._far_end.close()
        if self._server is not None:
            self._server.wait()

    def start(self, arguments: Sequence[str], folder: Path | None = None, log: Path | None = None) -> int:
        """Start a command, and return its process id.

        Args:
            arguments: What would follow `python -m`: a module, and then its arguments.
            folder: The command's working directory; by default, ours.
            log: A file for its output. The command then leads a process group of its own, like a batch job.
                Without one, it shares our terminal and gets our Ctrl-C.
        """
        if self._server is None:
            end = self._far_end.fileno()
            command = [sys.executable, "-u", "-m", __name__, str(end), *self._modules]
            self._server = subprocess.Popen(command, cwd=Path(__file__).parents[1], pass_fds=[end])
            self._far_end.close()
        self._connection.send((list(arguments), (folder or Path.cwd()).resolve(), log and log.resolve()))
        return self._receive()

    def wait(self, seconds: float | None = None) -> int | None:
        """The command's exit status, or minus the signal that ended it; `None` if it is still running.

        Args:
            seconds: How long to wait; by default, until it ends.
        """
        return self._receive() if self._connection.poll(seconds) else None

    def _receive(self) -> int:
        try:
            return self._connection.recv()
        except (EOFError, ConnectionError):
            raise ChildProcessError("the process that starts the jobs has ended") from None


def _serve(connection: Connection) -> _Command | None:
    """Returns in each forked process with its command, and in the server once the client has gone."""
    interrupt = signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C is for the command and the client
    with connection, suppress(EOFError, ConnectionError):
        while True:
            command = _Command(*connection.recv())
            if (pid := os.fork()) == 0:
                _prepare(command)
                signal.signal(signal.SIGINT, interrupt)
                connection.send(os.getpid())  # only now can its process group be signalled
                return command
            connection.send(os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1]))
    return None


def _prepare(command: _Command) -> None:
    os.chdir(command.folder)
    sys.path[0], sys.argv = str(command.folder), command.arguments
    if command.log is not None:
        os.setsid()
        with command.log.open("w") as file:
            os.dup2(file.fileno(), sys.stdout.fileno())
            os.dup2(file.fileno(), sys.stderr.fileno())


if __name__ == "__main__":
    _, descriptor, *names = sys.argv
    del sys.argv[1:]  # importing bilby parses them
    try:
        for name in names:
            import_module(name)
    except KeyboardInterrupt:
        sys.exit(130)
    gc.freeze()  # or each command's garbage collector would walk through every library, and copy its pages
    if forked := _serve(Connection(int(descriptor))):
        runpy.run_module(forked.arguments[0], run_name="__main__", alter_sys=True)
