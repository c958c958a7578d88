"""Find the lungs roughly, with no network, for the jobs that look at whole slices."""

from collections.abc import Mapping
from typing import Any

from monai.transforms import Transform

from custom.slices.axial import slice_of
from custom.slices.body import BLOCK_MM, enclosed
from custom.slices.resample import resample, span


class CropToLungsd(Transform):
    """Cut `image` to the box around the air inside the body, and stretch that to a square of `size` pixels.

    Public sets of graded slices are cut this way, so a bank of them fits whole scans. It notes `has_lung` for each
    slice, and `slice_of`.

    Args:
        min_lung_cm2: a slice with less air inside the body shows the neck or the belly.
    """

    def __init__(self, size: int, min_lung_cm2: float = 30) -> None:
        self.size, self.min_lung_cm2 = size, min_lung_cm2

    def __call__(self, data: Mapping[str, Any]) -> dict[str, Any]:
        image, inner_air = data["image"], data["air"] & enclosed(data["tissue"])
        has_lung = inner_air.sum((1, 2)) * BLOCK_MM**2 >= 100 * self.min_lung_cm2
        plan = inner_air[has_lung].any(0)
        box = []
        for present, size in zip((plan.any(1), plan.any(0)), image.shape[2:], strict=True):
            start, stop, _ = span(present, margin=1).indices(len(present))
            box.append(slice(start * size // len(present), stop * size // len(present)))
        cut = image[..., box[0], box[1]].flatten(0, 1).numpy()
        square = resample(cut, (len(cut), self.size, self.size)).unflatten(0, image.shape[:2])
        return {**data, "image": square, "has_lung": has_lung.numpy(), "slice_of": slice_of(data)}
