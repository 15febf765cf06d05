from dataclasses import replace
from pathlib import Path

import pytest

from gravibert.events.inputs import load_event
from gravibert.events.prediction import load_network
from gravibert.events.settings import Infer, Injection
from gravibert.flex.settings import Design, Settings, Training


@pytest.fixture(scope="session")
def open_data():
    folder = Path(__file__).parents[3] / "shared" / "data"
    if not folder.is_dir():
        pytest.skip("the open data are not beside the repository")
    return folder


@pytest.fixture(scope="session")
def quick():
    """Small draws. The training is not shortened, because a second cycle costs more than that would save."""
    return Settings(
        design=Design(prior_calls=1000),
        training=Training(epochs=50),
        check_samples=300,
        samples=600,
        scouts=2,
        max_missed_mass=0.05,
        retrain_calls=600,
        refine_stages=2,
    )


@pytest.fixture(scope="session")
def rough(quick):
    """One short cycle, for a refusal that comes before the question whether FLEX has converged."""
    return replace(quick, training=Training(epochs=10), max_cycles=1, scouts=0)


@pytest.fixture(scope="session")
def network():
    return load_network()


@pytest.fixture
def without_corner_plots(monkeypatch):
    """A corner plot takes longer than a prediction. The tests of each command's files still draw one."""
    monkeypatch.setattr("gravibert.report.event.corner_figure", lambda samples, truth: None)


@pytest.fixture(scope="session")
def simulate():
    """An injection at GPS 1e9 in these detectors."""

    def event(detectors="H1 L1", approximant="IMRPhenomD", **source):
        return load_event(
            Infer(
                gps=1e9, detectors=detectors.split(), approximant=approximant, injection=Injection(**source)
            )
        )

    return event
