import numpy as np
import pytest
from nibabel.affines import apply_affine

from custom.labels import LUNG, OPACITY
from custom.masks.restore import DropSpecksd
from custom.measure.figures import measure
from custom.measure.report import Figures
from custom.pipeline.steps import Measured
from custom.scans.scan import Scan
from tests.jobs import refused
from tests.scans.forms import turned

LPS = np.diag([-1.0, -1, 2, 1])


def boxes():
    """Lungs of 60 x 100 x 120 mm (right, 720 ml) and 50 x 100 x 60 mm (left, 300 ml), in soft tissue."""
    mask = np.zeros((200, 140, 80), np.uint8)
    mask[20:80, 20:120, 10:70] = mask[120:170, 20:120, 20:50] = LUNG
    return mask


def hu_of(mask):
    return np.array([40, -850, -500], np.int16)[mask]


def measured(mask, affine=LPS):
    mask = np.broadcast_to(mask, mask.shape)  # read-only: measuring changes nothing
    return measure(mask, hu_of(mask), affine)


def test_volumes_by_side_and_zone():
    mask = boxes()
    mask[130:150, 40:60, 40:50] = OPACITY
    hu = hu_of(mask)
    hu[130:135, 40:60, 40:50], hu[135:140, 40:60, 40:50] = -200, -201
    result = measure(mask, hu, LPS)
    assert (result.lung_ml, result.right.lung_ml, result.left.lung_ml) == (1020, 720, 300)
    assert (result.opacity_ml, result.right.opacity_ml) == (8, 0)
    assert result.opacity_percent == pytest.approx(800 / 1020, abs=1e-3)
    assert result.high_opacity_percent == pytest.approx(200 / 1020, abs=1e-3)
    assert result.zones["left"]["upper"] == Figures(
        lung_ml=100, opacity_ml=8, opacity_percent=8, high_opacity_percent=2
    )
    assert result.zones["left"]["lower"].opacity_ml == 0
    assert [zone.lung_ml for zone in result.zones["right"].values()] == [240] * 3


def test_a_slice_on_the_border_of_two_zones_is_shared():
    mask = boxes()
    mask[..., 21:] = 0
    assert [zone.lung_ml for zone in measured(mask).zones["right"].values()] == [44] * 3


@pytest.mark.parametrize("radius_mm", [6, 14, 24])
def test_a_ball_has_its_volume_diameter_and_centre(radius_mm):
    mask = boxes()
    x, y, z = np.ogrid[:200, :140, :80]
    mask[(x - 50.3) ** 2 + (y - 70.4) ** 2 + (2 * z - 80) ** 2 < radius_mm**2] = OPACITY
    (lesion,) = measured(mask).lesions
    assert lesion.volume_ml == pytest.approx(4 / 3 * np.pi * radius_mm**3 / 1000, rel=0.04)
    assert lesion.diameter_mm == pytest.approx(2 * radius_mm, abs=1)
    assert lesion.centre_mm == pytest.approx(apply_affine(LPS, (50.3, 70.4, 40)), abs=0.2)
    assert (lesion.side, lesion.mean_hu) == ("right", -500)


def test_the_diameter_is_axial_and_follows_oblong_pixels():
    mask = boxes()
    mask[30, 30:50, 12:68] = OPACITY
    assert measured(mask, np.diag([-1, -0.5, 2, 1])).lesions[0].diameter_mm == 10


def test_a_speck_leaves_the_mask_and_the_figures():
    mask = boxes()
    mask[30:35, 30:35, 30:35] = mask[60:62, 30:61, 30:32] = OPACITY  # 0.25 ml and 0.248 ml
    DropSpecksd(0.25)({"mask": mask, "scan": Scan(mask, LPS)})
    result = measured(mask)
    assert [lesion.volume_ml for lesion in result.lesions] == [0.25]
    assert np.count_nonzero(mask == OPACITY) == 125
    assert result.lung_ml == 1020


def test_shear_adds_no_volume():
    tilted = LPS.copy()
    tilted[2, 1] = 0.4
    assert measured(boxes(), tilted).lung_ml == 1020


@pytest.mark.parametrize(("order", "flips"), [((2, 0, 1), (1, -1, 1)), ((0, 1, 2), (-1, -1, -1))])
def test_the_order_of_axes_changes_nothing(phantom, order, flips):
    scan, mask = phantom
    other, other_mask = turned(scan, order, flips), turned(Scan(mask, scan.affine), order, flips).hu
    assert measure(other_mask.copy(), other.hu, other.affine) == measure(mask.copy(), scan.hu, scan.affine)


def test_lungs_that_touch_beyond_the_midline_part_at_their_junction():
    mask = boxes()
    mask[80:112, 20:50, 20:50] = mask[112:120, 33:36, 20:50] = LUNG
    assert measured(mask).right.lung_ml == pytest.approx(720 + 57.6, abs=2)


def test_a_single_lung_keeps_its_side():
    mask = boxes()
    mask[:100] = 0
    result = measured(mask)
    assert (result.left.lung_ml, result.right.lung_ml, result.right.opacity_percent) == (300, 0, 0)


def flags_of(mask, hu=None):
    data = {"scan": Scan(hu_of(mask) if hu is None else hu, LPS * [2, 1, 1, 1]), "mask": mask}
    data |= {"lobes": None, "effusion": None}
    return " ".join(f"{code} {text}" for code, text in Measured()(data)["report"].flags)


def test_flags():
    assert flags_of(boxes()) == ""
    assert "cuts off the lungs at the bottom:" in flags_of(boxes()[..., 25:])
    assert "lungs_cut_off The scan cuts off the lungs at the left:" in flags_of(boxes()[:160])
    assert "lung_missing Little or no left lung" in flags_of(boxes() * (np.arange(200) < 100)[:, None, None])


def test_no_lungs_is_an_error():
    with refused("no lungs"):
        flags_of(boxes() * 0)
    with refused("no lungs"):
        flags_of(boxes(), hu_of(boxes() * 0))


def test_lungs_that_are_all_opacity_are_still_lungs():
    assert flags_of(boxes() * OPACITY) == ""
