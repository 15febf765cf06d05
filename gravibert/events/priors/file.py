"""Reads bilby's prior files, as lines or as JSON, without running them.

bilby's own readers import any module that a file names. Here a file is parsed, never evaluated:
it may hold numbers, text, arithmetic on numbers and pi, and bilby's one-dimensional priors.
"""

import ast
import inspect
import json
import math
import operator
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from numbers import Real
from pathlib import Path
from typing import Any

import bilby
import numpy as np
from astropy import cosmology, units
from bilby.core.prior import DeltaFunction, Prior
from bilby.gw.cosmology import get_available_cosmologies

from gravibert.errors import InputError, require, suggest

Priors = dict[str, Prior]
"""bilby's priors and constraints, by the name of their parameter."""

MAX_BYTES = 10**7
"""The size of the largest prior file that is read."""

_UNPARSED = SyntaxError, ValueError, RecursionError, MemoryError
_CLASSES = {
    name: getattr(module, name)
    for module, names in {
        bilby.core.prior: "Beta Cauchy Constraint Cosine DeltaFunction Gaussian HalfGaussian HalfNormal "
        "Interped LogGaussian LogNormal LogUniform Lorentzian Normal PowerLaw Sine Triangular "
        "TruncatedGaussian TruncatedNormal Uniform",
        bilby.gw.prior: "AlignedSpin UniformComovingVolume UniformInComponentsChirpMass "
        "UniformInComponentsMassRatio UniformSourceFrame",
    }.items()
    for name in names.split()
}
_COSMOLOGIES = {
    model.__name__: model
    for model in (cosmology.FlatLambdaCDM, cosmology.LambdaCDM, cosmology.FlatwCDM, cosmology.wCDM)
}
_CONSTANTS = {"pi": math.pi, "inf": math.inf, "nan": math.nan}
_FUNCTIONS: dict[str, Any] = {
    **dict.fromkeys(("radians", "deg2rad"), math.radians),
    **{"cos": math.cos, "sin": math.sin, "arccos": math.acos, "arcsin": math.asin, "sqrt": math.sqrt},
    **{"float64": float, "int64": int, "array": np.array, "Unit": str},  # as `to_file` writes values
}
_OPERATORS: dict[type, Any] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Div: operator.truediv,
    ast.Pow: math.pow,
    ast.USub: operator.neg,
    ast.UAdd: operator.pos,
}


def read_prior_file(path: Path) -> Priors:
    """The priors in a file of lines or of JSON, under the names that the file gives them."""
    require(path.is_file(), f"there is no prior file {path}")
    require(path.stat().st_size <= MAX_BYTES, f"{path} is too large for a prior file")
    text = path.read_text("utf-8-sig", errors="replace")
    priors = (parse_json_priors if text.lstrip().startswith("{") else parse_priors)(text, str(path))
    require(priors, f"{path} holds no priors")
    return priors


def parse_priors(text: str, source: str) -> Priors:
    """Read lines of `name = Prior(...)` or `name = number`.

    Args:
        text: The lines.
        source: What messages call the file.

    >>> parse_priors("psi = Uniform(minimum=0, maximum=np.pi / 2)", "text")["psi"].maximum
    1.5707963267948966
    """
    try:
        statements = ast.parse(_code(text)).body
    except _UNPARSED as error:
        line = getattr(error, "lineno", None) or 1
        raise InputError(f"{source}, line {line}: expected name = Prior(...), in UTF-8 text") from None
    priors: Priors = {}
    for statement in statements:
        with _blaming(f"{source}, line {statement.lineno}"):
            name, value = _assignment(statement)
            require(name not in priors, f"{name} is given twice")
            priors[name] = _as_prior(value, name)
    return priors


def parse_json_priors(text: str, source: str) -> Priors:
    """Read what `PriorDict.to_json` writes. A value may also be a number, or a prior as a line would give it.

    Args:
        text: The JSON.
        source: What messages call the file.

    >>> parse_json_priors('{"chi_1": 0.5, "chi_2": "Uniform(0, 0.8)"}', "text")["chi_2"].maximum
    0.8
    """
    with _blaming(f"{source} cannot be read as JSON"):
        entries = json.loads(text, object_pairs_hook=_without_repeats)
    priors: Priors = {}
    for name, entry in entries.items():
        if name in ("__prior_dict__", "__module__", "__name__"):
            continue
        with _blaming(f"{source}, {name}"):
            is_line = isinstance(entry, str)
            value = _value(ast.parse(_code(entry), mode="eval").body) if is_line else _decoded(entry)
            priors[name] = _as_prior(value, name)
    return priors


