import numpy as np
import pytest
from monai.transforms import Compose

from custom.command.configs import job_part
from custom.scans.phantom import Ball, make_phantom
from tests.jobs import dice


def guessed(scan, mask, **settings):
    """The guess and the truth, as lung and opacity on the grid of the slices."""
    data = job_part("pretrain", "preprocessing", **settings)({"image": scan})
    slicing = Compose(job_part("pretrain", "slicing", **settings))
    truth = slicing({"scan": scan, "masks": {"lung": mask.T > 0, "opacity": mask.T == 2}})
    return data["label"].numpy(), truth["label"].numpy() > 0.5


def test_disease_that_is_already_there_is_never_called_clear(phantom):
    (lung, opacity), (true_lung, true_opacity) = guessed(*phantom)
    assert dice(lung == 1, true_lung) > 0.95
    assert np.mean(opacity[true_opacity] == 0) < 0.05
    assert dice(opacity == 1, true_opacity) > 0.7
    assert np.mean(opacity[true_lung & ~true_opacity] == 0) > 0.8


def test_a_clear_scan_is_all_clear_and_its_gas_is_no_lung():
    scan, mask = make_phantom(balls=())
    (lung, opacity), (true_lung, _) = guessed(scan, mask)
    assert not opacity.any()
    assert np.count_nonzero(lung[~true_lung]) < 0.04 * true_lung.sum()


@pytest.mark.parametrize(
    ("ball", "is_disease"),
    [
        (Ball((-45, 5, 20), 7, -250), False),
        (Ball((-100, 5, 20), 7, -250), True),
        (Ball((-45, 5, 20), 22, -250), True),
    ],
    ids=["a vessel at the hilum", "the same near the pleura", "a mass at the hilum"],
)
def test_haze_must_be_broader_to_count_at_the_hila(ball, is_disease):
    elsewhere = Ball((85, 20, -20), 30, -500)
    scan, _ = make_phantom(balls=(ball, elsewhere))
    (_, opacity), (_, in_ball) = guessed(scan, make_phantom(balls=(ball,))[1])
    assert np.median(opacity[in_ball]) == is_disease, "the rim of a lesion stays unknown, but not its body"
