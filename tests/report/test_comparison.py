import json
import math
import shutil
from pathlib import Path

import pandas as pd
import pytest

from gravibert import tables
from gravibert.cli import compose
from gravibert.errors import InputError
from gravibert.report.comparison import compare
from gravibert.settings import Tables
from gravibert.storage.files import stamp, write_json
from gravibert.storage.folder import claim

ROOT = Path(__file__).parents[2]


@pytest.fixture
def finish(tmp_path):
    """Leave a finished run with these scores and settings."""

    def write(name, test, **settings):
        settings = {"task": "regress", "snr": 10.0, "seed": 0} | settings
        write_json(tmp_path / name / "metrics.json", stamp("metrics") | {"test": test, "settings": settings})

    return write


def test_seeds_are_averaged_under_the_settings_that_differ(finish, tmp_path):
    for name, lr, seed, mae in ("a", 10, 0, 4.0), ("deep/er/b", 10, 1, 6.0), ("c", 9, 0, 1.0):
        finish(name, {"mae": {"x": mae}, "signals": 6}, seed=seed, optim={"lr": lr, "steps": 5})
    table = compare(tmp_path)
    assert table.text() == [
        ["optim.lr", "seeds", "target", "test.mae", "test.signals"],
        ["9", "1", "x", "1.00", ""],
        ["9", "1", "(all)", "", "6"],
        ["10", "2", "x", "5.00 ± 1.41", ""],
        ["10", "2", "(all)", "", "6"],
    ]
    row = pd.read_csv(table.write(tmp_path / "out")[0]).iloc[2]
    assert row[["optim.lr", "seeds", "test.mae", "test.mae_std"]].tolist() == pytest.approx(
        [10, 2, 5, 2**0.5]
    )


def test_tasks_may_have_any_scores_targets_and_settings(finish, tmp_path):
    finish("ours", {"mae": {"mass_1": 2.0}}, protocol={"seed": 0})
    finish("other split", {"mae": {"mass_1": 3.0}}, protocol={"seed": 1})
    own = {"task": "my.Task", "protocol": {"seed": 0}, "head": {"width": 3, "depth": 2}, "targets": ["a"]}
    finish("own0", {"auc": {"a": math.nan}, "f1": {"a": 0.5}, "note": "text", "curve": [1, 2]}, **own)
    finish("own1", {"auc": {"a": 1.0}}, seed=1, **own)
    header, *rows = compare(tmp_path).text()
    assert header[:4] == ["task", "protocol.seed", "head", "targets"] and len(rows) == 3
    assert rows[0] == ["my.Task", "0", "yes", '["a"]', "2", "a", "nan ± nan", "0.500 (1 of 2)", ""]
    assert compare(tmp_path).frame()["test.f1_seeds"][0] == 1


def test_a_run_without_scores_keeps_its_row(finish, tmp_path):
    finish("run", {})
    assert compare(tmp_path).text() == [["seeds", "target"], ["1", "(all)"]]


def test_checkpoints_that_differ_only_in_their_seed_count_as_seeds(finish, tmp_path):
    def start(file, seed, ratio):
        return {"checkpoint": file, "checkpoint_settings": {"task": "pretrain", "seed": seed, "ratio": ratio}}

    finish("scratch", {"loss": 9.0}, inputs={})
    finish("tuned0", {"loss": 1.0}, inputs=start("a", 0, 0.1))
    finish("tuned1", {"loss": 3.0}, inputs=start("b", 1, 0.1), seed=1)
    finish("best", {"loss": 4.0}, inputs=start("c", 0, 0.3))
    finish("last", {"loss": 5.0}, inputs=start("d", 0, 0.3))
    frame = compare(tmp_path).frame().set_index("test.loss")
    assert frame["seeds"].to_dict() == {9: 1, 2: 2, 4: 1, 5: 1}
    assert frame.loc[2, ["checkpoint", "checkpoint.ratio"]].tolist() == ["yes", 0.1]
    assert frame.loc[[4, 5], "checkpoint_digest"].tolist() == ["c", "d"]


def test_every_kind_of_real_run_gets_rows_of_its_own(tmp_path):
    saved = sorted(ROOT.glob("experiments/results/compact/*/*.json"))
    for index, path in enumerate(saved):
        write_json(tmp_path / str(index) / "metrics.json", json.loads(path.read_bytes()))
    table = compare(tmp_path)
    assert len({str(row.settings) for row in table.rows}) == len(saved)
    assert {"task", "snr", "size", "detector", "checkpoint"} <= set(table.settings)
    assert not {"model", "optim", "model.width", "seed"} & set(table.settings)


def test_the_command_counts_what_it_skips_and_names_what_is_damaged(tmp_path, capsys):
    runs = shutil.copytree(ROOT / "tests/formats/v1/runs", tmp_path / "runs")
    first = next(runs.glob("scratch-*"))
    shutil.copytree(first, runs / "copy")
    (runs / "link").symlink_to(first)
    (runs / "loop").symlink_to(runs)
    with claim(runs / "cut off", {"task": "regress"}, ["metrics.json"]):
        write_json(runs / "cut off/wandb/run/files/config.yaml", {})
    damaged = {
        "cut": '{"format"',
        "foreign": "{}",
        "empty": json.dumps(stamp("metrics")),
        "versionless": '{"format": "gravibert/metrics"}',
        "newer": json.dumps(stamp("metrics", 99)),
    }
    for name, text in damaged.items():
        (runs / name).mkdir()
        (runs / name / "metrics.json").write_text(text)
    tables.run(compose("tables", Tables, f"results={runs}", f"out_dir={runs}/tables"))
    for text in capsys.readouterr().out, (runs / "tables/runs/runs.md").read_text():
        assert "Found 2 finished runs." in text and "model.name" in text and "luminosity_distance" in text
        assert "Skipped 2 event folders, 1 repeated run, 1 unfinished run." in text
        assert text.count("Left out") == len(damaged)
        assert all(f"/{name}/metrics.json" in text for name in damaged)


def test_a_users_text_is_no_markup_formula_or_control_code(finish, tmp_path):
    finish("a", {"<b>": {"@x": -1.0}}, **{"=key": "=1+1"})
    finish("b", {"<b>": {"@x": -2.0}}, **{"=key": "_a_ | \x1b[2J\n"})
    csv, markdown = (table := compare(tmp_path)).write(tmp_path / "out")
    assert csv.read_text().startswith(
        f"'=key,seeds,target,test.<b>,test.<b>_std,folder\n'=1+1,1,'@x,-1.0,,{tmp_path}"
    )
    assert r"| \_a\_ \| \\x1b\[2J\\n |" in markdown.read_text() and r"test.\<b>" in markdown.read_text()
    assert "\x1b" not in str(table)


def test_a_folder_without_finished_runs_says_what_it_holds(tmp_path):
    with pytest.raises(InputError, match=r"there is no folder .*missing"):
        compare(tmp_path / "missing")
    with claim(tmp_path, {}, ["metrics.json"]), pytest.raises(InputError, match="Skipped 1 unfinished run"):
        compare(tmp_path)
