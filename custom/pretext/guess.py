"""What can be known of an unlabelled scan, which may already hold disease, so that more can be painted into it."""

from dataclasses import dataclass
from functools import partial

import numpy as np
import torch
from monai.transforms import Transform
from scipy import ndimage

from custom.labels import STRUCTURES, Data, Key
from custom.networks.inferers import VolumeInferer
from custom.networks.weights import Weights
from custom.slices.axial import RELATED_MM
from custom.slices.lungs import rough_lungs
from custom.slices.resample import UNKNOWN, blur

AIRLESS_HU, AERATED_HU, GAS_HU, BONE_HU = -70, -330, -945, 130
MIN_LUNG_MM2, MAX_GAS_MM2 = 250, 5000
HILA = 1.25
"""The thick vessels lie within this `off_centre`."""


def share_near(found: np.ndarray, pixel_mm: float, sigma_mm: float) -> np.ndarray:
    """The share of each pixel's surroundings in its slice that is `found`."""
    return blur(torch.from_numpy(found).float(), (np.inf, pixel_mm, pixel_mm), sigma_mm).numpy()


def aerated_lungs(hu: np.ndarray, inside: np.ndarray, pixel_mm: float) -> np.ndarray:
    """Air inside the body that has the texture of lung, with its vessels. Airways and the stomach hold plain gas."""
    flat = np.pad(ndimage.generate_binary_structure(2, 1)[None], ((1, 1), (0, 0), (0, 0)))
    parts, count = ndimage.label(air := share_near(hu < AERATED_HU, pixel_mm, 1.5) > 0.6, flat)
    pixels, within, gas = (np.bincount(parts[air & at], minlength=count + 1) for at in (air, inside, hu < GAS_HU))
    is_gas = gas > np.where(pixels * pixel_mm**2 < MAX_GAS_MM2, 0.3, 0.8) * pixels
    lung = ((pixels * pixel_mm**2 > MIN_LUNG_MM2) & (within > 0.7 * pixels) & ~is_gas)[parts]
    return lung | (share_near(lung, pixel_mm, 3) > 0.55)


def off_centre(lung: np.ndarray) -> np.ndarray:
    """How far each pixel lies from the middle of its slice's lungs, in their standard deviations along each axis."""
    rows, columns = (np.arange(size, dtype=np.float32) for size in lung.shape[1:])
    squares = []
    for place, across in ((rows[:, None], 2), (columns, 1)):
        weights = lung.sum(across, np.float32, keepdims=True) + 1e-3
        weights /= weights.sum((1, 2), keepdims=True)
        square = (place - (weights * place).sum((1, 2), keepdims=True)) ** 2
        squares.append(square / (weights * square).sum((1, 2), keepdims=True))
    return np.sqrt(np.add(*squares))


@dataclass
class GuessLabeld(Transform):
    """From `hu` make `label`: the lung, what is plainly clear in it, and what is plainly opacity. The rest is unknown.

    A scan that has masks is left as it is.

    Args:
        start: weights, if there are any. If they segment, they find the lung, and its airless parts too.
        haze_hu: lung is hazy where it stays this much denser than its darker parts over several millimetres.
        clear_hu: or denser than this. A lung that is so dense throughout may be a shallow breath, and stays unknown.
        least_share: a scan with less of hazy lung is taken as clear, or vessels would never be seen as such.
    """

    start: Weights | None = None
    device: str = "cpu"
    haze_hu: float = 95
    clear_hu: float = -680
    least_share: float = 0.005

    def __call__(self, data: Data) -> Data:
        if data.get(Key.MASKS):
            return data
        step_mm, pixel_mm, _ = data[Key.GRID].spacing_mm
        hu, near = blur(data[Key.HU], (np.inf, pixel_mm, pixel_mm), 1).numpy(), partial(share_near, pixel_mm=pixel_mm)
        if taught := bool(self.start and self.start.segments):
            lung = self.taught_lungs(data)
        else:
            lung = aerated_lungs(hu, inside := data[Key.BODY].inside_pixels(hu.shape), pixel_mm)
            filling = near(inside & (hu > self.clear_hu) & (hu < AIRLESS_HU - 50), sigma_mm=2.5) > 0.75
            aerated, lung = lung, lung | (filling & (near(lung, sigma_mm=8) > 0.05))
        limit_hu = min(np.quantile(hu[lung], 0.3) + self.haze_hu, self.clear_hu) if lung.any() else self.clear_hu
        peripheral = off_centre(lung) >= HILA

        def broad(found: np.ndarray, share: float, share_at_hila: float) -> np.ndarray:
            # Vessels and the rim of the lung are as dense as ground glass, but thin; at the hila, less thin.
            return (near(found, sigma_mm=2.5) > share) & (peripheral | (near(found, sigma_mm=8) > share_at_hila))

        hazy = broad(lung & (hu > limit_hu) & (hu < AIRLESS_HU), 0.8, 0.75)
        if volume := step_mm < RELATED_MM:
            beside = np.pad(lung, ((1, 1), (0, 0), (0, 0)), "edge")
            hazy &= beside[:-2] & beside[2:]
        axes = (0, 1, 2) if volume else (1, 2)
        sick = hazy.sum(axes, keepdims=True) > self.least_share * lung.sum(axes, keepdims=True)
        hazy &= sick
        label = np.zeros((len(STRUCTURES), *hu.shape), np.int8)
        lungs, opacity = label
        lungs[:] = lung
        faint = sick & broad(lung & (hu > limit_hu - 35), 0.5, 0.7)
        opacity[lung & (faint | (near(hazy, sigma_mm=7) > 0.01))] = UNKNOWN
        if not taught:
            beside_haze = near(hazy & (hu > AERATED_HU - 150) | sick & lung & ~aerated, sigma_mm=10) > 0.02
            label[:, beside_haze & ~lung & (hu < BONE_HU)] = UNKNOWN
            if limit_hu < self.clear_hu:
                plain = hazy & (near(lung & (hu > limit_hu + 45), sigma_mm=3) > 0.8)
                label[:, (near(plain, sigma_mm=3) > 0.08) & (hu > limit_hu + 10) & (opacity < 0)] = 1
        return {**data, Key.LABEL: torch.from_numpy(label), Key.HAS_LUNG: rough_lungs(data[Key.BODY])[0]}

    def taught_lungs(self, data: Data) -> np.ndarray:
        assert self.start
        image, network = data[Key.IMAGE][None].to(self.device), self.start.segmenter().to(self.device)
        return (VolumeInferer()(image, network)[0].amax(0) > 0).numpy()
