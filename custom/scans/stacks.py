"""Group a study's frames into stacks of parallel slices, and lay a regular grid through each."""

from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np

from custom.errors import InputError
from custom.flags import Code, Flag
from custom.scans.frames import Frame
from custom.scans.limits import check_voxels
from custom.scans.tags import number, public_text, text

SAME_PLACE_MM = 0.02
MAX_GAP_MM, MAX_GAP_STEPS = 10, 2.5
LPS_TO_RAS = np.diag([-1, -1, 1, 1])


@dataclass
class Grid:
    """Evenly spaced slices: `nearest[k]` is the place in the stack whose pixels slice k takes."""

    affine: np.ndarray
    nearest: np.ndarray
    is_filled: np.ndarray
    flags: list[Flag]


class Stack:
    """Frames with one matrix and orientation. `places` holds those at each position, in order along the normal."""

    def __init__(self, frames: list[Frame]) -> None:
        self.frames, self.first = frames, frames[0]
        self.normal = np.cross(self.first.cosines[:3], self.first.cosines[3:])
        self.normal /= np.linalg.norm(self.normal) or 1
        # One direction for parallel stacks, however their rows and columns run.
        self.normal *= np.sign(self.normal[abs(self.normal).argmax()])
        heights_mm = np.array([frame.position_mm for frame in frames]) @ self.normal
        order = heights_mm.argsort(kind="stable")
        runs = np.split(order, np.flatnonzero(np.diff(heights_mm[order]) > SAME_PLACE_MM) + 1)
        self.places = [sorted((frames[k] for k in run), key=lambda frame: frame.phase) for run in runs]
        self.heights_mm = heights_mm[[run[0] for run in runs]]
        self.length_mm = float(np.ptp(self.heights_mm))
        self.step_mm = float(np.median(np.diff(self.heights_mm))) if len(runs) > 1 else 0.0
        self.is_axial = bool(self.normal[2] > 0.8)

    @property
    def label(self) -> str:
        """What the `series` setting calls it."""
        found = self.first.series_number
        return self.first.image.shown.absolute().parent.name if found is None else str(found)

    def record(self) -> dict[str, Any]:
        """Plain values that name no patient."""
        plane = ("sagittal", "coronal", "axial")[self.normal.argmax()] if self.normal.max() > 0.8 else "oblique"
        return {
            "number": self.first.series_number,
            "folder": self.first.image.shown.absolute().parent.name,
            "description": public_text(self.first.tags, "SeriesDescription"),
            "kernel": public_text(self.first.tags, "ConvolutionKernel"),
            "plane": None if self.first.problem else plane,
            "slices": len(self.frames if self.first.problem else self.places),
            "step_mm": None if self.first.problem else round(self.step_mm, 3),
        }

    def grid(self) -> Grid:
        """From the slices' positions alone: the tags for spacing and thickness often say something else."""
        heights_mm, gaps_mm, flags = self.heights_mm - self.heights_mm[0], np.diff(self.heights_mm), []
        targets_mm = np.linspace(0, self.length_mm, len(heights_mm))
        if abs(targets_mm - heights_mm).max() > max(0.2 * self.step_mm, 0.11):
            self._refuse_interleaved()
            # With few slices the median step may itself be a gap.
            usual_mm = np.quantile(gaps_mm, 0.5, method="lower")
            if gaps_mm.max() > max(MAX_GAP_MM, MAX_GAP_STEPS * usual_mm):
                raise InputError(
                    f"Slices are missing from series {self.label}: it has a gap of {gaps_mm.max():.0f} mm among steps "
                    f"of {usual_mm:.3g} mm. Export or copy the whole series again."
                )
            finest_mm = gaps_mm[gaps_mm <= 1.2 * np.quantile(gaps_mm, 0.1, method="lower")].mean()
            finest_mm = usual_mm if abs(finest_mm / usual_mm - 1) < 0.2 else max(finest_mm, usual_mm / 4)
            targets_mm = np.linspace(0, self.length_mm, round(self.length_mm / finest_mm) + 1)
            note = (
                f"Slices are missing or unevenly spaced, with steps of {gaps_mm.min():.3g} to {gaps_mm.max():.3g} mm. "
                f"The {len(heights_mm)} slices were laid on an even grid of {len(targets_mm)}, gaps taking the nearest."
            )
            flags.append(Flag(Code.UNEVEN_SLICES, note))
        check_voxels((*self.first.image.shape[1:], len(targets_mm)))
        nearest = _nearest(targets_mm, heights_mm)
        is_filled = _nearest(heights_mm, targets_mm)[nearest] != np.arange(len(nearest))
        return Grid(self._affine(len(nearest)), nearest, is_filled, flags)

    def _refuse_interleaved(self) -> None:
        """Two scans under one UID, at slightly different heights, look like one with uneven steps."""
        order = np.sign(np.diff([number(place[0].tags, "InstanceNumber", 0) for place in self.places]))
        if np.count_nonzero(np.diff(order)) > max(4, len(order) / 4):
            raise InputError(f"Series {self.label} mixes the slices of two scans. Put each in a folder of its own.")

    def _affine(self, slices: int) -> np.ndarray:
        positions_mm = np.array([place[0].position_mm for place in self.places])
        step_mm = self.normal * (abs(number(self.first.tags, "SliceThickness", 1)) or 1)
        if slices > 1:
            span_mm = positions_mm[-1] - positions_mm[0]
            line_mm = positions_mm[0] + np.outer((self.heights_mm - self.heights_mm[0]) / self.length_mm, span_mm)
            astray_mm = abs(positions_mm - line_mm).max()
            if astray_mm > max(1, self.first.pixel_mm.max()) or np.linalg.norm(span_mm) > 1.5 * self.length_mm:
                raise InputError(f"The slices of series {self.label} do not line up. Export the original axial series.")
            step_mm = span_mm / (slices - 1)
        along_row, along_column = (axis / np.linalg.norm(axis) for axis in self.first.cosines.reshape(2, 3))
        row_mm, column_mm = self.first.pixel_mm
        affine = np.eye(4)
        affine[:3] = np.column_stack([along_row * column_mm, along_column * row_mm, step_mm, positions_mm[0]])
        return LPS_TO_RAS @ affine


