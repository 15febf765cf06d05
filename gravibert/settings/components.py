"""Settings that name a class, which may be in the user's own package."""

import sys
from inspect import signature
from pkgutil import resolve_name
from typing import Any

from gravibert.errors import InputError, require, suggest

TARGET = "_target_"
"""The key that holds the class's dotted name, as in Hydra. The other keys are its keyword arguments."""

Component = dict[str, Any]

TASKS = {
    "regress": "gravibert.tasks.regression.Regression",
    "pretrain": "gravibert.tasks.pretraining.Pretraining",
    "denoise": "gravibert.tasks.denoising.Denoising",
    "posterior": "gravibert.tasks.posterior.PosteriorEstimation",
}
"""The short names of the tasks that come with gravibert."""


def component(name: str, value: Any) -> Component | None:
    """The setting `name` as a dict. A bare dotted name stands for that class with no arguments.

    >>> component("optimizer", "torch.optim.SGD")
    {'_target_': 'torch.optim.SGD'}
    """
    if value is None:
        return None
    value = {TARGET: value} if isinstance(value, str) else value
    require(
        isinstance(value, dict) and isinstance(value.get(TARGET), str),
        f"{name} needs a class, as in +{name}.{TARGET}=package.module.Class",
    )
    return dict(value)


def find_class(name: str, dotted: str, base: type = object) -> Any:
    """Import the class that the setting `name` gives as `package.module.Class`. It must extend `base`."""
    try:
        found = resolve_name(dotted)
    except (ImportError, AttributeError, ValueError) as error:
        raise InputError(f"{name}: cannot import {dotted} ({error})") from None
    require(
        isinstance(found, type) and issubclass(found, base),
        f"{name}: {dotted} is not a subclass of {base.__module__}.{base.__name__}",
    )
    return found


def task_name(task: str) -> str:
    """The dotted name of a task's class, from its short name or from the dotted name itself."""
    choices = suggest(task, TASKS) or f"; choose from {', '.join(TASKS)}, or give package.module.Class"
    require(task in TASKS or "." in task, f"there is no task '{task}'{choices}")
    return TASKS.get(task, task)


def construct(name: str, settings: Component, base: type, *arguments: Any, **defaults: Any) -> Any:
    """An instance of the class that the setting `name` describes.

    Args:
        name: The setting, for messages.
        settings: The class and its keyword arguments, which are passed on as plain data.
        base: What the class must extend. Nothing else is ever called.
        *arguments: What gravibert gives every class of this kind.
        **defaults: Keyword arguments that apply if the class takes them and `settings` does not give them.
    """
    kind = find_class(name, settings[TARGET], base)
    accepted = signature(kind)
    keywords = {key: value for key, value in defaults.items() if key in accepted.parameters}
    keywords |= {key: value for key, value in settings.items() if key != TARGET}
    try:
        accepted.bind(*arguments, **keywords)
    except TypeError as error:
        raise InputError(f"{name}: {settings[TARGET]} cannot take its settings: {error}") from None
    return kind(*arguments, **keywords)


def require_imported(settings: Component | None, source: object) -> None:
    """Refuse a class that the file `source` names, unless the user has imported its module.

    Importing a module runs it, and a file must not be able to choose what runs.
    """
    if settings is None:
        return
    module, _, name = settings[TARGET].replace(":", ".").rpartition(".")
    require(
        module in sys.modules and name in vars(sys.modules[module]),
        f"{source} needs a class from {module}; if you trust that module, import it first,"
        f" or give evaluate imports=[{module}]",
    )
