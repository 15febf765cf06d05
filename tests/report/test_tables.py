import pandas as pd
import pytest

from gravibert.errors import InputError
from gravibert.paper import formats
from gravibert.paper.cells import Cell, Table
from gravibert.paper.results import SavedResults
from gravibert.paper.tables import build, race
from gravibert.physics.parameters import PARAMETERS
from gravibert.storage.files import stamp, write_json


def history(*losses, step=60):
    return {"history": [{"val/loss": loss, "seconds": step * (i + 1)} for i, loss in enumerate(losses)]}


def test_a_race_is_to_the_scratch_runs_best_loss():
    scratch, pretraining = history(5, 4, 3, 2, 2.5), {"train_seconds": 360}
    assert race(scratch, history(3, 2, 1), pretraining) == [2, 4, 2, 2, 0.5]
    assert race(scratch, history(3, 2.1), pretraining) == [2, 4, None, None, None]


@pytest.fixture
def tables(tmp_path):
    scale = {"name": "test", "note": "<i>50% & more</i>", "seeds": 2, "overrides": []}
    write_json(tmp_path / "scale.json", stamp("results") | scale)
    for size, count in ("small", 100), ("intermediate", 400), ("large", 1600):
        for sweep, seed, mae in (
            ("scratch", 0, 10),
            ("scratch", 1, 10),
            ("finetune", 0, 9),
            ("finetune", 1, 7),
        ):
            test = {kind: dict.fromkeys(PARAMETERS, mae) for kind in ("mae", "r2")} | {
                "scaled_mse": count**-0.5
            }
            run = {"test": test, "training_signals": count, "settings": {"seed": seed}, "hardware": "abacus"}
            write_json(tmp_path / sweep / f"{size}-snr10-seed{seed}.json", run)
    published = {"10": {"rows": {}}, "3": {"columns": ["Gain, SNR 10"], "rows": {"small, mass_1": [8]}}}
    return {table.key: table for table in build(SavedResults(tmp_path), published)}


def test_cells_hold_the_mean_and_spread_over_seeds(tables):
    assert tables["3"].text().loc["small, mass_1"].tolist() == ["20.0 ± 14.1 (paper 8)", "not run"]
    assert tables["eq22"].rows["SNR 10"]["alpha"].values == pytest.approx([0.5, 0.5])
    assert all(word in tables["3"].note for word in ("Scale: test", "Protocol: paper", "abacus", "Seeds: 2"))


def test_text_stays_text_in_every_format(tables, tmp_path):
    formats.write(tmp_path, [tables["3"]], [])
    assert "&lt;i&gt;50% &amp; more" in (tmp_path / "tables.html").read_text()
    assert r"50\% \& more" in (tmp_path / "tables.tex").read_text()
    assert r"small, mass\_1 & 20.0 $\pm$ 14.1" in (tmp_path / "tables.tex").read_text()
    assert r"\<i>50%" in (tmp_path / "tables.md").read_text()


def test_a_cell_from_someone_elses_results_is_no_markup_or_formula(tmp_path):
    cells = {"a": Cell(["=1+1"]), "b": Cell(["<img src=x> | \\input{x}"]), "c": Cell([-2.0])}
    formats.write(tmp_path, [Table("10", "Title", "", {"row": cells})], [])
    assert pd.read_csv(tmp_path / "tables.csv")["value"].tolist()[::2] == ["'=1+1", "-2.0"]
    assert r"| \<img src=x> \| \\input{x} |" in (tmp_path / "tables.md").read_text()
    assert r"\input" not in (tmp_path / "tables.tex").read_text()


def test_a_folder_without_results_says_what_makes_them(tmp_path):
    with pytest.raises(InputError, match="make reproduce-tables"):
        SavedResults(tmp_path)
