import torch

from custom.data.paint.vessels import invented_hu
from custom.data.volumes import warped

SHAPE = 64, 64, 48


def two_lobes():
    """A block of lung with a level fissure between slices 31 and 32."""
    lobes = torch.zeros(2, *SHAPE)
    lobes[0, 32:60, 4:60, 4:44] = lobes[1, 4:32, 4:60, 4:44] = 1
    return lobes


def test_invented_vessels_keep_away_from_the_fissure():
    torch.manual_seed(0)
    scans = torch.stack([invented_hu(two_lobes()) for _ in range(8)])
    texture = scans[..., 10:54, 10:38].diff(dim=-1).abs().mean((0, 2, 3))
    assert texture[31:33].max() < 0.4 * texture[[16, 48]].min()
    assert -950 < scans[:, 10:54, 10:54, 10:38].mean() < -650 and scans[:, :3].mean() > -150


def test_a_slide_moves_the_fissure_and_not_the_ends_of_the_lung():
    torch.manual_seed(0)

    def spreads(slide):
        drawn = torch.stack([warped(two_lobes(), SHAPE, torch.eye(3), [0] * 3, "zeros", slide) for _ in range(24)])
        columns = drawn[..., 32, 24]
        fissure, top = (part.flip(1).gt(0.5).byte().argmax(1).float() for part in (columns[:, 1], columns[:, 0]))
        return fissure.std(), top.std()

    (fissure, top), (slid_fissure, slid_top) = spreads(0), spreads(3.5)
    assert slid_fissure > 2 * fissure and slid_top < 1.5 * top
