from pathlib import Path

import pytest

from custom.command.configs import run_job
from custom.experiments.grid import run_chain, scaled
from tests.jobs import SMALL, read_rows, write_list


def test_a_grid_shares_its_runs_and_resumes(datalist, tmp_path, capsys):
    rows = {"scratch": [{"job": "train"}], "tuned": [{"job": "pretrain"}, {"job": "train"}]}
    vary = {name: {"train": {"label_fraction": share}} for name, share in (("few", 0.3), ("all", 1.0))}
    grid = {"title": "T", "repeats": 2, "measures": {"Lung": "lung_dice"}, "rows": rows, "vary": vary}
    grid = write_list(tmp_path / "mine.json", {**grid, "then": [{"job": "evaluate", "distances": False}]})
    quick = {"overlays": SMALL, "pixel_mm": 5.0, "max_epochs": 1, "epoch_length": 2, "batch_size": 4}
    scale = write_list(
        tmp_path / "scale.json",
        {"train": {**quick, "patch_size": 32}, "pretrain": {**quick, "patch_size": 32, "view_size": 32}},
    )
    for started in (2 + 8 + 8, 0):
        run_job("experiment", grid=str(grid), datalist=datalist, scale=str(scale), output_dir=tmp_path)
        assert capsys.readouterr().out.count('"job"') == started
    runs = read_rows(tmp_path / "mine.csv")
    assert [run["row"] for run in runs[:4]] == ["few scratch", "few tuned", "all scratch", "all tuned"]
    assert len({run["model"] for run in runs}) == 8
    assert (tmp_path / "mine.md").read_text().count("±") == 4


@pytest.mark.parametrize(
    ("longer", "steps"),
    [(3, 150), ("pretrain", 50 + 75), ([{"job": "pretrain", "turns": 4, "painted_weight": 0}], 50 + 100)],
)
def test_a_control_gets_more_steps(longer, steps):
    # 100 steps of 8 x 4 views hold the pixels of 200 steps of 4 patches of twice the width.
    # With 2 views and a patch for each slice, they hold those of 150.
    scale = {
        "pretrain": {"max_epochs": 10, "epoch_length": 10, "batch_size": 4, "view_size": 32, "patch_size": 64},
        "train": {"max_epochs": 2, "epoch_length": 50, "batch_size": 4, "patch_size": 64},
    }
    assert scaled({"job": "train", "longer": longer}, scale)["epoch_length"] == steps


def test_each_round_labels_the_given_list_anew_and_trains_on_the_result(monkeypatch, tmp_path):
    lists = []

    def run_step(step, given, output_dir):
        lists.append(str(given["datalist"]))
        return Path(f"run{len(lists)}")

    monkeypatch.setattr("custom.experiments.grid.run_step", run_step)
    steps = [scaled({"job": job}, {}) for job in ("label", "train", "label", "train")]
    run_chain(steps, {"datalist": "mine.json"}, tmp_path, {})
    assert lists == ["mine.json", "run1/datalist.json", "mine.json", "run3/datalist.json"]
