"""What a tested model leaves: `predictions.h5`, `report.html` and `metrics.json`."""

from dataclasses import replace
from pathlib import Path
from typing import Any

from gravibert.data.corpus import Corpus
from gravibert.report.predictions import Results
from gravibert.report.run import write_report
from gravibert.report.scores import scores
from gravibert.settings import Scoring
from gravibert.storage.files import stamp, write_json
from gravibert.training.floor import cached_medians


def with_floor(results: Results, dataset: Corpus, settings: Scoring) -> Results:
    """The results with the exact posterior medians of the first test signals, if `floor` asks for them."""
    if not settings.floor:
        return results
    medians = cached_medians(dataset, min(settings.floor_size, dataset.counts["test"]))
    return results._replace(predictions=replace(results.predictions, floor=medians))


def finish(folder: Path, results: Results, facts: dict[str, Any], record: dict[str, Any]) -> dict[str, Any]:
    """Write the three outputs, and return the metrics. `metrics.json` comes last, and marks the run finished.

    Args:
        folder: The run's folder.
        results: What the test gave.
        facts: What the training cost, and its history.
        record: The run's settings, as in `config.yaml`.
    """
    test = scores(results.predictions) | results.scores
    metrics = stamp("metrics") | {"protocol": record["protocol"]["name"], "test": test}
    metrics |= facts | {"settings": record}
    results.predictions.write(folder / "predictions.h5", record)
    write_report(folder / "report.html", metrics, results.predictions)
    write_json(folder / "metrics.json", metrics)
    return metrics
