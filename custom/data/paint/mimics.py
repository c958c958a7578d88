"""What is not opacity but looks like it, and what is not lung but looks like it."""

import math

import torch

from custom.data.fields import between, happens, log_between
from custom.data.paint.canvas import Canvas
from custom.data.paint.disease import fill, level_set

AIR_HU, WATER_HU = -1000, 0


def poor_inflation(c: Canvas) -> None:
    """A shallow breath: the whole lung is denser, most at the back, and some lobules trap air."""
    median_hu = c.sampled(c.hu).median()
    back = c.place_mm[1]
    front_mm, back_mm = c.sampled(back).aminmax()
    depth = ((back - front_mm) / (back_mm - front_mm + 1)).clamp(0, 1)
    wanted_hu = between(-850, -690) + between(0, 190) * depth ** between(1, 4) + between(0, 20) * c.field(8)
    wanted_hu = wanted_hu + between(0, 130) * depth**3 * c.pleural.clamp(0, 1)
    # The share of air is raised to a power, so vessels crowd and the scan's own gradient grows, as in a real breath.
    power = ((wanted_hu / AIR_HU).log() / (median_hu / AIR_HU).clamp(0.3, 0.87).log()).clamp(1, 5)
    air = (c.hu.lerp(median_hu, between(0.2, 0.8)) / AIR_HU).clamp(0.05, 1)
    c.replace_air(1 - air ** (power - 1), WATER_HU)


def leanness(c: Canvas) -> None:
    """Tissue without fat or contrast, and at times without ribs. It is as even as a solid lung, and is not one."""
    tissue = ((c.hu + 300) / 150).clamp(0, 1) * (c.lung == 0) * (c.effusion <= 0)
    bone = ((c.hu - 120) / 100).clamp(0, 1) * (happens(0.5) or c.pleural > 1.95)
    c.hu = c.hu.lerp(torch.tensor(between(20, 60)), tissue * (1 - bone) * min(between(0.5, 1.5), 1))


def pleural_fluid(c: Canvas) -> None:
    """A smooth crescent behind the lung, deepest at its base, at times with collapsed lung upon it."""
    up, back, _ = c.place_mm
    score = back - between(0, 0.4) * up + between(5, 45) * c.pleural + between(0, 3) * c.field(30)
    side, share = c.side() if happens(0.65) else None, log_between(0.015, 0.5)
    fluid, fluid_hu = c.top(score, share, side), between(-8, 20)
    c.replace_air(fluid, fluid_hu)
    # Unlike disease, fluid also hides what is denser than itself.
    c.hu = c.hu.lerp(fluid_hu + c.grain(between(4, 25)), fluid * (c.outline > 0.95))
    c.effusion = c.effusion + c.take_lung(fluid) * (c.effusion >= 0)
    if happens(0.3):
        ragged = score - 0.2 * up + between(4, 12) * c.field(between(7, 20))
        fill(c, c.top(ragged, min(share * between(1.1, 1.8), 0.9), side) * (1 - fluid), solid=True)


def pleural_air(c: Canvas) -> None:
    """A pneumothorax: air without vessels in front of one lung, behind a thin pleural line."""
    up, back, _ = c.place_mm
    score = -back + between(-0.2, 0.5) * up + between(20, 120) * c.pleural + between(0, 4) * c.field(30)
    air = c.top(score, log_between(0.05, 0.6), c.side())
    line = 4 * air * (1 - air) * between(30, 300) * min(1.5 / c.spacing_mm[1], 1)
    c.hu = c.hu.lerp(AIR_HU + c.grain(between(4, 25)), c.take_lung(air) * (c.hu < 150)) + line * c.outline


def wall_air(c: Canvas) -> None:
    """Sheets of air between the muscles, some of which follow the ribs."""
    if happens(0.5):
        sheets = level_set(c, between(8, 25), between(1.5, 5))
    else:
        sheets = 2 - ((c.blur(c.outline, 18) + 1e-4).log() - between(-3.5, -1.5)).abs() / between(0.08, 0.3)
    air = (1.5 * sheets).clamp(0, 1) * (2 * c.field(between(4, 25)) + between(-1, 2)).clamp(0, 1)
    c.hu = c.hu.lerp(torch.tensor(between(-1000, -850)), air * (~c.near_lung & (c.lung == 0) & (c.hu > -200)))


def bowel_gas(c: Canvas) -> None:
    """Gas under the diaphragm, above a level of fluid or food."""
    up, back, _ = c.place_mm
    centre, radius_mm = c.point_mm((1 - c.sampled(c.pleural)).clamp(min=0)), between(15, 55)
    if len(up) * c.spacing_mm[0] > 2 * radius_mm:
        row, column = (round(mm / step_mm) for mm, step_mm in zip(centre[1:], c.spacing_mm[1:], strict=True))
        dome_mm = int((c.outline[:, row, column] > 0.5).byte().argmax()) * c.spacing_mm[0]
        centre[0] = dome_mm - between(0.2, 1) * radius_mm
    inside_mm = (radius_mm - c.away_mm(centre) + 4 * c.field(10)).minimum(centre[1] + between(0, 1) * radius_mm - back)
    free = (c.blur(c.outline, between(2, 4)) < 0.05) & (c.lung == 0) & (c.hu > -200) & (c.hu < 150)
    gas = (inside_mm / 3).clamp(0, 1) * c.blur(free.float(), 1) * free
    if happens(0.5):
        gas = gas * (between(-0.3, 0.6) + between(0.2, 1) * c.field(log_between(1.5, 10))).clamp(0, 1)
    c.hu = c.hu.lerp(torch.tensor(float(AIR_HU)), gas)


def streaks(c: Canvas) -> None:
    """Bright and dark rays from a piece of metal beside the lung."""
    up, back, left = c.place_mm
    z, y, x = c.point_mm(c.sampled(c.pleural).clamp(min=0) ** 6)
    y, x = y + between(-30, 20), x + between(-20, 20)
    angle, away_mm = torch.atan2(back - y, left - x), torch.hypot(back - y, left - x)
    rays = sum((int(log_between(4, 60)) * angle + between(0, 2 * math.pi)).sin() for _ in range(4))
    rays = rays * log_between(800, 7000) / (away_mm + 15)
    rays = c.blur(torch.where(away_mm < between(0, 10), 2000, rays)[None], c.spacing_mm[1] / 2.5)
    c.hu = c.hu + rays * ((up - z).abs() < between(5, 30))
