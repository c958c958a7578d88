from dataclasses import fields, replace

import numpy as np
import pytest
import torch

from custom.data.fields import gaussian_field
from custom.data.paint.canvas import Canvas
from custom.data.paint.painter import RandPaint
from custom.scans.phantom import make_phantom
from custom.slices.truth import truth_of

NOTHING = RandPaint(**{each.name: 0 for each in fields(RandPaint)})


@pytest.fixture(scope="module")
def clear():
    scan, mask = make_phantom((4, 4, 4), balls=(), noise_hu=0)
    lung = torch.from_numpy(mask.T.copy()).float()
    return Canvas(torch.from_numpy(scan.hu.T.copy()).float(), (4, 4, 4), lung, 0 * lung, 0 * lung)


def painted(canvas, count=8, **chances):
    torch.manual_seed(0)
    return [replace(NOTHING, **chances)(canvas) for _ in range(count)]


@pytest.mark.parametrize("solid", [0, 1])
def test_the_label_is_where_the_lung_got_denser(clear, solid):
    for each in painted(clear, opacity=1, solid=solid):
        gain, marked = each.hu - clear.hu, each.opacity > 0.99
        assert gain[marked].median() > (600 if solid else 100)
        assert not gain[(each.opacity == 0) & (clear.lung == 1)].any()
        assert not gain[~clear.near_lung].any()
        assert (each.opacity <= each.lung).all() and torch.equal(each.lung, clear.lung)
    assert not clear.opacity.any()


def test_fluid_and_air_take_the_place_of_lung(clear):
    for each in painted(clear, pleural_fluid=1):
        torch.testing.assert_close(each.lung + each.effusion, clear.lung)
        assert -15 < each.hu[each.effusion == 1].mean() < 25
        assert not each.opacity[each.effusion == 1].any()
        assert (each.effusion == 1).nonzero()[:, 1].float().mean() > each.lung.nonzero()[:, 1].float().mean()
    for each in painted(clear, pleural_air=1):
        assert each.hu[(each.lung == 0) & (clear.lung == 1)].mean() == pytest.approx(-1000, abs=5)
        assert not each.effusion.any() and not each.opacity.any()


@pytest.mark.parametrize("mimic", ["poor_inflation", "leanness", "wall_air", "bowel_gas", "streaks"])
def test_a_mimic_changes_the_image_and_no_label(clear, mimic):
    results = painted(clear, **{mimic: 1})
    assert np.median([(each.hu - clear.hu).abs().max() for each in results]) > 90
    assert all(torch.equal(each.lung, clear.lung) and not each.opacity.any() for each in results)


def test_one_slice_is_painted_and_unknown_lung_is_not(clear):
    one = Canvas(clear.hu[35:36], (10, 4, 4), clear.lung[35:36], clear.opacity[35:36], clear.effusion[35:36])
    everything = {each.name: 1 for each in fields(RandPaint)}
    assert all(each.hu.isfinite().all() and (each.hu != one.hu).any() for each in painted(one, 30, **everything))
    unknown = replace(clear, lung=clear.lung * 2 - 1)
    assert painted(unknown, 1, **everything)[0] is unknown


def test_a_field_has_unit_variance_and_its_scale():
    torch.manual_seed(0)
    field = gaussian_field((60, 200, 200), (3, 1, 1), 4)
    assert field.std() == pytest.approx(1, abs=0.05)
    assert (field[..., 8:] * field[..., :-8]).mean() == pytest.approx(np.exp(-1), abs=0.06)


def test_each_mask_tells_what_it_can_and_no_more():
    def truth(**masks):
        told = truth_of({name: np.array(values) > 0 for name, values in masks.items()}, (3,))
        return told["lung"].tolist(), told["opacity"].tolist()

    assert truth(opacity=[1, 0, 0]) == ([1, -1, -1], [1, 0, 0])
    assert truth(lung=[1, 1, 0]) == ([1, 1, 0], [-1, -1, 0])
    assert truth(effusion=[0, 0, 1]) == ([-1, -1, 0], [-1, -1, 0])
    assert truth(lobes=[1, 0, 0], findings=[0, 1, 0]) == ([1, -1, 0], [0, -1, 0])
