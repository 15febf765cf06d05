"""Tables 1 to 10, the scaling law of eq. 22, and what the padding gives away."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import product
from typing import Any

import numpy as np

from gravibert.paper.cells import Cell, Rows, Table
from gravibert.paper.results import BATCH_SIZES, SIZES, SNRS, TRANSFER_SIZES, Metrics, SavedResults
from gravibert.physics.parameters import PARAMETERS
from gravibert.storage.folder import flatten

_TIMES = (
    "The target is the scratch run's best validation loss; times are minutes until it is first reached."
    " The paper's speed-up leaves out the time spent pretraining."
)
_SCALING = "From scratch, the test loss falls as the training-set size to the power -alpha."
_PADDING = "MAE on the large set. The models are trained from scratch."
_GAINS = "A gain is the percentage by which the MAE falls."
_SUPERVISED = (
    "'Supervised' starts from the fine-tuned ET model, which has seen labels; the paper has no such column."
)


def build(results: SavedResults, published: dict[str, Any]) -> list[Table]:
    """Make every table. A cell whose runs are missing reads "not run".

    Args:
        results: What the sweeps saved.
        published: The paper's values, which map each table's key to its `columns` and `rows`.
    """

    def table(key: str, title: str, rows: Rows, note: str = "", protocol: str = "paper") -> Table:
        theirs = published.get(key, {"rows": {}})
        for name, values in theirs["rows"].items():
            for column, value in zip(theirs["columns"], values, strict=True):
                rows[name][column] = replace(rows[name][column], published=value)
        files = "latency.json" if key == "9" else "*/*.json"  # which may come from another machine
        return Table(key, title, f"{note} {results.provenance(protocol, files)}".strip(), rows)

    lv, phenom, transfer = "ET to LV", "SEOBNRv4 to IMRPhenomD", f"{_GAINS} {_SUPERVISED}"
    return [
        table("1", "Table 1. Time to converge", _convergence(results, SIZES, ""), _TIMES),
        table("2a", "Table 2a. From scratch", _accuracy(results, SIZES, "scratch")),
        table("2b", "Table 2b. Pretrained and fine-tuned", _accuracy(results, SIZES, "finetune")),
        table("3", "Table 3. Gain from pretraining", _gains(results), _GAINS),
        table("4", f"Table 4. {lv}", _transfer(results, "lv_"), transfer),
        table("5", f"Table 5. {lv}: time", _convergence(results, TRANSFER_SIZES, "lv_"), _TIMES),
        table("lv_zero_shot", f"Section 5.3. {lv}, zero-shot", _accuracy(results, ["large"], "lv_zero_shot")),
        table("6", f"Table 6. {phenom}, zero-shot", _accuracy(results, ["large"], "imrphenomd_zero_shot")),
        table("7", f"Table 7. {phenom}", _transfer(results, "imrphenomd_"), transfer),
        table("8", f"Table 8. {phenom}: time", _convergence(results, TRANSFER_SIZES, "imrphenomd_"), _TIMES),
        table("9", "Table 9. Latency", _latency(results), "As in the paper, 'MC dropout' is one pass."),
        table("10", "Table 10. Hyperparameters", _hyperparameters(results, list(published["10"]["rows"]))),
        table("eq22", "Equation 22. Scaling law", _scaling(results), _SCALING),
        table("padding", "What the padding gives away", _padding(results), _PADDING, "paper and blind"),
    ]


def _score(results: SavedResults, size: str, snr: int, sweep: str, kind: str, name: str) -> Cell:
    tests = [run["test"] for (run,) in results.seeds(size, snr, sweep)]
    floor = tests[0]["floor"][name] if kind == "mae" and tests and "floor" in tests[0] else None
    return Cell([test[kind][name] for test in tests], floor)


def _gain(results: SavedResults, size: str, snr: int, prefix: str, name: str) -> Cell:
    pairs = results.seeds(size, snr, f"{prefix}scratch", f"{prefix}finetune")
    return Cell(
        [100 * (1 - tuned["test"]["mae"][name] / scratch["test"]["mae"][name]) for scratch, tuned in pairs]
    )


def _accuracy(results: SavedResults, sizes: Sequence[str], sweep: str) -> Rows:
    columns = list(product(("mae", "r2"), SNRS))
    return {
        f"{size}, {name}": {
            f"{kind.upper()}, SNR {snr}": _score(results, size, snr, sweep, kind, name)
            for kind, snr in columns
        }
        for size, name in product(sizes, PARAMETERS)
    }


def _gains(results: SavedResults) -> Rows:
    return {
        f"{size}, {name}": {f"Gain, SNR {snr}": _gain(results, size, snr, "", name) for snr in SNRS}
        for size, name in product(SIZES, PARAMETERS)
    }


def _transfer(results: SavedResults, prefix: str) -> Rows:
    def row(size: str, name: str, snr: int) -> dict[str, Cell]:
        def mae(sweep: str) -> Cell:
            return _score(results, size, snr, prefix + sweep, "mae", name)

        gain = _gain(results, size, snr, prefix, name)
        cells = {
            "Scratch": mae("scratch"),
            "Fine-tuned": mae("finetune"),
            "Gain": gain,
            "Supervised": mae("supervised"),
        }
        return {f"{title}, SNR {snr}": cell for title, cell in cells.items()}

    return {
        f"{size}, {name}": row(size, name, SNRS[0]) | row(size, name, SNRS[1])
        for size, name in product(TRANSFER_SIZES, PARAMETERS)
    }


def _convergence(results: SavedResults, sizes: Sequence[str], prefix: str) -> Rows:
    columns = "Target loss", "Scratch", "Pretrained", "Speed-up", "Speed-up with pretraining"
    rows = {}
    for size, snr in product(sizes, SNRS):
        races = [
            race(*runs)
            for runs in results.seeds(size, snr, f"{prefix}scratch", f"{prefix}finetune", "pretrain")
        ]
        rows[f"{size}, SNR {snr}"] = {
            column: Cell([each[i] for each in races]) for i, column in enumerate(columns)
        }
    return rows


def race(scratch: Metrics, tuned: Metrics, pretraining: Metrics) -> list[float | None]:
    """Compare how soon two runs reach the lowest validation loss of the one from scratch.

    Args:
        scratch: The metrics of the run from scratch.
        tuned: The metrics of the fine-tuned run.
        pretraining: The metrics of the run that it started from.

    Returns:
        The target loss, the minutes t_scratch and t_tuned, the speed-up t_scratch / t_tuned, and
        t_scratch / (t_tuned + t_pretraining). The last three are `None` if the target was not reached.
    """
    target = lowest_loss(scratch)
    slow, quick = (first_reaching(run, target, "seconds") for run in (scratch, tuned))
    assert slow is not None
    if not quick:
        return [target, slow / 60, None, None, None]
    return [target, slow / 60, quick / 60, slow / quick, slow / (quick + pretraining["train_seconds"])]


def lowest_loss(run: Metrics) -> float:
    """A run's lowest validation loss.

    Args:
        run: Its metrics.
    """
    return min(row["val/loss"] for row in run["history"])


def first_reaching(run: Metrics, target: float, clock: str) -> float | None:
    """When a run's validation loss first fell to a target, or `None` if it never did.

    Args:
        run: Its metrics.
        target: The loss to reach.
        clock: The unit of the answer, `seconds` or `step`.
    """
    return next((row[clock] for row in run["history"] if row["val/loss"] <= target), None)


def _latency(results: SavedResults) -> Rows:
    columns = "Standard (ms)", "MC dropout (ms)", "Overhead (%)", "Throughput (1/s)"
    measured, rows = results.read("latency").get("seconds", {}), {}
    for size in BATCH_SIZES:
        cells = [Cell([])] * len(columns)
        if str(size) in measured:
            plain, dropout = measured[str(size)]
            cells = [
                Cell([value])
                for value in (1e3 * plain, 1e3 * dropout, 100 * (dropout / plain - 1), size / dropout)
            ]
        rows[f"batch {size}"] = dict(zip(columns, cells, strict=True))
    return rows


def _hyperparameters(results: SavedResults, keys: list[str]) -> Rows:
    """Each key has the form `stage: setting`. Its value is read from the record of that stage's run."""
    runs = results.seeds("large", SNRS[0], "pretrain", "finetune")[:1]
    ran = [
        flatten({"pretraining": first["settings"], "training": second["settings"]}) for first, second in runs
    ]
    return {
        key: {"Value": Cell([str(settings.get(key.replace(": ", "."))) for settings in ran])} for key in keys
    }


