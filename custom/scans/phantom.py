"""A generated chest with known volumes: the demo's input and the tests' fixture. It is never trained on."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy import ndimage

from custom.labels import LUNG, OPACITY
from custom.scans.scan import Scan

FIELD_MM = (340.0, 280.0, 280.0)


class Ball(NamedTuple):
    """An opacity. Its centre is in mm from the middle of the chest, towards the left, the back and the head."""

    centre_mm: tuple[float, float, float]
    radius_mm: float
    hu: float


BALLS = (Ball((84, 28, -22), 25, -480), Ball((76, -6, 38), 15, -520), Ball((-80, 36, -16), 18, -400))


def make_phantom(
    spacing_mm: tuple[float, float, float] = (1.4, 1.4, 4.0), balls: Sequence[Ball] = BALLS, noise_hu: float = 15
) -> tuple[Scan, np.ndarray]:
    """A body on a couch, with lungs, heart, spine, trachea, stomach gas, vessels and opacities; and its true mask."""
    axes = [np.arange(step / 2, size, step) - size / 2 for size, step in zip(FIELD_MM, spacing_mm, strict=True)]
    x, y, z = np.meshgrid(*(axis.astype(np.float32) for axis in axes), indexing="ij", sparse=True)
    rng = np.random.default_rng(0)

    def inside(centre: Sequence[float], radii: Sequence[float]) -> np.ndarray:
        return np.asarray(sum(((v - c) / r) ** 2 for v, c, r in zip((x, y, z), centre, radii, strict=True))) < 1

    heart = inside((14, -30, -45), (50, 44, 62))
    lungs = inside((-68, 4, -25), (55, 76, 145)) | inside((70, 4, -25), (52, 74, 145))
    lungs &= ~heart & ~inside((-62, -8, -165), (85, 100, 85)) & ~inside((66, -8, -175), (85, 100, 85))
    hu = np.full(lungs.shape, -1000, np.float32, order="F")
    hu[inside((0, -280, 0), (420, 412, np.inf)) & ~inside((0, -280, 0), (416, 408, np.inf)) & (y > 100)] = 100
    hu[inside((0, 0, 0), (162, 114, np.inf))] = -90
    hu[inside((0, 2, 0), (148, 102, np.inf))] = 45
    hu[inside((0, 58, 0), (17, 17, np.inf))] = 300
    hu[inside((0, -6, 140), (8, 9, 110)) | inside((50, -36, -126), (24, 16, 13))] = -990
    hu[lungs] = -860

    mask = lungs.astype(np.uint8, order="F") * np.uint8(LUNG)
    for ball in balls:
        opacity = inside(ball.centre_mm, [ball.radius_mm] * 3) & lungs
        hu[opacity], mask[opacity] = ball.hu, OPACITY
    for side in (-1, 1):
        for direction in rng.normal(size=(70, 3)):
            direction[0] = side * abs(direction[0])
            points_mm = np.outer(np.arange(6, 95, 0.5), direction / np.linalg.norm(direction))
            points_mm += side * 38, 6, 5
            index = ((points_mm + np.divide(FIELD_MM, 2)) / spacing_mm).astype(int)
            vessel = tuple(index.clip(0, np.subtract(hu.shape, 1)).T)
            hu[vessel] = np.where(lungs[vessel], np.maximum(hu[vessel], np.linspace(0, -600, len(index))), hu[vessel])

    hu = ndimage.gaussian_filter(hu, (0.8 / spacing_mm[0], 0.8 / spacing_mm[1], 0))
    hu += noise_hu * rng.standard_normal(hu.shape, np.float32)
    affine = np.diag([-spacing_mm[0], -spacing_mm[1], spacing_mm[2], 1])
    affine[:3, 3] = -axes[0][0], -axes[1][0], axes[2][0]
    return Scan(hu.round().clip(-1024).astype(np.int16, order="F"), affine), mask
