"""Scoring a checkpoint on its own test set, or on another detector, approximant or SNR."""

import logging
from pathlib import Path

from gravibert.nn.hardware import memory_advice
from gravibert.settings import Evaluate
from gravibert.storage.folder import claim
from gravibert.trained.predictor import Predictor
from gravibert.trained.testing import regression_results
from gravibert.training import scoring
from gravibert.training.plan import OUTPUTS, plan_evaluation
from gravibert.training.simulation import announce_simulation
from gravibert.training.tracking import log_results, other_loggers, tracked

log = logging.getLogger(__name__)


@memory_advice()
def evaluate(settings: Evaluate) -> Path:
    """Score the checkpoint, and return the run's folder."""
    plan = plan_evaluation(settings)
    if plan.finished:
        log.info("This run is finished already.")
        return plan.folder
    assert plan.parent is not None
    predictor = Predictor(plan.parent, settings.trainer)
    loggers = other_loggers(settings.logger, plan.folder)
    announce_simulation(plan.dataset, ["test"], settings.floor)
    with claim(plan.folder, plan.record, OUTPUTS) as unfinished:
        if unfinished:
            with tracked(settings.logger, plan.folder, plan.kind, plan.record) as run:
                results = regression_results(predictor, plan.dataset.open("test"), settings.mc_passes)
                results = scoring.with_floor(results, plan.dataset, settings)
                facts = {"train_seconds": 0.0, "history": []}
                log_results(
                    run, loggers, scoring.finish(plan.folder, results, facts, plan.record), plan.folder
                )
    return plan.folder
