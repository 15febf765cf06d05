"""FLEX: learn a log-likelihood with a small network, sample the network, and verify the result.

Nothing here knows of gravitational waves. Start from `run`, `Problem` and `Settings`.
"""

from importlib import import_module
from typing import Any

_HOMES = {
    "run": "cycle",
    "Problem": "problem",
    "Result": "result",
    "Settings": "settings",
    "Surrogate": "surrogate",
}
__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    """Import a public name on first use, because the commands need `Settings` long before torch."""
    if name not in _HOMES:
        raise AttributeError(name)
    return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)