@contextmanager
def _blaming(place: str) -> Iterator[None]:
    """Whatever bilby's classes raise at a wrong argument becomes one line."""
    try:
        yield
    except (*_UNPARSED, TypeError, ArithmeticError, AttributeError, LookupError) as error:
        raise InputError(f"{place}: {' '.join(str(error).split())[:200]}") from None


def _as_prior(value: Any, name: str) -> Prior:
    require(isinstance(value, Prior | int | float | str), "expected a prior or a number")
    return value if isinstance(value, Prior) else _built(DeltaFunction, [float(value)], {"name": name})


def _class_of(kind: str) -> type[Prior]:
    """The one place where a file's word becomes a class of bilby's."""
    require(kind in _CLASSES, f"{kind} is not a supported prior{suggest(kind, _CLASSES)}")
    return _CLASSES[kind]


def _built(kind: type[Prior], arguments: Sequence[Any], named: Mapping[str, Any]) -> Prior:
    given = inspect.signature(kind).bind_partial(*arguments, **named).arguments
    if isinstance(model := given.get("cosmology"), str):  # which bilby would look up among astropy's names
        known = get_available_cosmologies()
        require(model in known, f"{model} is not a known cosmology{suggest(model, known)}")
    for bound in "minimum", "maximum":
        require(isinstance(given.get(bound, 0), Real), f"{bound} must be a number, not {given.get(bound)!r}")
    prior = kind(**{key: value for key, value in given.items() if key != "latex_label"})
    require(prior.width >= 0, "its values must be numbers, and minimum must not exceed maximum")
    return prior


def _code(text: str) -> str:
    """The text without indentation, and without the backslashes of LaTeX, which Python takes for escapes."""
    return "\n".join(line.strip() for line in text.replace("\\", "/").splitlines())


def _assignment(statement: ast.stmt) -> tuple[str, Any]:
    match statement:
        case ast.Assign(targets=[ast.Name(id=name)], value=node):
            return name, _value(node)
    raise InputError("expected name = Prior(...)")


def _value(node: ast.expr) -> Any:
    match node:
        case ast.Constant(value=value):
            require(value is not Ellipsis, "bilby has cut this table short; save the prior with to_json")
            return value
        case ast.List(elts=items):
            return np.array([float(_value(item)) for item in items])
        case ast.Name(id=name) | ast.Attribute(attr=name) if name in _CONSTANTS:
            return _CONSTANTS[name]
        case ast.UnaryOp(op=op, operand=operand) if type(op) in _OPERATORS:
            return _OPERATORS[type(op)](float(_value(operand)))
        case ast.BinOp(left=left, op=op, right=right) if type(op) in _OPERATORS:
            return _OPERATORS[type(op)](float(_value(left)), float(_value(right)))
        case ast.Call(func=ast.Name(id=name) | ast.Attribute(attr=name), args=[only]) if name in _FUNCTIONS:
            return _FUNCTIONS[name](_value(only))
        case ast.Call(func=ast.Name(id=name) | ast.Attribute(attr=name), args=args, keywords=keywords):
            return _built(_class_of(name), [*map(_value, args)], {str(k.arg): _keyword(k) for k in keywords})
    raise InputError(f"'{ast.unparse(node)[:40]}' is neither a number, text nor a prior")


def _keyword(word: ast.keyword) -> Any:
    """bilby takes a word without its quotes, as in `cosmology=Planck15`."""
    match word:
        case ast.keyword(arg="latex_label"):
            return None
        case ast.keyword(arg="name" | "unit" | "boundary" | "cosmology", value=ast.Name(id=text)):
            return text
    return _value(word.value)


def _without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    entries: dict[str, Any] = {}
    for name, value in pairs:
        require(name not in entries, f"{name} is given twice")
        entries[name] = value
    return entries


def _decoded(entry: Any) -> Any:
    """bilby marks each object in its JSON. The module that it names beside the mark is ignored."""
    match entry:
        case {"__prior__": True, "__name__": str(kind), "kwargs": named}:
            return _built(_class_of(kind), [], _each_decoded(named))
        case {"__array__": True, "content": values}:
            return np.array(values, float)
        case {"__astropy_unit__": True, "unit": str(unit)}:
            return unit
        case {"__astropy_quantity__": True, "value": value, "unit": str(unit)}:
            return units.Quantity(value, unit)
        case {"__cosmology__": True, "cosmology": {"__name__": str(kind)}}:
            require(kind in _COSMOLOGIES, f"the cosmology must be one of {', '.join(_COSMOLOGIES)}")
            return _COSMOLOGIES[kind](**_each_decoded(entry, "__cosmology__", "cosmology", "meta"))
    require(not isinstance(entry, dict), "expected a prior or a number, as bilby's to_json writes them")
    return entry


def _each_decoded(named: Any, *ignored: str) -> dict[str, Any]:
    return {key: _decoded(value) for key, value in named.items() if key not in ignored}
