import numpy as np
import pytest
import torch

from custom.scans.scan import Scan
from custom.slices.axial import AxialSlicesd, CropToBodyd, Grid, StackNeighboursd
from custom.slices.chest import is_volume
from custom.slices.load import LoadMasksd
from custom.slices.lungs import CropToLungsd
from tests.jobs import refused, write
from tests.scans.forms import turned


def test_a_missing_mask_is_unknown_not_empty(phantom, tmp_path):
    scan, mask = phantom
    data = LoadMasksd()({"scan": scan, "opacity": write(tmp_path / "o.nii", mask // 2 * 255, scan.affine)})
    lung, opacity = AxialSlicesd(2.8, 3)(data)["label"]
    assert (lung[opacity == 0] == -1).all() and (lung[opacity > 0.6] == 1).all()
    assert (opacity.min(), opacity.max()) == (0, pytest.approx(1))


def test_a_mask_may_store_its_axes_in_another_order(phantom, tmp_path):
    scan, mask = phantom
    other = turned(Scan(mask, scan.affine), (2, 0, 1), (-1, 1, -1))
    masks = LoadMasksd()({"scan": scan, "label": write(tmp_path / "m.nii", other.hu, other.affine)})["masks"]
    assert np.array_equal(masks["opacity"], mask.T == 2)


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda mask, affine: (mask[1:], affine), "voxels, but its image has"),
        (lambda mask, affine: (mask, affine + np.eye(4, k=3) * 3), "misses its image's grid by 3.0 mm"),
        (lambda mask, affine: (mask, affine * [-1, 1, 1, 1]), "misses its image's grid"),
        (lambda mask, affine: (mask * 2, affine), r"holds the values \[2, 4\]"),
    ],
)
def test_a_mask_that_does_not_fit_is_refused(phantom, tmp_path, change, cause):
    with refused(cause):
        LoadMasksd()({"scan": phantom[0], "label": write(tmp_path / "m.nii", *change(phantom[1], phantom[0].affine))})


@pytest.mark.parametrize(("step_mm", "expected"), [(3, [[0, 0, 1], [0, 1, 2], [1, 2, 2]]), (10, [[0, 1, 2]] * 3)])
def test_only_near_slices_are_neighbours(step_mm, expected):
    grid = Grid((3, 1, 1), (step_mm, 1, 1))
    image = StackNeighboursd(1)({"image": torch.arange(3).view(1, 3, 1, 1), "grid": grid})["image"]
    assert image[..., 0, 0].tolist() == expected


def test_slices_with_lung_are_found_without_a_network(phantom):
    scan, mask = phantom
    data = CropToLungsd(32)(CropToBodyd()(AxialSlicesd(1.45, 3)({"scan": turned(scan, flips=(1, 1, -1))})))
    area_cm2 = np.count_nonzero(mask, axis=(0, 1)) * 1.4**2 / 100
    assert data["image"].shape == (1, 70, 32, 32)
    assert data["has_lung"][area_cm2 > 50].all()
    assert not data["has_lung"][area_cm2 == 0].any()
    assert data["slice_of"].tolist() == list(range(69, -1, -1))


@pytest.mark.parametrize(
    ("step", "shuffled", "expected"), [(1, True, True), (3, False, True), (3, True, False), (8, False, False)]
)
def test_far_slices_are_a_volume_only_if_they_agree(phantom, step, shuffled, expected):
    hu = phantom[0].hu[..., ::step].copy()
    if shuffled:
        hu[..., ::2] = np.roll(hu[..., ::2], 40, 0)
    data = CropToBodyd()(AxialSlicesd(2.8, 3)({"scan": Scan(hu, phantom[0].affine * [1, 1, step, 1])}))
    assert is_volume(data) == expected
