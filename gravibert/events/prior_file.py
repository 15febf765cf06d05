"""Reads bilby's prior files without running them.

bilby's own reader imports any module that a file names. Here a line is parsed, never evaluated:
it may hold numbers, text, arithmetic on numbers and pi, and bilby's one-dimensional priors.
"""

import ast
import math
import operator
from pathlib import Path
from typing import Any

import bilby
from bilby.core.prior import DeltaFunction, Prior

from gravibert.errors import InputError, require, suggest

MAX_BYTES = 100_000

_CLASSES = {
    name: getattr(module, name)
    for module, names in {
        bilby.core.prior: "Beta Cauchy Constraint Cosine DeltaFunction Gaussian HalfGaussian HalfNormal "
        "LogNormal LogUniform Normal PowerLaw Sine Triangular TruncatedGaussian TruncatedNormal Uniform",
        bilby.gw.prior: "AlignedSpin UniformComovingVolume UniformInComponentsChirpMass "
        "UniformInComponentsMassRatio UniformSourceFrame",
    }.items()
    for name in names.split()
}
_CONSTANTS = {"pi": math.pi, "inf": math.inf}
_OPERATORS: dict[type, Any] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Div: operator.truediv,
    ast.Pow: math.pow,
    ast.USub: operator.neg,
    ast.UAdd: operator.pos,
}


def read_prior_file(path: Path) -> dict[str, Prior]:
    require(path.is_file(), f"there is no prior file {path}")
    require(path.stat().st_size <= MAX_BYTES, f"{path} is too large for a prior file")
    return parse_priors(path.read_text("utf-8-sig", errors="replace"), str(path))


def parse_priors(text: str, source: str) -> dict[str, Prior]:
    """Lines of `name = Prior(...)` or `name = number`.

    >>> parse_priors("psi = Uniform(minimum=0, maximum=np.pi / 2)", "text")["psi"].maximum
    1.5707963267948966
    """
    code = "\n".join(line.strip() for line in text.replace("\\", "/").splitlines())  # LaTeX is no escape
    try:
        statements = ast.parse(code).body
    except (SyntaxError, ValueError, RecursionError, MemoryError) as error:
        line = getattr(error, "lineno", None) or 1
        raise InputError(f"{source}, line {line}: expected name = Prior(...), in UTF-8 text") from None
    priors: dict[str, Prior] = {}
    for statement in statements:
        try:
            name, prior = _assignment(statement)
            require(name not in priors, f"{name} is given twice")
        except (ValueError, TypeError, ArithmeticError, AttributeError, RecursionError) as error:
            raise InputError(f"{source}, line {statement.lineno}: {' '.join(str(error).split())}") from None
        priors[name] = prior
    require(priors, f"{source} holds no priors")
    return priors


def _assignment(statement: ast.stmt) -> tuple[str, Prior]:
    match statement:
        case ast.Assign(targets=[ast.Name(id=name)], value=node):
            value = _value(node)
            return name, value if isinstance(value, Prior) else DeltaFunction(float(value), name=name)
    raise InputError("expected name = Prior(...)")


def _value(node: ast.expr) -> Any:
    match node:
        case ast.Constant(value=value):
            return value
        case ast.Name(id=name) | ast.Attribute(attr=name) if name in _CONSTANTS:
            return _CONSTANTS[name]
        case ast.UnaryOp(op=op, operand=operand) if type(op) in _OPERATORS:
            return _OPERATORS[type(op)](float(_value(operand)))
        case ast.BinOp(left=left, op=op, right=right) if type(op) in _OPERATORS:
            return _OPERATORS[type(op)](float(_value(left)), float(_value(right)))
        case ast.Call(func=ast.Name(id=name) | ast.Attribute(attr=name), args=args, keywords=keywords):
            require(name in _CLASSES, f"{name} is not a supported prior{suggest(name, _CLASSES)}")
            named = {str(word.arg): _value(word.value) for word in keywords if word.arg != "latex_label"}
            prior = _CLASSES[name](*map(_value, args), **named)
            require(prior.width >= 0, "minimum must not exceed maximum")
            return prior
    raise InputError(f"'{ast.unparse(node)[:40]}' is neither a number, text nor a prior")
