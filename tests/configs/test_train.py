import os
import subprocess
import sys
import time
from functools import partial

import nibabel
import pytest
import torch
from monai.bundle import ConfigParser

from custom.api import analyse
from custom.command.configs import job_config, job_part, run_job
from custom.data.datalist import read_datalist
from custom.networks.weights import read_weights
from custom.training.loss import PartialDiceBCELoss
from tests.jobs import (
    QUICK_PRETRAIN,
    QUICK_TRAIN,
    ROOT,
    SHIPPED,
    SMALL,
    bundle_run,
    bundle_words,
    load,
    python,
    read_json,
    read_rows,
    refused,
    torchrun,
    write,
    write_list,
)


def train(datalist, folder, overlays=SMALL, **settings):
    run_job("train", overlays, datalist=datalist, output_dir=folder, **{**QUICK_TRAIN, **settings})
    return read_weights(folder / "model.pt")


def test_training_learns_keeps_the_best_epoch_and_is_evaluated(datalist, tmp_path):
    settings = {
        **QUICK_TRAIN,
        "max_epochs": 3,
        "epoch_length": 40,
        "batch_size": 8,
        "learning_rate": 0.01,
        "plot": True,
    }
    done = bundle_run("train", SMALL, datalist=datalist, output_dir=tmp_path, **settings)
    assert done.returncode == 0, done.stderr
    rows = read_rows(tmp_path / "history.csv")
    best = max(rows, key=lambda row: float(row["val_lung_dice"]) + float(row["val_opacity_dice"]))
    assert f"from epoch {best['epoch']}" in done.stdout
    assert sorted(file.name for file in tmp_path.glob("[!.]*")) == [
        "cache",
        "curves.png",
        "history.csv",
        "model.pt",
        "split.json",
        "validation.json",
    ]
    run_job("evaluate", datalist=datalist, checkpoint=tmp_path / "model.pt", output_dir=tmp_path)
    (case,) = read_json(tmp_path / "metrics.json")["cases"]
    assert case["patient"] == "p4"
    assert case["lung_dice"] > 0.8
    assert {"opacity_precision", "opacity_recall", "opacity_hd95_mm", "percent_error"} <= case.keys()


@pytest.mark.parametrize("overlays", [["networks/paper", "baselines/plain_train"], ["networks/unetpp"]])
def test_a_checkpoint_knows_its_network(datalist, tmp_path, overlays):
    network = train(datalist, tmp_path, overlays, max_epochs=1).segmenter()
    assert type(network).__name__.startswith("BasicUNet")
    assert read_weights(tmp_path / "model.pt").design["outputs"] == ["lung", "opacity"]


def test_fine_tuning_takes_its_design_from_the_pretrained_weights(datalist, pretrained, tmp_path):
    tuned = train(datalist, tmp_path, [], pretrained=pretrained, pixel_mm=None, label_fraction=0.3, learning_rate=0.0)
    start = read_weights(pretrained)
    assert tuned.design | {"painted": True, "taught": False, "view_size": 64} == start.design
    assert torch.equal(tuned.state["bottleneck.conv1.conv.weight"], start.state["unet.bottleneck.conv1.conv.weight"])
    used = read_datalist(tmp_path / "split.json")["training"]
    assert ["label" in entry for entry in used] == [True, False, False]
    assert sum(entry["weight"] for entry in used[1:]) == pytest.approx(1.5), "0.6 of the draws"


def test_the_patients_beyond_the_label_fraction_give_no_mask_to_fine_tuning(datalist, pretrained, tmp_path):
    settings = {"datalist": datalist, "output_dir": tmp_path, "label_fraction": 0.3}
    _, *others = job_part("train", "train#dataset", pretrained=pretrained, **settings).stacks
    guessed = job_part("pretrain", "train#dataset", datalist=datalist, output_dir=tmp_path, pixel_mm=5.0).stacks
    labels = {stack.entry["patient"]: stack.read()["label"] for stack in guessed}
    assert [torch.equal(stack.read()["label"], labels[stack.entry["patient"]]) for stack in others] == [True, True]
    assert len(job_part("train", "train#dataset", pretrained="shipped", **settings).stacks) == 1


