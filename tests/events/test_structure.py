"""An event's data travel one way, and a check or a detector is added in one place, as the docs say."""

import ast
import re
from dataclasses import replace
from pathlib import Path

import pytest

import gravibert
from gravibert import events
from gravibert.errors import InputError
from gravibert.events.checks import questions
from gravibert.events.checks.questions import CHECKS
from gravibert.events.inputs import load_event
from gravibert.events.prediction import predict
from gravibert.events.settings import Infer, Injection, Predict
from gravibert.physics.sites import SITES
from tests.strain import merger_in_white_noise

PACKAGE = Path(events.__file__).parent
MANUAL = (Path(__file__).parents[2] / "docs/checks.md").read_text("utf-8")
STEPS = re.findall(r"`(\w+)`", re.sub(r"`(infer|predict|Event)`", "", events.__doc__))


@pytest.mark.parametrize("step", STEPS)
def test_a_step_imports_only_earlier_ones(step):
    """The order is that of the table in the package's docstring."""
    for path in [*PACKAGE.glob(f"{step}.py"), *PACKAGE.glob(f"{step}/*.py")]:
        nodes = [node for node in ast.parse(path.read_bytes()).body if isinstance(node, ast.ImportFrom)]
        names = [f"{node.module}.{alias.name}".split(".") for node in nodes for alias in node.names]
        used = {name[2] for name in names if name[:2] == ["gravibert", "events"]}
        assert used <= set(STEPS[: STEPS.index(step) + 1]), path


def test_every_module_has_its_step():
    assert {path.stem for path in PACKAGE.glob("[!_]*")} == set(STEPS)


def test_the_manual_lists_every_check():
    assert set(re.findall(r"(?m)^\| `(\w+)` \|", MANUAL)) == {check.name for check in CHECKS}


def test_the_manuals_new_check_refuses_and_can_be_overruled(simulate, network, request):
    scope = dict(vars(questions))
    exec("".join(re.findall(r"(?s)```py\n(.*?)```", MANUAL)), scope)
    CHECKS.insert(0, *scope["CHECKS"])
    request.addfinalizer(lambda: CHECKS.pop(0))
    segment = simulate("L1", snr=20).segment
    assert predict(segment, network).verdict.objection.check == "witness"
    assert Predict(event="GW150914", overrule=["witness"])
    answer = predict(segment, network, overrule=["witness"])
    assert answer.samples is not None and [each.check for each in answer.overruled] == ["witness"]


def test_one_line_adds_a_detector(monkeypatch):
    settings, series = Infer(detectors=["I1", "H1"], injection=Injection()), merger_in_white_noise(0, 16)[0]
    series.name = "I1:STRAIN"
    with pytest.raises(InputError, match="no default noise curve for I1"):
        load_event(settings)
    assert sorted(load_event(replace(settings, psd=["Aplus"] * 2)).segment.detectors) == ["H1", "I1"]
    monkeypatch.setitem(SITES, "I1", "Aplus")
    assert load_event(settings).segment.detectors == ("I1", "H1")
    with pytest.raises(InputError, match="and not I1; infer can"):  # so the channel's name was understood
        gravibert.predict_event([series], 16)
