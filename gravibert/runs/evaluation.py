"""Scoring a checkpoint on its own test set, or on another detector, approximant or SNR."""

import logging
from dataclasses import replace
from pathlib import Path

from gravibert.checkpoint import read_checkpoint
from gravibert.data.signals import Dataset
from gravibert.errors import require
from gravibert.folder import claim, is_finished
from gravibert.predictor import Predictor
from gravibert.runs import identity, pretrained, scoring
from gravibert.runs.simulation import announce_simulation
from gravibert.runs.tracking import log_results, tracked
from gravibert.settings import Data, Evaluate

log = logging.getLogger(__name__)


def evaluate(settings: Evaluate) -> Path:
    """Score the checkpoint, and return the run's folder."""
    checkpoint = read_checkpoint(settings.checkpoint or "")
    predictor = Predictor(checkpoint, settings.trainer)
    own, protocol = checkpoint.protocol, settings.protocol or checkpoint.protocol
    require(
        (own.name, own.samples, own.sample_rate) == (protocol.name, protocol.samples, protocol.sample_rate),
        f"{checkpoint.path} takes {own.samples} samples at {own.sample_rate} Hz under protocol={own.name}",
    )
    names = "detector", "approximant", "snr", "test_size"
    chosen = {
        name: checkpoint.settings[name] if getattr(settings, name) is None else getattr(settings, name)
        for name in names
    }
    dataset = Dataset(
        Data(protocol=protocol, cache_dir=settings.cache_dir, workers=settings.workers, **chosen)
    )
    pretrained.check_unseen(checkpoint, dataset)
    resolved = replace(settings, checkpoint=str(checkpoint.path.resolve()), protocol=protocol, **chosen)
    record = identity.record(resolved, dataset, checkpoint)
    folder = identity.run_folder(settings, "evaluate", checkpoint.model.name, record)
    if is_finished(folder, record, scoring.OUTPUTS):
        log.info("This run is finished already.")
        return folder
    announce_simulation(dataset, ["test"], settings.floor)
    with claim(folder, record), tracked(settings.logger, folder, "evaluate", record) as run:
        results = scoring.predict(predictor, dataset, settings)
        metrics = scoring.finish(folder, *results, {"train_seconds": 0.0, "history": []}, record)
        log_results(run, metrics, folder / "report.html")
    return folder