def find_stacks(frames: list[Frame]) -> list[Stack]:
    """Every frame is in one stack. A stack whose first frame has a `problem` cannot be read."""
    unusable = _grouped((frame for frame in frames if frame.problem), lambda f: (f.series_number, f.problem))
    stacks = [Stack(group) for group in unusable]
    for alike in _by_geometry(frame for frame in frames if not frame.problem):
        stacks += _joined([stack for series in _by_series(alike) for stack in _by_phase(series)])
    return stacks


def _nearest(points: np.ndarray, among: np.ndarray) -> np.ndarray:
    return np.searchsorted((among[1:] + among[:-1]) / 2, points - 1e-3)


def _grouped(frames: Iterable[Frame], key: Callable[[Frame], Hashable]) -> list[list[Frame]]:
    groups = defaultdict(list)
    for frame in frames:
        groups[key(frame)].append(frame)
    return list(groups.values())


def _by_geometry(frames: Iterable[Frame]) -> list[list[Frame]]:
    """The last digits of cosines and spacings vary within a series."""
    groups: list[list[Frame]] = []
    for exact in _grouped(frames, lambda f: (f.image.shape[1:], *f.cosines, *f.pixel_mm)):
        for group in groups:
            one, other = group[0], exact[0]
            difference = np.r_[one.cosines - other.cosines, one.pixel_mm / other.pixel_mm - 1]
            if one.image.shape[1:] == other.image.shape[1:] and abs(difference).max() < 2e-3:
                group += exact
                break
        else:
            groups.append(exact)
    return groups


def _by_series(frames: list[Frame]) -> list[list[Frame]]:
    """A UID or a number that only one slice has says nothing: some anonymisers give each slice its own."""
    uids, series_numbers = Counter(f.series_uid for f in frames), Counter(f.series_number for f in frames)
    return _grouped(
        frames,
        lambda f: (
            f.series_uid if uids[f.series_uid] > 1 else None,
            f.series_number if series_numbers[f.series_number] > 1 else None,
            text(f.tags, "StackID"),
            text(f.tags, "ConvolutionKernel"),
        ),
    )


def _by_phase(frames: list[Frame]) -> list[Stack]:
    """Acquisitions that cover the same ground are separate scans; those that follow one another are one."""
    whole, groups = Stack(frames), _grouped(frames, lambda f: f.phase)
    phases = [Stack(group) for group in groups] if 1 < len(groups) < len(frames) / 2 else []
    overlap_mm = sum(phase.length_mm for phase in phases) - whole.length_mm
    if phases and overlap_mm > 0.5 * min(phase.length_mm for phase in phases):
        return phases
    if not phases or overlap_mm <= SAME_PLACE_MM:
        return [whole]
    # Where two passes overlap, the lower one alone is read: they may be of different breaths.
    kept, top_mm = [], -np.inf
    for phase in sorted(phases, key=lambda phase: phase.heights_mm[0]):
        places = zip(phase.places, phase.heights_mm, strict=True)
        kept += [frame for place, mm in places if mm > top_mm + 0.4 * phase.step_mm for frame in place]
        top_mm = max(top_mm, phase.heights_mm[-1])
    return [Stack(kept)]


def _joined(stacks: list[Stack]) -> list[Stack]:
    """Put a series that was exported in pieces together again."""
    joined: list[Stack] = []
    for stack in sorted(stacks, key=lambda stack: stack.heights_mm[0]):
        for k, below in enumerate(joined):
            if _continues(below, stack):
                joined[k] = Stack(below.frames + stack.frames)
                break
        else:
            joined.append(stack)
    return joined


def _continues(below: Stack, above: Stack) -> bool:
    one, other = below.places[-1][0], above.places[0][0]
    gap_mm, step_mm = above.heights_mm[0] - below.heights_mm[-1], max(below.step_mm, above.step_mm)
    aside_mm = np.linalg.norm(other.position_mm - one.position_mm - gap_mm * below.normal)
    same = all(text(one.tags, name) == text(other.tags, name) for name in ("ConvolutionKernel", "SeriesDescription"))
    if not same or gap_mm <= SAME_PLACE_MM or aside_mm > 1 + 0.6 * gap_mm:
        return False
    if one.series_number == other.series_number is not None and text(one.tags, "StackID") == text(
        other.tags, "StackID"
    ):
        return True
    return bool(abs(gap_mm - step_mm) < 0.2 * step_mm and aside_mm < 1)
