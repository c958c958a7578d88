import shutil

import nibabel
import pytest
import torch
from PIL import Image

from custom.api import analyse
from custom.command.configs import job_part, run_job
from custom.networks.weights import read_weights
from custom.scans.read import read_scan
from tests.jobs import QUICK_PRETRAIN, SMALL, load, read_rows, write, write_list
from tests.scans.forms import write_dicom


def test_a_bare_folder_is_enough_and_an_unreadable_scan_is_named(datalist, tmp_path, capsys):
    scans = shutil.copytree(datalist.parent / "scans", tmp_path / "scans")
    (scans / "broken.nii.gz").write_bytes(b"nothing")
    write_dicom(scans / "dicom", read_scan(scans / "p0.nii.gz"))
    settings = {**QUICK_PRETRAIN, "epoch_length": 40, "batch_size": 8, "patch_size": 64}
    run_job("pretrain", input=scans, output_dir=tmp_path / "out", **settings)
    printed = capsys.readouterr()
    assert "skipped" in printed.err
    assert "broken.nii.gz" in printed.err
    assert "of 6 scans" in printed.out
    first, last = read_rows(tmp_path / "out" / "history.csv")
    # The phantoms share one anatomy, so small views of them cannot be told apart.
    assert all(float(last[name]) < float(first[name]) for name in ("rotation", "reconstruction", "painted"))
    assert all(float(last[name]) > float(first[name]) + 0.05 for name in ("reconstruction_r2", "painted_dice"))
    assert read_weights(tmp_path / "out" / "model.pt").segmenter()
    assert float(last["feature_spread"]) > 0.1
    assert Image.open(tmp_path / "out" / "views.png").size == (8 * 32, 3 * 32)


def test_the_papers_recipe_learns_its_three_tasks_and_does_not_segment(datalist, tmp_path):
    settings = {**QUICK_PRETRAIN, "epoch_length": 30, "crop": False}
    run_job("pretrain", [*SMALL, "baselines/paper"], datalist=datalist, output_dir=tmp_path, **settings)
    first, last = read_rows(tmp_path / "history.csv")
    assert all(float(last[name]) < float(first[name]) for name in ("rotation", "reconstruction"))
    assert float(last["instance_accuracy"]) > 0.4, "chance is 0.25"
    assert float(last["rotation_accuracy"]) > 0.5
    assert not read_weights(tmp_path / "model.pt").segments


def test_the_shipped_weights_adapt_and_still_grade(datalist, tmp_path, phantom):
    settings = {**QUICK_PRETRAIN, "pixel_mm": None, "patch_size": 128, "max_epochs": 1}
    run_job(
        "pretrain", input=datalist.parent / "scans" / "p0.nii.gz", pretrained="shipped", output_dir=tmp_path, **settings
    )
    before, after = (
        analyse(phantom[0].hu, phantom[0].affine, checkpoint=each)[1] for each in ("shipped", tmp_path / "model.pt")
    )
    assert after["run"]["weights_sha256"] != before["run"]["weights_sha256"]
    assert after["opacity_percent"] == pytest.approx(before["opacity_percent"], abs=1)


def test_held_out_patients_are_left_out_by_path_name_voxels_and_dicom_identity(datalist, tmp_path):
    source, scans = datalist.parent / "scans", tmp_path / "scans"
    affine = nibabel.load(source / "p0.nii.gz").affine
    for name in ("p0", "p3"):
        write(scans / f"{name}.nii", load(source / f"{name}.nii.gz"), affine)
    shutil.copy(source / "p4.nii.gz", scans / "copy.nii.gz")
    write(scans / "P3" / "later.nii", load(source / "p3.nii.gz") + 1, affine)
    write(scans / "p33.nii", load(source / "p3.nii.gz") + 2, affine)
    tested = write_dicom(tmp_path / "tested", read_scan(source / "p1.nii.gz"), PatientID="7")
    write_dicom(scans / "follow_up", read_scan(source / "p2.nii.gz"), PatientID="7")
    held = [(scans / "p3.nii", "p3"), (source / "p4.nii.gz", "p4"), (tested, "x")]
    splits = {"validation": [], "test": [{"image": image, "patient": patient} for image, patient in held]}
    settings = {"datalist": write_list(tmp_path / "list.json", splits), "output_dir": tmp_path, "pixel_mm": 5}
    dataset = job_part("pretrain", "train#dataset", input=scans, **settings)
    assert [stack.entry["patient"] for stack in dataset.stacks] == ["p0", "p33"]


@pytest.mark.parametrize("baseline", ["rotation", "memory_bank", "moco", "simclr", "masked", "plain_pretrain"])
def test_each_baseline_trains_what_it_should(datalist, pretrained, tmp_path, baseline):
    def run(learning_rate):
        settings = {**QUICK_PRETRAIN, "epoch_length": 6 if baseline == "plain_pretrain" else 25, "weight_decay": 0.0}
        if baseline == "simclr":
            settings["crop"] = False  # the phantoms share one anatomy, so their crops cannot be told apart
        folder, overlays = tmp_path / str(learning_rate), [*SMALL, "baselines/paper", f"baselines/{baseline}"]
        run_job("pretrain", overlays, datalist=datalist, output_dir=folder, learning_rate=learning_rate, **settings)
        return read_weights(folder / "model.pt").state, float(read_rows(folder / "history.csv")[-1]["loss"])

    (untrained, control), (trained, loss) = run(0.0), run(3e-3)
    assert trained.keys() == {name for name in read_weights(pretrained).state if not name.startswith("output_block")}
    moved = {name for name in trained if not torch.equal(trained[name], untrained[name])}
    assert "unet.input_block.conv1.conv.weight" in moved
    assert ("unet.output_block.conv.conv.weight" in moved) == (baseline in ("masked", "plain_pretrain"))
    assert ("turn.weight" in moved) == (baseline in ("rotation", "plain_pretrain"))
    # A bank or a queue lags behind the features, so its loss needs far more steps to fall below the control's.
    if baseline not in ("memory_bank", "moco"):
        assert loss < 0.95 * control
