import json
import os

import numpy as np
import pytest
import torch

from custom.api import analyse
from custom.command.configs import job_config, job_part, run_job
from custom.networks.design import build_unet, output_layer
from custom.networks.weights import read_weights, start_from
from tests.jobs import QUICK_PRETRAIN, SHIPPED, SMALL, read_rows, refused


def design(overlay):
    config = job_config("train", [f"networks/{overlay}"])
    return {**config["default_design"], "architecture": config["architecture"]}


def test_the_papers_widths_have_its_number_of_parameters():
    assert sum(p.numel() for p in build_unet(design("paper")).parameters()) == pytest.approx(3.8e6, rel=0.06)


def test_fine_tuning_takes_encoder_and_decoder_but_not_the_output(datalist, tmp_path):
    run_job("pretrain", [*SMALL, "baselines/paper"], datalist=datalist, output_dir=tmp_path, **QUICK_PRETRAIN)
    weights = read_weights(tmp_path / "model.pt")
    with refused("not fine-tuned"):
        weights.segmenter()
    state = (network := start_from(build_unet(weights.design), weights)).state_dict()
    lung, opacity = network.eval()(torch.rand(1, 3, 32, 32))[0]
    assert (lung.unique().tolist(), opacity.unique().tolist()) == ([-1], [-3])
    assert all(torch.equal(v, weights.state[f"unet.{k}"]) for k, v in state.items() if not k.startswith("output"))


def test_the_papers_reconstruction_starts_with_features_for_the_dark_and_for_the_bright():
    torch.manual_seed(0)
    weight, _ = output_layer(job_part("pretrain", "network", painted_weight=0).unet).parameters()
    assert 0.3 < (weight > 0).float().mean() < 0.7


def test_weights_that_do_not_fit_say_what_does_not(pretrained):
    with refused("does not fit the network in .* tensors; first, it lacks conv_0"):
        start_from(build_unet(design("paper")), read_weights(pretrained))
    weights = read_weights(pretrained)
    with refused(r"is \(8, 3, 3, 3\) in the file and \(8, 1, 3, 3\) in the network"):
        start_from(build_unet({**weights.design, "neighbours": 0}), weights)


class Payload:
    def __reduce__(self):
        return os.getcwd, ()


def later_release(state):
    text = json.dumps({"format_version": 2}).encode()
    return {**state, "design": torch.tensor(list(text), dtype=torch.uint8)}


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (lambda state: {"weight": torch.zeros(1)}, "does not say which network"),
        (lambda state: {**state, "code": Payload()}, "is not a model.pt"),
        (lambda state: {**state, "bias": torch.tensor(torch.nan)}, "bias is not finite"),
        (later_release, "later release"),
    ],
)
def test_other_files_are_refused(tmp_path, content, cause):
    torch.save(content(torch.load(SHIPPED, weights_only=True)), tmp_path / "model.pt")
    with refused(cause):
        read_weights(tmp_path / "model.pt")


def test_a_file_cut_short_is_refused(tmp_path):
    (tmp_path / "model.pt").write_bytes(SHIPPED.read_bytes()[:100_000])
    with refused("cut short"):
        read_weights(tmp_path / "model.pt")


def with_outputs(path, names):
    """The shipped network with its two channels swapped, under these names."""
    shipped = read_weights(SHIPPED)
    state = dict(shipped.state)
    for name, axis in {"output_block.weight": 1, "output_block.bias": 0}.items():
        state[name] = state[name].flip(axis)
    torch.save({**state, "design": build_unet({**shipped.design, "outputs": names}).design}, path)
    return path


def test_outputs_are_found_by_name(tmp_path, datalist):
    scan, swapped = datalist.parent / "scans" / "p0.nii.gz", with_outputs(tmp_path / "a.pt", ["opacity", "lung"])
    assert np.array_equal(analyse(scan, checkpoint=swapped)[0], analyse(scan)[0])
    with refused("no output named opacity"):
        analyse(scan, checkpoint=with_outputs(tmp_path / "b.pt", ["tumour", "lung"]))
    rows = []
    for start in (SHIPPED, swapped):
        settings = {"max_epochs": 1, "epoch_length": 1, "batch_size": 2, "plot": False, "overwrite": True}
        run_job("train", datalist=datalist, pretrained=start, output_dir=tmp_path, precision="float32", **settings)
        (row,) = read_rows(tmp_path / "history.csv")
        rows.append([float(row[name]) for name in ("loss", "val_lung_dice", "val_opacity_dice")])
    assert rows[1] == pytest.approx(rows[0], abs=1e-3)
