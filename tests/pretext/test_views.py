import itertools
from types import SimpleNamespace

import numpy as np
import pytest
import torch

from custom.command.configs import job_part
from custom.data.augment import AugmentOnDevice
from custom.pretext.slices import PatientBatches
from custom.pretext.views import RandBinarise, RandErase

SWITCHES = ("crop", "jitter", "erase", "binarise")
SLICES = torch.rand(6, 1, 32, 32, generator=torch.Generator().manual_seed(0))


def views(*on):
    torch.manual_seed(0)
    steps = job_part("pretrain", "train#augmentations", view_size=32, **{name: name in on for name in SWITCHES})
    return AugmentOnDevice(steps)({"image": SLICES})


def test_with_every_switch_off_the_images_are_two_copies_in_four_turns():
    images, targets = views()
    assert torch.equal(images, targets)
    for image, (turn, _, number) in zip(images, itertools.product(range(4), range(2), range(6)), strict=True):
        torch.testing.assert_close(image, SLICES[number].rot90(turn, (1, 2)))


@pytest.mark.parametrize("switch", SWITCHES)
def test_each_switch_makes_the_views_differ_and_only_the_crop_reaches_the_target(switch):
    images, targets = views(switch)
    assert not torch.allclose(images[:6], images[6:12], atol=0.01)
    assert torch.allclose(targets, images if switch == "crop" else views()[1], atol=1e-5)


def test_erasing_takes_a_tenth_to_a_fifth():
    erased = 1 - RandErase(prob=1)({"image": torch.ones(200, 1, 128, 128)})["image"].mean((1, 2, 3))
    assert 0.09 < erased.min() < 0.11
    assert 0.19 < erased.max() < 0.21


def test_binarisation_is_at_its_level_in_hu():
    image = (torch.tensor([-360.0, -358]).view(1, 1, 1, 2) + 1024) / 1224
    assert RandBinarise([-1024, 200], prob=1)({"image": image})["image"].flatten().tolist() == [0, 1]


@pytest.mark.parametrize(("size", "counts"), [(3, [1, 1, 1]), (7, [1, 3, 3])])
def test_a_batch_spreads_over_the_patients(size, counts):
    class Dataset(list):
        stacks = tuple(SimpleNamespace(entry={"patient": name}) for name in "abac")
        index = np.array([(stack, k) for stack, slices in enumerate((20, 5, 20, 1)) for k in range(slices)])

    for batch in PatientBatches(Dataset(range(46)), size, 20):
        patients = ["abac"[stack] for stack in Dataset.index[batch, 0]]
        assert len(set(batch)) == size
        assert sorted(map(patients.count, "abc")) == counts
