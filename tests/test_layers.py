import ast
from pathlib import Path

import pytest

PACKAGE = Path(__file__).parents[1] / "gravibert"
LAYERS = [
    {"errors", "findings", "console"},
    {"storage"},
    {"physics", "flex"},
    {"settings", "likelihood"},
    {"data", "nn", "report"},
    {"trained"},
    {"tasks", "events"},
    {"training"},
    {"paper"},
    {"cli", "__init__"},
    {"train", "evaluate", "simulate", "tables", "infer", "predict"},
]
DEPTH = {name: depth for depth, names in enumerate(LAYERS) for name in names}


def imports(path):
    for node in ast.walk(ast.parse(path.read_bytes())):
        if isinstance(node, ast.Import | ast.ImportFrom):
            prefix = f"{node.module}." if isinstance(node, ast.ImportFrom) else ""
            yield from (f"{prefix}{alias.name}".split(".") for alias in node.names)


@pytest.mark.parametrize("part", sorted(DEPTH))
def test_imports_run_one_way(part):
    paths = [*PACKAGE.glob(f"{part}.py"), *PACKAGE.glob(f"{part}/**/*.py")]
    names = [name for path in paths for name in imports(path)]
    ours = {name[1] for name in names if name[0] == "gravibert"} - {part, "__version__"}
    assert paths and all(DEPTH[other] < max(DEPTH[part], 1) for other in ours), ours
    assert part == "cli" or not any(name[0] in ("hydra", "omegaconf") for name in names)


def test_every_part_has_its_layer():
    parts = {path.relative_to(PACKAGE).parts[0].removesuffix(".py") for path in PACKAGE.rglob("*.py")}
    assert parts == set(DEPTH)
