"""The transform that chooses what to paint."""

from dataclasses import dataclass, replace

from monai.transforms import RandomizableTrait, Transform

from custom.data.fields import happens
from custom.data.paint import mimics
from custom.data.paint.canvas import Canvas
from custom.data.paint.disease import paint_opacity

MIN_SAMPLES = 50
MAX_UNKNOWN = 0.25


@dataclass
class RandPaint(Transform, RandomizableTrait):
    """Paint a `Canvas`, drawing from torch's generator. One with little known lung comes back as it is.

        painted = RandPaint(opacity=1)(Canvas(hu, (3, 1.5, 1.5), lung, opacity, effusion))

    Each argument is a probability.

    Args:
        opacity: of painting disease into a clear canvas.
        over_opacity: the same where there is real opacity, which teaches more than paint does.
        solid: that painted disease is consolidation, and not ground glass.
    """

    opacity: float = 0.22
    over_opacity: float = 0.04
    solid: float = 0.35
    poor_inflation: float = 0.2
    leanness: float = 0.0
    pleural_fluid: float = 0.05
    pleural_air: float = 0.05
    wall_air: float = 0.02
    bowel_gas: float = 0.03
    streaks: float = 0.05

    def __call__(self, data: Canvas) -> Canvas:
        canvas = replace(data)
        if len(canvas.samples) < MIN_SAMPLES or (canvas.lung < 0).float().mean() > MAX_UNKNOWN:
            return data
        diseased = happens(self.over_opacity if canvas.opacity.max() > 0.5 else self.opacity)
        if happens(self.poor_inflation):
            mimics.poor_inflation(canvas)
        if lean := happens(self.leanness):
            mimics.leanness(canvas)
        if diseased:
            # With no fat, the edge of a solid lung can only be guessed.
            paint_opacity(canvas, self.solid / 4 if lean else self.solid)
        for name in ("pleural_fluid", "pleural_air", "wall_air", "bowel_gas", "streaks"):
            if happens(getattr(self, name)):
                getattr(mimics, name)(canvas)
        return canvas