def _scaling(results: SavedResults) -> Rows:
    """The exponent of eq. 22, loss ~ size^-alpha, from a straight line through the logarithms."""

    def exponent(runs: tuple[Metrics, ...]) -> float:
        sizes, losses = np.log([(run["training_signals"], run["test"]["scaled_mse"]) for run in runs]).T
        return float(-np.polyfit(sizes, losses, 1)[0])

    def by_seed(snr: int) -> list[tuple[Metrics, ...]]:
        runs = [
            {run["settings"]["seed"]: run for (run,) in results.seeds(size, snr, "scratch")} for size in SIZES
        ]
        return [tuple(each[seed] for each in runs) for seed in runs[0] if all(seed in each for each in runs)]

    return {f"SNR {snr}": {"alpha": Cell([exponent(runs) for runs in by_seed(snr)])} for snr in SNRS}


def _padding(results: SavedResults) -> Rows:
    length_only = results.read("length_only")
    return {
        f"SNR {snr}, {name}": {
            "Model, paper protocol": _score(results, "large", snr, "scratch", "mae", name),
            "Unpadded length alone": Cell([length_only[str(snr)][name]] if length_only else []),
            "Model, blind protocol": _score(results, "large", snr, "blind", "mae", name),
        }
        for snr, name in product(SNRS, PARAMETERS)
    }