@pytest.fixture
def opacity_only(datalist, tmp_path):
    entry = read_datalist(datalist)["training"][0]
    affine = nibabel.load(entry["label"]).affine
    mask = write(tmp_path / "opacity.nii", load(entry["label"]) // 2, affine)
    return write_list(tmp_path / "list.json", [{"image": entry["image"], "opacity": mask, "patient": "a"}])


def test_a_model_that_never_saw_a_lung_mask_grades_no_scan(opacity_only, tmp_path, phantom):
    train(opacity_only, tmp_path)
    with refused("trained with no lung masks"):
        analyse(phantom[0].hu, phantom[0].affine, checkpoint=tmp_path / "model.pt")
    run_job("evaluate", datalist=opacity_only, split="all", checkpoint=tmp_path / "model.pt", output_dir=tmp_path)
    assert "opacity_dice" in read_json(tmp_path / "metrics.json")["mean"]


def test_the_shipped_weights_keep_their_lungs_when_tuned_on_opacity_alone(opacity_only, tmp_path, phantom):
    tuned = train(opacity_only, tmp_path, [], pretrained="shipped", pixel_mm=None, patch_size=128, epoch_length=10)
    assert tuned.sha256 != read_weights(SHIPPED).sha256
    report = analyse(phantom[0].hu, phantom[0].affine, checkpoint=tmp_path / "model.pt")[1]
    assert report["lung_ml"] == pytest.approx(3831, rel=0.05)


def test_the_label_job_fills_in_only_what_is_missing(opacity_only, tmp_path):
    run_job("label", datalist=opacity_only, output_dir=tmp_path / "out")
    (before,), (after,) = (read_datalist(path)["training"] for path in (opacity_only, tmp_path / "out/datalist.json"))
    assert after["opacity"] == before["opacity"]
    assert "model-labelled" in after["lung"].name
    assert load(after["lung"]).sum() * 3.4 * 3.5 * 8 / 1000 == pytest.approx(3831, rel=0.08)


def test_a_killed_run_resumes_to_the_weights_of_an_unbroken_one(datalist, tmp_path):
    settings = {**QUICK_TRAIN, "datalist": datalist, "max_epochs": 8, "epoch_length": 8}
    words = bundle_words("train", SMALL, output_dir=tmp_path / "a", **settings)
    with subprocess.Popen([sys.executable, *words], cwd=ROOT) as process:
        while not (tmp_path / "a" / "last.pt").exists() and process.poll() is None:
            time.sleep(0.005)
        process.kill()
    with refused(r"stopped run with other settings \(learning_rate\)"):
        run_job("train", SMALL, output_dir=tmp_path / "a", learning_rate=0.1, **settings)
    assert "resuming after epoch" in python(*words).stdout
    assert bundle_run("train", SMALL, output_dir=tmp_path / "b", **settings).returncode == 0
    assert read_weights(tmp_path / "a" / "model.pt").sha256 == read_weights(tmp_path / "b" / "model.pt").sha256
    assert len(read_rows(tmp_path / "a" / "history.csv")) == 8


def below_the_apex(entry, folder):
    """Above it a phantom is a trachea in even tissue, which one slice cannot tell from two solid lungs."""
    top, affine = load(entry["label"]).nonzero()[2].max() + 1, nibabel.load(entry["label"]).affine
    paths = {key: folder / key / entry[key].name for key in ("image", "label")}
    return {**entry, **{key: write(path, load(entry[key])[..., :top], affine) for key, path in paths.items()}}


def test_fine_tuning_saves_its_split_and_says_whether_it_helped(datalist, tmp_path, capsys):
    entries = [below_the_apex(entry, tmp_path) for part in read_datalist(datalist).values() for entry in part]
    settings = {"pretrained": "shipped", "pixel_mm": None, "patch_size": 128, "max_epochs": 1}
    train(write_list(tmp_path / "list.json", entries), tmp_path, [], learning_rate=0.3, **settings)
    assert "Training did not help" in capsys.readouterr().out
    verdict = read_json(tmp_path / "validation.json")
    assert verdict["before"]["lung_dice"] > 0.95 > verdict["after"]["lung_dice"]
    assert read_datalist(tmp_path / "split.json") == read_datalist(tmp_path / "list.json")
    run_job("evaluate", datalist=tmp_path / "split.json", checkpoint="shipped", distances=False, output_dir=tmp_path)
    assert read_json(tmp_path / "metrics.json")["weights_sha256"] == read_weights(SHIPPED).sha256


def test_a_finished_run_is_replaced_only_when_asked(datalist, tmp_path):
    first = train(datalist, tmp_path).sha256
    with refused("holds a finished run"):
        train(datalist, tmp_path, seed=1)
    assert read_weights(tmp_path / "model.pt").sha256 == first
    assert train(datalist, tmp_path, seed=1, overwrite=True).sha256 != first


def test_a_loss_that_is_not_finite_stops_the_run_and_keeps_the_checkpoint(datalist, tmp_path, monkeypatch):
    factors, forward = iter([1, 1, 1, 1, torch.nan]), PartialDiceBCELoss.forward
    monkeypatch.setattr(PartialDiceBCELoss, "forward", lambda *args: forward(*args) * next(factors))
    with refused("not finite at step 5"):
        train(datalist, tmp_path)
    assert not (tmp_path / "model.pt").exists()
    assert torch.load(tmp_path / "last.pt", weights_only=True)["epoch"] == 1
    assert read_weights(tmp_path / "best.pt").segments


def test_an_unreadable_validation_scan_is_found_before_training(datalist, tmp_path):
    splits = read_datalist(datalist)
    (tmp_path / "bad.nii.gz").write_bytes(splits["validation"][0]["image"].read_bytes()[:5000])
    splits["validation"][0]["image"] = tmp_path / "bad.nii.gz"
    with refused("bad.nii.gz"):
        train(write_list(tmp_path / "list.json", splits), tmp_path)
    assert not (tmp_path / "history.csv").exists()


@pytest.mark.parametrize(("job", "quick"), [("train", QUICK_TRAIN), ("pretrain", QUICK_PRETRAIN)])
def test_two_processes_draw_other_slices_and_agree_on_the_weights(datalist, tmp_path, job, quick):
    # The last step has run by the end of the last epoch, and the best weights are not yet restored.
    state = "[list(map(torch.clone, @network.parameters())), engine.state.batch['image']]"
    keep = f"lambda engine: torch.save({state}, @output_path / f'{{engine.state.rank}}.pt')"
    spy = {
        "run": [
            "$from ignite.engine import Events",
            f"$@train#trainer.on(Events.EPOCH_COMPLETED)({keep})",
            "$@train#trainer.run()",
        ]
    }
    files = [f"configs/{name}.json" for name in (job, *SMALL, "multi_gpu")] + [
        str(write_list(tmp_path / "spy.json", spy))
    ]
    words = bundle_words(job, datalist=datalist, output_dir=tmp_path, **quick)
    words[3], words[5] = "run", str(files)
    done = torchrun(*words)
    assert done.returncode == 0, done.stderr
    (first, batch), (second, other_batch) = (torch.load(tmp_path / f"{rank}.pt") for rank in (0, 1))
    assert all(map(torch.equal, first, second, strict=True))
    assert not torch.equal(batch, other_batch)
    assert read_weights(tmp_path / "model.pt").segments


def note_start(folder, _):
    (folder / str(os.getpid())).touch()


def test_a_worker_starts_once_and_changes_no_draw(datalist, tmp_path):
    """So a run with workers resumes to the same weights as well."""
    starts = tmp_path / "starts"
    starts.mkdir()
    settings = {"max_epochs": 3, "train#dataloader#worker_init_fn": partial(note_start, starts)}
    with_worker = train(datalist, tmp_path / "a", workers=1, **settings)
    assert len(list(starts.iterdir())) == 1
    assert with_worker.sha256 == train(datalist, tmp_path / "b", **settings).sha256


def test_the_order_of_a_configs_keys_changes_nothing(datalist, tmp_path):
    def backwards(item):
        return {key: backwards(item[key]) for key in reversed(item)} if isinstance(item, dict) else item

    def run():
        parser = ConfigParser(
            backwards(job_config("train", SMALL, datalist=datalist, output_dir=tmp_path, **QUICK_TRAIN))
        )
        for stage in ("initialize", "train"):
            parser.get_parsed_content(stage)

    run()
    with refused("holds a finished run"):
        run()
    assert read_weights(tmp_path / "model.pt").sha256 == train(datalist, tmp_path / "forwards").sha256
